"""An open run in the viewer: all that a person can do to it."""

import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from damagemap.core.notices import Notice
from damagemap.core.progress import Progress
from damagemap.derive.audit.sample import USUAL_SIZE
from damagemap.evidence import auditing, speaking
from damagemap.evidence.answer_files import read_answers
from damagemap.evidence.clicks import Click, Reply, record_clicks, record_replies
from damagemap.evidence.photos import photo_of
from damagemap.evidence.sheets import Queue, take_answers
from damagemap.evidence.speaking import Speaker
from damagemap.inputs.files import Reading
from damagemap.inputs.marks import Origin
from damagemap.page.imagery import RunImagery
from damagemap.pipeline.fitting import is_backbone_due
from damagemap.pipeline.next_version import within_area
from damagemap.session.background import BackgroundJob
from damagemap.session.going_on import make_next_version, outline_marked, retrain
from damagemap.session.open_run import OpenRun
from damagemap.store.ledger import Action
from damagemap.store.scenes import with_dates
from tiles.errors import InputError


class ServedRun(OpenRun):
    """What people say is saved at once. The model and the outputs follow in the background."""

    latest: "ServedRun | None" = None  # the run itself, if this is one of its earlier versions
    _imagery = RunImagery(None)

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.job = BackgroundJob(when_done=self.update_if_due)

    @property
    def imagery(self) -> RunImagery:
        if self._imagery.scenes is not (scenes := self.scenes):
            self._imagery.close()
            self._imagery = RunImagery(scenes)
        return self._imagery

    def photo(self, row: int) -> bytes | None:
        """Return a field team's latest photo of a building."""
        return photo_of(self.folder, self.view.damage_map.labels, row)

    def mark(self, speaker: Speaker, clicks: Sequence[Click]) -> None:
        """Record clicks on the map."""
        scenes = self.scenes
        with self.recording() as state:
            record_clicks(
                state, scenes.outline if scenes else state.assessment.coverage, speaker, clicks
            )
        outline_marked(self)

    def answer(self, speaker: Speaker, source: Origin, replies: Sequence[Reply]) -> None:
        """Record answers in a review or an audit, or marks by building id."""
        with self.recording() as state:
            record_replies(state, speaker, source, replies)

    def answer_square(
        self, speaker: Speaker, square: int, spots: Sequence[tuple[float, float]]
    ) -> None:
        with self.recording() as state:
            auditing.answer_square(state, self.view, speaker, square, spots)

    def undo(self, speaker: Speaker, of_token: str | None = None) -> Action | None:
        """Take back the person's last action, or the one with this token, and return it."""
        with self.recording() as state:
            return speaking.undo(state, speaker, of_token)

    def set_person_name(self, speaker: Speaker) -> None:
        with self.recording() as state:
            speaking.record_name(state, speaker)

    def set_area(self, speaker: Speaker, corners: list[list[float]] | None) -> None:
        """Limit the next update to a polygon, given in longitude and latitude."""
        within_area(self.require_scenes().pair, corners)
        with self.recording() as state:
            if corners and state.spec.has_footprints and not self.view.rows_within(corners).any():
                raise InputError("The area", "holds no building", "Draw it round some buildings")
            speaking.record_facts(state, "area", speaker, {"area": corners})

    def set_texts(self, speaker: Speaker, texts: Mapping[str, str | None]) -> None:
        with self.recording() as state:
            speaking.record_texts(state, speaker, texts)

    def set_dates(self, pre: str | None, post: str | None) -> None:
        with self.recording() as state:
            state.set_spec(with_dates(state.spec, pre, post))

    def set_threshold(self, threshold: float) -> None:
        with self.recording() as state:
            is_models = threshold == self.view.require_mapped().damage_map.best_threshold()
            state.set_hand_threshold(None if is_models else threshold)

    def rename(self, name: str) -> None:
        if not name.strip():
            raise InputError("The name", "is empty", "Type one")
        with self.recording() as state:
            state.set_facts("name", {"name": name.strip()})

    def start_audit(
        self, size: int = USUAL_SIZE, *, again: bool = False, speaker: Speaker | None = None
    ) -> None:
        with self.recording() as state:
            auditing.start_audit(
                state, self.view.require_mapped(), size, again=again, speaker=speaker
            )

    def take_sheet(self, file: Path, *, correct: bool) -> list[Notice]:
        """Record a sheet of the review or of the audit that was answered offline."""
        with self.recording() as state:
            name = read_answers(file, state.assessment, Reading()).sheet_name or ""
            queue: Queue = "audit" if name.startswith("audit") else "review"
            notices, _ = take_answers(state, queue, file, None, correct=correct)
            if not notices:
                raise InputError(file, "holds no answers", "Fill in its answer column")
        self.update_if_due()
        return notices

    def start_update(self, learner: str | None = None, *, find_again: bool = False) -> None:
        """Train the learner again, in the background."""
        self.job.start(partial(retrain, self, learner, find_again=find_again))

    def update_if_due(self) -> None:
        """Train again, if the marks have changed enough. The first map waits.

        After many answers, the backbone is trained too, unless some work was cancelled or failed.
        """
        view = self.view
        backbone = not (self.job.cancellations or self.job.failure) and is_backbone_due(
            view.state, view.shown.labels
        )
        if view.is_assessed and (view.needs_retraining or backbone) and self.scenes:
            with suppress(InputError):  # an update is under way, and comes back here at its end
                self.job.start(partial(retrain, self, None, backbone=backbone))

    def start_version(self, changes: dict[str, Any], files: Path) -> None:
        """Make the next version in the background. If that fails, the uploaded `files` go."""

        def make_version(progress: Progress) -> None:
            try:
                make_next_version(self, changes, progress)
            except BaseException:
                shutil.rmtree(files, ignore_errors=True)
                raise

        try:
            self.job.start(make_version)
        except InputError:
            shutil.rmtree(files, ignore_errors=True)
            raise

    def close(self) -> None:
        """Stop all work in the background, and close the imagery."""
        self.job.stop()
        if self.autosave:
            self.autosave.cancel()
        self._imagery.close()
