"""A run folder that is open for marking, review, auditing and updates. Any thread may call it."""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from damagemap.blocks.cache import BlockCache
from damagemap.core.notices import Notice
from damagemap.core.parameters import FinderParameters
from damagemap.core.progress import Progress, Stopwatch
from damagemap.core.settings import PUBLICATION_KEYS, Settings
from damagemap.inputs.event import Event
from damagemap.inputs.marks import Origin
from damagemap.model.file import load_model
from damagemap.model.model import Model
from damagemap.outputs.publish import WRITING, publish
from damagemap.outputs.raster import stored_coverage
from damagemap.pipeline.job import Job
from damagemap.pipeline.previews import is_worth_previews, previews
from damagemap.pipeline.steps import Result, execute, record_result
from damagemap.run import folder as names
from damagemap.run.assessment import Assessment
from damagemap.run.audit.ground import new_ground_sample
from damagemap.run.audit.sample import USUAL_SIZE, new_sample
from damagemap.run.evidence import speaking
from damagemap.run.evidence.ledger import Action, Ledger
from damagemap.run.evidence.log import EvidenceLog
from damagemap.run.evidence.placing import placing
from damagemap.run.evidence.speaking import Speaker
from damagemap.run.evidence_files import marks_text
from damagemap.run.evidence_migration import migrated_actions
from damagemap.run.extras import ExtraFiles, load_extras, with_files
from damagemap.run.folder import Run, open_run
from damagemap.run.photos import photo_of
from damagemap.run.project_file import change_project, name_of, read_project, unmapped_project
from damagemap.run.scenes import Scenes, reopen_scenes, with_dates
from damagemap.run.storage import load_assessment
from damagemap.session.continuing import (
    event_of,
    finding_again,
    next_version_job,
    retraining_job,
    within_area,
)
from damagemap.session.outlining import with_missed_outlined
from damagemap.session.saving import DelayedSave, FolderHold
from damagemap.session.snapshot import Snapshot
from damagemap.session.statements import Click, Reply, record_clicks, record_replies
from damagemap.summary.geography import Geography
from tiles.atomic import write_text
from tiles.errors import InputError
from tiles.grid import LONLAT, Array


