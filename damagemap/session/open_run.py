"""A run folder open for marking, review, auditing and updates. Any thread may call it."""

import itertools
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from damagemap.blocks.cache import BlockCache
from damagemap.core.progress import Progress
from damagemap.core.settings import PUBLICATION_KEYS, Settings
from damagemap.inputs.event import Event, open_event
from damagemap.inputs.files import Inputs
from damagemap.inputs.labels import Labels
from damagemap.inputs.marks import Mark, points_of
from damagemap.model.file import load_model
from damagemap.model.model import Model
from damagemap.outputs.areas import read_areas
from damagemap.outputs.publish import WRITING, publish
from damagemap.pipeline import Assessment, execute
from damagemap.run.audit.store import AUDIT_FILE, USUAL_SIZE
from damagemap.run.damage_map import DamageMap
from damagemap.run.describe import input_fingerprints, unmapped_map, with_publication
from damagemap.run.folder import CACHE, MODEL, RECORD, Run
from damagemap.run.layers import load_map
from damagemap.run.mark_store import MarkStore, store_of
from damagemap.run.project_file import change_project, read_project
from damagemap.session.going_on import job_to_go_on, next_version, reopen_event, within_area
from damagemap.session.handouts import hand_out
from damagemap.session.saving import Saver
from damagemap.session.snapshot import Snapshot
from tiles.errors import InputError
from tiles.grid import LONLAT, reproject
from tiles.source import file_stamp

Queue = Literal["review", "audit"]
Edit = Callable[[list[Mark], Mark], list[Mark]]
"""Gets a building's marks, and a new one placed on it. Returns the marks that it is to have."""


