"""An open run in the viewer: all that a person can do to it."""

import secrets
import shutil
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

from damagemap.commands.report import take_dates_and_threshold
from damagemap.commands.requests import Audit, Report, Update
from damagemap.commands.update import update_run
from damagemap.commands.viewer.imagery import RunImagery
from damagemap.commands.viewer.uploads import take_files, typed_options
from damagemap.core.notices import Notice
from damagemap.core.progress import Progress
from damagemap.inputs.files import Inputs, Reading
from damagemap.inputs.labels import label_buildings
from damagemap.inputs.mark_files import is_answer_sheet, open_marks
from damagemap.inputs.marks import Origin
from damagemap.inputs.vectors.layers import LocationHint
from damagemap.results.store.folder import UPLOADS
from damagemap.results.store.ledger import Action
from damagemap.results.store.scenes import with_swapped_scenes
from damagemap.run.background import BackgroundJob
from damagemap.run.evidence import auditing, conflicts
from damagemap.run.evidence.clicks import Click, Reply, record_clicks, record_replies
from damagemap.run.evidence.conflicts import Speaker
from damagemap.run.evidence.files import take_in_files
from damagemap.run.evidence.redrawing import Edit, record_edit
from damagemap.run.evidence.sheets import take_answers
from damagemap.run.open_run import OpenRun
from damagemap.run.pipeline.fitting import is_backbone_due
from damagemap.run.pipeline.next_version import within_area
from damagemap.run.retraining import outline_marked, retrain
from tiles.errors import InputError


class ServedRun(OpenRun):
    """What people say is saved at once. The model and the outputs follow in the background."""

    latest: "ServedRun | None" = None  # the run itself, if this is one of its earlier versions
    receipts: Sequence[Notice] = ()  # for the files of the latest version
    _imagery = RunImagery(None)
    _has_learned_too_much = False  # the model may rest on something that was undone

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
        return self.view.state.photo(self.view.damage_map.labels.photos.get(row))

    def mark(self, speaker: Speaker, clicks: Sequence[Click]) -> None:
        """Record clicks on the map."""
        scenes = self.scenes
        with self.recording() as state:
            record_clicks(
                state, scenes.outline if scenes else state.assessment.coverage, speaker, clicks
            )
        outline_marked(self)

    def answer(self, speaker: Speaker, source: Origin, replies: Sequence[Reply]) -> bool:
        """Record answers, or marks by building id. False if they were given without a look."""
        with self.recording() as state:
            return record_replies(state, speaker, source, replies)

    def start_audit(
        self, size: int = Audit().size, *, again: bool = False, speaker: Speaker | None = None
    ) -> None:
        with self.recording() as state:
            auditing.start_audit(state, self.view, size, again=again, speaker=speaker)

    def draw_squares(self) -> None:
        if self.view.assessment.diagnostics.is_lower_bound and not self.view.ground:
            with self.recording() as state:
                auditing.draw_squares(state, self.view)

    def set_dates_or_threshold(self, **options: Any) -> None:
        """Take these flags of a report. Its files are never taken from a page's texts."""
        self.view.require_mapped()
        with self.recording() as state:
            take_dates_and_threshold(state, Report.of(**options))

    def answer_square(
        self, speaker: Speaker, square: int, spots: Sequence[tuple[float, float]]
    ) -> None:
        with self.recording() as state:
            auditing.answer_square(state, self.view, speaker, square, spots)
        outline_marked(self)
        self.update_if_due()

    def redraw(
        self, speaker: Speaker, edit: Edit, row: int, corners: Sequence[Sequence[float]]
    ) -> None:
        if self.job.progress:
            raise InputError("The map", "is being updated", "Change the outline after that")
        with self.working, self.recording() as state:
            record_edit(state, speaker, edit, row, corners)

    def undo(self, speaker: Speaker, of_token: str | None = None) -> Action | None:
        """Take back the person's last action, or the one with this token, and return it."""
        with self.recording() as state:
            action = conflicts.undo(state, speaker, of_token)
            if action and state.set_at.get("blob:model", -1) > (state.actions[-1].undoes or 0):
                self._has_learned_too_much = True
        self._has_learned_too_much |= bool(action and self.job.progress)
        return action

    def swap_dates(self) -> None:
        """Take the scene from before as the one from after, and map again."""
        with self.recording() as state:
            state.set_spec(with_swapped_scenes(state.spec))
        self.start_update(find_again=not self.view.state.spec.has_footprints)

    def set_person_name(self, speaker: Speaker) -> None:
        with self.recording() as state:
            conflicts.record_name(state, speaker)

    def set_area(self, speaker: Speaker, corners: list[list[float]] | None) -> None:
        """Limit the next update to a polygon, given in longitude and latitude."""
        within_area(self.require_scenes().pair, corners)
        with self.recording() as state:
            if corners and state.spec.has_footprints and not self.view.rows_within(corners).any():
                raise InputError("The area", "holds no building", "Draw it round some buildings")
            conflicts.record_facts(state, "area", speaker, {"area": corners})

    def set_texts(self, speaker: Speaker, texts: Mapping[str, str | None]) -> None:
        with self.recording() as state:
            conflicts.record_texts(state, speaker, texts)

    def rename(self, name: str) -> None:
        if not name.strip():
            raise InputError("The name", "is empty", "Type one")
        with self.recording() as state:
            state.set_facts("name", {"name": name.strip()})

    def hand_back(self, files: Sequence[Path], reading: Reading, *, correct: bool) -> list[Notice]:
        """Record filled-in sheets and crews' files, all or none. Returns the receipts."""
        sheets = [file for file in files if is_answer_sheet(file)]
        others = tuple(str(file) for file in files if file not in sheets)
        visits = Inputs(post="", field_marks=others, **dict(reading))
        with self.recording() as state:
            receipts, _ = take_answers(state, None, sheets, None, correct=correct)
            ids, ground = state.building_ids, state.assessment.coverage
            place = LocationHint(ground, [state.spec.grid.crs])
            marks = open_marks(visits, place, ids.buildings, ids)
            evidence = label_buildings(marks, state.present(ids.buildings)).evidence
            receipts += take_in_files(state, visits, marks, evidence, correct=correct)
        outline_marked(self)
        self.update_if_due()
        return [*receipts, *marks.notices]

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
        is_due = view.needs_retraining or (self._has_learned_too_much and view.unlearned)
        if view.is_assessed and (is_due or backbone) and self.scenes:
            with suppress(InputError):  # an update is under way, and comes back here at its end
                self.job.start(partial(retrain, self, None, backbone=backbone))
                self._has_learned_too_much = False

    def start_version(self, received: Path, fields: Mapping[str, str]) -> None:
        """Make the next version in the background. If that fails, its uploaded files go."""
        kept = self.folder / UPLOADS / f"update-{secrets.token_hex(4)}"
        typed = typed_options(Update, fields)
        with ExitStack() as undo:
            undo.callback(shutil.rmtree, kept, ignore_errors=True)
            asked = Update.of(**typed | take_files(Update, received, kept))
            if not (asked.post or asked.has_marks or asked.find_again):
                raise InputError("The new version", "has no files", "Choose a scene or marks")

            def make_version(progress: Progress) -> None:
                number = self.view.state.spec.version
                try:
                    self.receipts = update_run(self, asked, progress)
                finally:
                    if self.view.state.spec.version == number:
                        shutil.rmtree(kept, ignore_errors=True)

            self.job.start(make_version)
            undo.pop_all()

    def close(self) -> None:
        """Stop all work in the background, and close the imagery."""
        self.job.stop()
        if self.autosave:
            self.autosave.cancel()
        self._imagery.close()