class OpenRun:
    """What people say goes into the log at once. The output files follow with `save`."""

    def __init__(
        self, folder: Path, machine: Mapping[str, Any] | None = None, *, autosave: bool = False
    ) -> None:
        """Open a run, or a project that is not mapped yet.

        Args:
            folder: Its folder.
            machine: This machine's `device` and `weights`, where they were given.
            autosave: Whether the files are written in the background, soon after each change.
        """
        self.folder = folder
        self.hold = FolderHold(folder)
        self.autosave = DelayedSave(self.save) if autosave else None
        self.writing = threading.RLock()  # held while the output files are written or read
        self._lock = threading.RLock()  # held while the assessment is used or changed
        self._numbering = threading.RLock()  # held by work that may add buildings
        given = {key: value for key, value in (machine or {}).items() if value}
        self._machine = {"device": "auto"} | given
        self._model: Model | None = None
        self._unsaved: Result | None = None  # the last training, until it is in the files
        self._view: Snapshot | None = None
        self._event: Event | InputError  # the reason, if the scenes cannot be opened
        self.scenes: Scenes | None = None
        self.looked_at: tuple[float, float] | None = None  # by a person, in longitude and latitude
        if "inputs" in read_project(folder) and not (folder / names.RECORD).exists():
            self._event, self._assessment = unmapped_project(folder)
            self.scenes = Scenes(self._event.pair)
        else:
            self._assessment = load_assessment(folder)
            self._open_scenes()
        self._log = EvidenceLog(folder, partial(migrated_actions, folder, self._assessment))
        self._geography = Geography(self._assessment, load_extras(folder))
        self._saved_assessment = self._assessment
        self._saved_revision = self._assessment.record.log_revision
        self._place_entries()
        if self.is_behind:
            self._changed()

    # What it holds

    @property
    def assessment(self) -> Assessment:
        return self._assessment

    @property
    def name(self) -> str:
        return name_of(self.folder)

    @property
    def view(self) -> Snapshot:
        """The map as it is now, with what other programs have added to the log."""
        with self._lock:
            view = self._view
            is_current = view and view.ledger.revision == self._log.revision()
            if self._geography.assessment is not self._assessment:
                self._geography = Geography(self._assessment, self._geography.extras)
            if not (view and is_current and view.geography is self._geography):
                taken_us = time.time_ns() // 1000
                view = self._view = Snapshot(self._geography, self._log.read(), self.name, taken_us)
            return view

    @property
    def missing_imagery(self) -> InputError | None:
        """Why the scenes cannot be opened. A run without them can still be read and answered."""
        return self._event if isinstance(self._event, InputError) else None

    @property
    def is_behind(self) -> bool:
        """Whether the output files lack something."""
        if self._saved_assessment is not self._assessment:
            return True
        if self._log.exists:
            return self._saved_revision != self._log.revision()
        # An earlier release wrote the files, and may have been stopped before its last answers.
        saved, now = self._assessment.record, self.view.shown.record
        answered = [record.audit and record.audit.answered for record in (saved, now)]
        return self.view.is_assessed and (saved.counts != now.counts or answered[0] != answered[1])

    def mapped_view(self) -> Snapshot:
        """Return the view, or stop if there is no model yet."""
        self.require_whole()
        if not self.view.is_mapped:
            fix = "Mark or review damaged buildings first"
            raise InputError(self.folder.name, "is not mapped yet", fix)
        return self.view

    def require_whole(self) -> None:
        """Stop if the map is only a preview."""
        if self.view.is_preview:
            raise InputError("The map", "is still being read", "Review meanwhile, or wait for it")

    def photo(self, row: int) -> bytes | None:
        """Return a field team's latest photo of a building."""
        return photo_of(self.folder, self.view.damage_map.labels, row)

    def require_scenes(self) -> Scenes:
        """Return the scenes, or stop with the reason why they cannot be opened."""
        if isinstance(self._event, InputError):
            raise self._event
        assert self.scenes is not None
        return self.scenes

    # What people do

    @contextmanager
    def recording(self) -> Iterator[Ledger]:
        """Yield the log's state. The actions that are added to it are saved, all or none."""
        with self._lock, self._log.transaction() as ledger:
            yield ledger
        self._changed()

    def mark(self, speaker: Speaker, clicks: Sequence[Click]) -> list[Click]:
        """Record clicks on the map. Returns the clicks that would reverse them."""
        with self.recording() as ledger:
            if speaker.token in ledger.tokens:
                return []
            imaged = self.scenes.outline if self.scenes else self._assessment.coverage
            reversals = record_clicks(ledger, self._assessment, imaged, speaker, clicks)
        self._outline_missed()
        return reversals

    def answer(self, speaker: Speaker, source: Origin, replies: Sequence[Reply]) -> None:
        """Record answers in a review or an audit, or marks by building id."""
        with self.recording() as ledger:
            if speaker.token not in ledger.tokens:
                record_replies(ledger, self._assessment, speaker, source, replies)

    def undo(self, speaker: Speaker, of_token: str | None = None) -> Action | None:
        """Take back the person's last action, or the one with this token, and return it."""
        with self.recording() as ledger:
            return speaking.undo(ledger, speaker, of_token)

    def set_person_name(self, speaker: Speaker) -> None:
        with self.recording() as ledger:
            speaking.record_name(ledger, speaker)

    def set_area(self, speaker: Speaker, corners: list[list[float]] | None) -> None:
        """Limit the next update to a polygon, given in longitude and latitude."""
        within_area(self.require_scenes().pair, corners)
        has_footprints = self._assessment.record.has_footprints
        if corners and has_footprints and not self.view.rows_within(corners).any():
            raise InputError("The area", "holds no building", "Draw it round some buildings")
        with self.recording() as ledger:
            speaking.record_facts(ledger, "area", speaker, {"area": corners})

    def set_texts(self, speaker: Speaker, texts: Mapping[str, str | None]) -> None:
        """Change the title, credits and the like. An empty text clears one; None leaves it."""
        given = {key: texts[key] for key in PUBLICATION_KEYS if key in texts}
        facts = {key: text.strip() for key, text in given.items() if text is not None}
        with self.recording() as ledger:
            speaking.record_facts(ledger, "texts", speaker, facts)

    def start_audit(self, size: int = USUAL_SIZE, *, again: bool = False) -> None:
        """Draw a sample, unless there is one that applies and `again` is False.

        Where buildings may lack an outline, squares of ground are drawn too.
        """
        if len(self._saved_assessment) < len(self._assessment) or self._unsaved:
            self.save()  # the sample's buildings must outlive this process
        with self.recording() as ledger:
            view = self.mapped_view()
            draws = sum(action.kind == "sample" for action in ledger.actions)
            record = view.assessment.record
            facts: dict[str, Any] = {}
            seed = record.settings.seed + draws
            if again or not view.audit:
                if not view.damage_map.judged.any():
                    fix = "Map it first"
                    raise InputError(self.folder, "has no building judged by the model", fix)
                sample = new_sample(view.damage_map, size, seed)
                facts |= {"audit": sample.model_dump(), "ground": None}
            if record.is_lower_bound and (facts or not view.ground):
                squares = new_ground_sample(view.damage_map, str(draws), seed)
                facts["ground"] = squares.model_dump(mode="json")
            if facts:
                ledger.add(Action("sample", facts=facts))

    def set_threshold(self, threshold: float) -> None:
        with self._lock:
            is_models = threshold == self.mapped_view().damage_map.best_threshold()
            by_hand = None if is_models else threshold
            self._assessment = self._assessment.with_record(hand_threshold=by_hand)
        self._changed()

    def rename(self, name: str) -> None:
        if not (name := name.strip()):
            raise InputError("The name", "is empty", "Type one")
        with self._lock:
            change_project(self.folder, name=name)
            self._assessment = replace(self._assessment)  # the name is the title, by default
        self._changed()

    def set_extras(self, files: ExtraFiles, crs: str | None = None) -> None:
        """Take in areas, people, facilities and the like. They are kept by the next save."""
        # They are read for the whole scene, because a drawn area may be widened again.
        ground = self._assessment.coverage
        if self.scenes:
            ground = ground.union(self.scenes.outline)
        extras = with_files(self._geography.extras, files, self._assessment.buildings, ground, crs)
        with self._lock:
            self._assessment = replace(self._assessment)
            self._geography = Geography(self._assessment, extras)
        self._changed()

    def set_dates(self, pre: str | None, post: str | None) -> None:
        """Say when the present scenes were taken. None leaves a date as it is."""
        with self._lock:
            if changes := with_dates(self._assessment.record, {"pre": pre, "post": post}):
                self.change_record(**changes)

    def change_record(self, **changes: Any) -> None:
        """Change fields of the record, and open the scenes that it then names."""
        with self._lock:
            self._assessment = self._assessment.with_record(**changes)
            self._open_scenes()
        self._changed()

    # Long work

    def retrain(self, learner: str | None, progress: Progress, *, find_again: bool = False) -> None:
        """Learn from the log as it is now. The view changes at once; the files follow."""
        self.require_scenes()
        assert isinstance(self._event, Event)
        with self._numbering, self.hold.holding():
            if self._assessment.record.imagery_version > 1:
                self.save()  # the ground that earlier imagery showed is read from the raster
            view, settings = self.view, self._settings(learner)
            job = retraining_job(self.folder, view, self._own_model(), self._event, settings)
            job = finding_again(job) if find_again else job
            cache = BlockCache(self.folder / names.CACHE, progress)
            try:
                if not view.is_assessed and is_worth_previews(job):
                    self._show_previews(job, view.ledger, cache)
                result = execute(job, view.ledger, self.folder, cache)
                with self.recording() as ledger:
                    record_result(ledger, job, result, self.folder)
                    self._assessment, self._model = result.assessment, result.model
                    self._unsaved = result
            finally:
                if self.view.is_preview:  # it was cancelled, or failed
                    self._assessment = view.assessment
        self._outline_missed()

    def _outline_missed(self) -> None:
        """Outline the buildings that people have marked and the finder has missed."""
        view = self.view
        if not (self.scenes and view.is_mapped and view.assessment.record.finds_buildings):
            return
        if not view.damage_map.labels.loose_marks or not self._numbering.acquire(blocking=False):
            return  # an update that is under way comes back here at its end
        try:
            # The runs of earlier releases must go on working without the segmenter's weights.
            model = self._own_model()
            if model and model.finder and isinstance(model.finder.parameters, FinderParameters):
                more = with_missed_outlined(self.view, self.scenes.pair, self._settings(None))
                with self.hold.holding(), self.recording() as ledger:
                    self._assessment = replace(more, record=self._assessment.record)
                    self._add_placing(ledger)
        finally:
            self._numbering.release()

    def _show_previews(self, job: Job, ledger: Ledger, cache: BlockCache) -> None:
        buildings = self._assessment.buildings

        def looked_at_px() -> Array:
            place = shapely.Point(self.looked_at or buildings.lonlat[0])
            return np.asarray(shapely.get_coordinates(buildings.grid.to_pixels(place, LONLAT))[0])

        for preview in previews(job, ledger, self.folder, cache, looked_at_px):
            with self._lock:
                self._assessment = preview

    def make_next_version(
        self, changes: dict[str, Any], progress: Progress, *, find_again: bool = False
    ) -> Run:
        """Make and publish the next version. `changes` are fields of Inputs."""
        with self._numbering, self.hold.holding():
            self.save()
            view, settings = self.mapped_view(), self._settings(None)
            job = next_version_job(
                self.folder, view, self._own_model(), self._event, settings, changes
            )
            job = finding_again(job) if find_again else job
            cache = BlockCache(self.folder / names.CACHE, progress)
            result = execute(job, view.ledger, self.folder, cache)
            progress(WRITING, 0, 1)
            with self.writing, self._lock:
                self.save()  # what people said meanwhile belongs to both versions
                with self.recording() as ledger:
                    record_result(ledger, job, result, self.folder)
                earlier = self._assessment, self._model
                self._assessment, self._model, self._unsaved = (
                    result.assessment,
                    result.model,
                    result,
                )
                try:
                    self._open_scenes()
                    run = self._publish(clock=cache.clock, new_version=True)
                except BaseException:
                    (self._assessment, self._model), self._unsaved = earlier, None
                    self._open_scenes()
                    raise
            cache.drop_unused()
            return run

    def save(self) -> None:
        """Bring the output files up to the log, if they are behind it."""
        with self.writing:
            if not self.is_behind:
                return
            view = self.view
            if view.is_assessed and not view.is_preview:
                self._publish()
                return
            write_text(self.folder / names.VIEWER_MARKS, marks_text(view.ledger.evidence()))
            self._saved_assessment, self._saved_revision = view.assessment, view.ledger.revision

    def publish(self, notices: Sequence[Notice] = ()) -> Run:
        """Write the outputs again in any case, and tell of these notices too."""
        with self.writing:
            return self._publish(notices)

    def saved_run(self) -> Run:
        """Bring the files up to the log, and open them."""
        self.save()
        return open_run(self.folder)

    def _publish(
        self,
        notices: Sequence[Notice] = (),
        clock: Stopwatch | None = None,
        *,
        new_version: bool = False,
    ) -> Run:
        """Write all outputs from the present view."""
        with self.hold.holding():
            with self._lock:
                with self._log.transaction():
                    pass  # an earlier release's files are replaced only once the log holds them
                view, unsaved, scenes = self.view, self._unsaved, self.scenes
            was_searched = not view.assessment.record.has_footprints
            run = publish(
                self.folder,
                view.summary_with(notices) if notices else view.summary,
                view.ledger,
                scenes,
                unsaved.coverage
                if unsaved
                else stored_coverage(self.folder / names.RASTER, was_searched),
                unsaved.model if unsaved else None,
                clock=clock,
                new_version=new_version,
            )
        with self._lock:
            self._saved_assessment, self._saved_revision = view.assessment, view.ledger.revision
            if self._unsaved is unsaved:
                self._unsaved = None
        return run

    def _changed(self) -> None:
        if self.autosave:
            self.autosave.schedule()

    def _open_scenes(self) -> None:
        try:
            self.scenes = reopen_scenes(self.folder, self._assessment.record)
            self._event = event_of(self.folder, self._assessment, self.scenes)
        except InputError as error:
            self.scenes, self._event = None, error

    def _place_entries(self) -> None:
        """Put the log in step with the buildings, after a run that was stopped between the two."""
        if self._log.exists and self._placing(self._log.read()):
            with self.hold.holding(), self.recording() as ledger:
                self._add_placing(ledger)

    def _placing(self, ledger: Ledger) -> Action | None:
        buildings, record = self._assessment.buildings, self._assessment.record
        return placing(ledger, buildings, record.numbering, has_footprints=record.has_footprints)

    def _add_placing(self, ledger: Ledger) -> None:
        if action := self._placing(ledger):
            ledger.add(action)

    def _own_model(self) -> Model | None:
        if self._model is None and self.view.is_mapped:
            self._model = load_model(self.folder / names.MODEL)
        return self._model

    def _settings(self, learner: str | None) -> Settings:
        """Return the run's settings for this machine. A backbone is only ever tuned once."""
        changes = self._machine | {"fine_tune_steps": 0} | ({"learner": learner} if learner else {})
        return Settings.model_validate(self._assessment.record.settings.model_dump() | changes)