class OpenRun:
    def __init__(self, folder: Path, machine: Mapping[str, Any] | None = None) -> None:
        """`machine` holds this machine's `device` and `weights`, where they were given."""
        self.folder = folder
        self.saver = Saver(folder)
        self._lock = threading.RLock()
        self._machine = {"device": "auto"} | {
            key: value for key, value in (machine or {}).items() if value
        }
        self._model: Model | None = None
        self.event: Event | None = None
        self.missing_imagery: InputError | None = None
        project = read_project(folder)
        self.area: list[list[float]] | None = project.get("area")
        if "inputs" in project and not (folder / RECORD).exists():
            inputs = Inputs(**project["inputs"]).resolved(folder)
            unread = inputs.model_copy(update={"marks": None, "field_marks": None, "pairs": None})
            self.event = replace(
                open_event(unread, Settings().resolution_m), warnings=project.get("warnings", [])
            )
            self._marks = MarkStore(folder)
            self._show(
                unmapped_map(
                    folder, self.event, Settings(), input_fingerprints(self.event, Settings(), None)
                )
            )
            return
        stored = load_map(folder)
        try:
            self.event = reopen_event(folder, stored)
        except InputError as error:
            self.missing_imagery = error  # a run that was sent on can still be read
        self._marks = store_of(folder, stored)
        self._show(stored, save=False)
        if self._view.is_ahead_of_files:
            self._show(stored)

    @property
    def view(self) -> Snapshot:
        with self._lock:
            if self._stamps != self._answer_stamps():  # another program has this folder open
                self._show(self._view.base, save=False)
            return self._view

    def _answer_stamps(self) -> list[str]:
        return [file_stamp(str(path)) for path in (self._marks.path, self.folder / AUDIT_FILE)]

    def _show(self, base: DamageMap, done: Assessment | None = None, *, save: bool = True) -> None:
        self._stamps = self._answer_stamps()
        self._view = Snapshot(self.folder, base, self._marks.read(), time.time_ns() // 1000)
        if save and self._view.is_assessed:
            self.saver.save_soon(self._view.result, self.event.pair if self.event else None, done)

    def _mapped_view(self) -> Snapshot:
        if not self.view.is_mapped:
            raise InputError(
                self.folder.name, "is not mapped yet", "Mark or review damaged buildings first"
            )
        return self.view

    def _imagery(self) -> Event:
        if self.event is None:
            raise self.missing_imagery or AssertionError
        return self.event

    def change_marks(self, wanted: Sequence[Mark], edit: Edit) -> None:
        """All of the changes are made, or none."""
        with self._lock:
            view = self.view
            rows = view.rows_at(points_of(wanted))
            with self._marks.editing() as marks:
                placed = list(zip(view.rows_at(points_of(marks)).tolist(), marks, strict=True))
                for row, new in zip(rows.tolist(), wanted, strict=True):
                    same = [
                        r == row and (row >= 0 or view.is_near(mark, new)) for r, mark in placed
                    ]
                    if row < 0 and not any(same):
                        self._check_loose(new)
                    edited = edit(
                        [mark for _, mark in itertools.compress(placed, same)],
                        view.stamped(new, row),
                    )
                    placed = [each for each, old in zip(placed, same, strict=True) if not old]
                    placed += [(row, mark) for mark in edited]
                marks[:] = [mark for _, mark in placed]
            self._show(view.base)

    def _check_loose(self, mark: Mark) -> None:
        """A mark may lie on no building: footprints are often incomplete."""
        if not self._imagery().place.outline.intersects(
            reproject(points_of([mark])[0], LONLAT, LONLAT)
        ):
            raise InputError("The mark", "lies off the imagery", "Click on a building")

    def change_audit(self, wanted: Mapping[int, Mark], edit: Edit) -> None:
        with self._lock:
            view = self.view
            with view.audit.editing() as answers:
                for row, new in wanted.items():
                    if row not in answers:
                        raise InputError(
                            f"Building {row + 1}",
                            "is not in the sample",
                            "Answer only those that the audit asks about",
                        )
                    answers[row][:] = edit(
                        answers[row], view.stamped(new._replace(source="audit"), row)
                    )
            self._show(view.base)

    def hand_out(self, queue: Queue, name: str | None, count: int) -> list[int]:
        view = self.view
        if queue == "review":
            return hand_out(self.folder, name, count, view.to_review, view.is_open_to_review)
        waiting = [row for row, answer in view.sample if not answer]
        return hand_out(self.folder, name, count, lambda most: waiting[:most], waiting.__contains__)

    def start_audit(self, size: int = USUAL_SIZE) -> None:
        with self._lock:
            view = self._mapped_view()
            view.audit.draw(size, view.base.record.settings.seed)
            self._show(view.base)

    def set_area(self, corners: list[list[float]] | None) -> None:
        """Limit the next update to a polygon, given in longitude and latitude."""
        within_area(self._imagery(), corners)
        with self._lock:
            change_project(self.folder, area=corners)
            self.area = corners

    def set_threshold(self, threshold: float) -> None:
        with self._lock:
            base = self._mapped_view().base
            by_hand = None if threshold == base.record.model_threshold else threshold
            self._show(
                replace(
                    base,
                    threshold=threshold,
                    record=base.record.model_copy(update={"hand_threshold": by_hand}),
                )
            )

    def set_publication(self, values: Mapping[str, str | None]) -> None:
        with self._lock:
            self._show(with_publication(self.view.base, values))

    def rename(self, name: str) -> None:
        with self._lock:
            change_project(self.folder, name=name)
            self._show(self.view.base)

    def total_by(self, polygons: Path) -> None:
        areas = read_areas(polygons, self._mapped_view().base)
        with self.saver.writing:
            with self._lock:
                self._show(self._view.base)
            self.saver.save_now(areas)

    def update(self, learner: str | None, progress: Progress, *, find_again: bool = False) -> None:
        """Learn from today's marks. The view changes at once; the files follow."""
        with self.saver.holding():
            self._marks.store()  # the run names this file as its marks
            view, old = self.view, self._own_model()
            spec = job_to_go_on(
                self.folder,
                view.base,
                old,
                self._imagery(),
                view.marks,
                self._settings(learner),
                self.area,
            )
            spec = replace(spec, finder=None) if find_again else spec
            done = execute(spec, self.folder, BlockCache(self.folder / CACHE, progress))
            with self._lock:
                self._model = done.model
                self._keep_set_aside(done.damage_map.labels)
                published = self._view.base.record.settings.model_dump(
                    include=set(PUBLICATION_KEYS)
                )
                self._show(with_publication(done.damage_map, published), done)

    def carry_forward(self, changes: dict[str, Any], progress: Progress) -> Run:
        """Make the run's next version. `changes` are fields of Inputs."""
        with self.saver.writing, self.saver.holding():
            self.saver.save_now()
            self._marks.store()
            view = self._mapped_view()
            cache = BlockCache(self.folder / CACHE, progress)
            spec = next_version(
                self.folder, view.base, self._own_model(), view.marks, self._settings(None), changes
            )
            done = execute(spec, self.folder, cache)
            progress(WRITING, 0, 1)
            with self._lock:
                run = publish(
                    self.folder,
                    done.damage_map,
                    spec.event.pair,
                    done.coverage,
                    done.model,
                    clock=cache.clock,
                    new_version=True,
                )
                self.saver.start_afresh()
                self._model = done.model
                self._marks = store_of(self.folder, done.damage_map)
                self.event = reopen_event(self.folder, done.damage_map)
                self.missing_imagery = None
                self._marks.store()
                self._show(done.damage_map, save=False)
            cache.drop_unused()
            return run

    def _own_model(self) -> Model | None:
        if self._model is None and self.view.is_mapped:
            self._model = load_model(self.folder / MODEL)
        return self._model

    def _settings(self, learner: str | None) -> Settings:
        changes = self._machine | {"fine_tune_steps": 0} | ({"learner": learner} if learner else {})
        return Settings.model_validate(self.view.base.record.settings.model_dump() | changes)

    def _keep_set_aside(self, labels: Labels) -> None:
        """The rows of a file that the imagery showed to be no damage marks stay so."""
        known = {(mark.file, mark.attributes) for mark in self._view.marks if not mark.used}
        aside = {
            (mark.file, mark.attributes)
            for _, mark in labels.evidence
            if not mark.used and mark.attributes
        } - known
        if aside:
            with self._marks.editing() as marks:
                marks[:] = [
                    m._replace(used=False) if (m.file, m.attributes) in aside else m for m in marks
                ]
