"""A run folder open for marking, retraining and auditing. Any thread may call it."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from damagemap.auditing.book import AUDIT_FILE, USUAL_SIZE
from damagemap.encoding.weights import load_pretrained
from damagemap.event import Event, open_event
from damagemap.learning import require_marks
from damagemap.marks import MARK_TOLERANCE_M, SNAP_M
from damagemap.model import Model, load_model
from damagemap.outputs.areas import read_areas
from damagemap.outputs.raster import Ground, surveyed_ground
from damagemap.outputs.record import as_result, input_fingerprints
from damagemap.outputs.result import Result, load_result
from damagemap.progress import Progress
from damagemap.run_folder import CACHE, MODEL, RECORD, stored_inputs
from damagemap.settings import Settings
from damagemap.survey.workspace import Workspace
from damagemap.workbench.mark_book import Answer, Mark, MarkBook, for_learning, marks_on, points_of
from damagemap.workbench.plan import change_plan, read_plan, unmapped_result
from damagemap.workbench.retraining import limited_to, retrain
from damagemap.workbench.saving import Saver
from damagemap.workbench.view import View
from tiles.errors import InputError
from tiles.grid import LONLAT
from tiles.source import file_stamp


class Project:
    def __init__(self, folder: Path, weights: Path | None = None) -> None:
        self.folder, self.saver = folder, Saver(folder)
        self._weights, self._lock = weights, threading.RLock()
        self._model: Model | None = None
        plan = read_plan(folder)
        self.area: list[list[float]] | None = plan.get("area")
        stored = load_result(folder) if (folder / RECORD).exists() or "inputs" not in plan else None
        record = stored.record if stored else plan
        self.settings = Settings(**record.get("settings", {}))
        inputs = stored_inputs(folder, record)
        self.event: Event | None = None
        self.missing_imagery: InputError | None = None
        try:
            unmarked = inputs.model_copy(update={"marks": None, "pairs": None})
            self.event = open_event(unmarked, self.settings.resolution_m)
            base = stored or unmapped_result(self.event, plan)
        except InputError as error:
            if stored is None:
                raise
            base, self.missing_imagery = stored, error  # a run that was sent on can still be read
        self._book = MarkBook(folder, [])
        if stored and inputs.marks != str(self._book.path.resolve()):
            given = marks_on(stored.buildings, stored.labels)
            self._book = MarkBook(folder, given, record["fingerprints"]["marks"])
        self._show(base, save=False)
        if stored and (
            (self._view.result.labels.values != stored.labels.values).any()
            or self._view.summary["audit"] != record["audit"]
        ):
            self._show(base)  # the last answers came too late for the output files

    @property
    def view(self) -> View:
        with self._lock:
            if self._stamps != self._answer_stamps():  # another server has this folder open
                self._show(self._view.base, save=False)
            return self._view

    def _answer_stamps(self) -> list[str]:
        return [file_stamp(str(path)) for path in (self._book.path, self.folder / AUDIT_FILE)]

    def _show(
        self, base: Result, trained: tuple[Model, Ground] | None = None, *, save: bool = True
    ) -> None:
        self._stamps = self._answer_stamps()
        self._view = View(self.folder, base, self._book.read(), time.time_ns() // 1000)
        if save and self._view.is_mapped:
            self.saver.save_soon(
                self._view.result, self.event.pair if self.event else None, trained
            )

    def _mapped_view(self) -> View:
        if not self.view.is_mapped:
            raise InputError(self.folder.name, "is not mapped yet", "Press Update map first")
        return self.view

    def _imagery(self) -> Event:
        if self.event is None:
            raise self.missing_imagery or AssertionError
        return self.event

    def change_mark(
        self, wanted: Mark, decide: Callable[[Mark | None, Mark], Mark | None]
    ) -> tuple[Mark | None, Mark | None]:
        """`decide` gets the old mark, and `wanted` moved onto its building. Returns old and new."""
        with self._lock:
            view, point = self.view, points_of([wanted])
            row, grid = int(view.rows_at(point)[0]), view.base.buildings.grid
            if row >= 0:
                lon, lat = view.base.buildings.lonlat[row].tolist()
                wanted = wanted._replace(lon=lon, lat=lat)
            elif view.has_footprints:
                raise InputError(
                    "The mark", f"is over {SNAP_M} m from any building", "Click on one"
                )
            elif not self._imagery().place.outline.intersects(point[0]):
                raise InputError("The mark", "lies off the imagery", "Click on a building")
            with self._book.editing() as marks:
                if row >= 0:
                    same = view.rows_at(points_of(marks)) == row
                else:
                    here, others = (grid.to_pixels(p, LONLAT) for p in (point, points_of(marks)))
                    same = shapely.dwithin(others, here, 2 * MARK_TOLERANCE_M / grid.resolution_m)
                before = marks[np.flatnonzero(same)[-1]] if same.any() else None
                after = decide(before, wanted)
                marks[:] = [mark for mark, old in zip(marks, same, strict=True) if not old]
                marks += [after] if after else []
            self._show(view.base)
            return before, after

    def set_area(self, corners: list[list[float]] | None) -> None:
        """Limit the next update to a polygon, given in longitude and latitude."""
        limited_to(self._imagery(), _polygon(corners))
        with self._lock:
            change_plan(self.folder, area=corners)
            self.area = corners

    def set_threshold(self, threshold: float) -> None:
        with self._lock:
            self._show(replace(self._mapped_view().base, threshold=threshold))

    def update(self, learner: str, progress: Progress, *, find_again: bool = False) -> None:
        """Retrain on today's marks. The view changes at once; the files follow."""
        marks = for_learning(self.view.marks)
        require_marks(int(marks.damaged.sum()), self.folder.name, "so far")
        event = self._imagery()
        inputs = event.inputs.model_copy(update={"marks": str(self._book.path.resolve())})
        changes = {"learner": learner, "fine_tune_steps": 0}
        settings = Settings.model_validate(self.settings.model_dump() | changes)
        with self.saver.holding():
            self._book.store()  # the run names this file as its marks
            if self._model is None and self.view.is_mapped:
                self._model = load_model(self.folder / MODEL)
            old, space = self._model, Workspace(self.folder / CACHE, progress)
            folder = str(self._weights) if self._weights else None
            weights = old.backbone if old else load_pretrained(settings.backbone, folder)
            finder = old.finder if old and not find_again and not inputs.footprints else None
            event = replace(event, inputs=inputs, marks=marks)
            event, done = retrain(event, _polygon(self.area), settings, weights, finder, space)
            result = as_result(self.folder, event, done, input_fingerprints(event, settings, None))
            result.record.update(blocks_computed=space.blocks_computed, seconds=space.clock.seconds)
            with self._lock:
                self._model, self.settings = done.model, settings
                self._show(result, (done.model, surveyed_ground(done.survey)))

    def start_audit(self) -> None:
        with self._lock:
            view = self._mapped_view()
            view.audit.draw(
                view.base.threshold, view.result.labels.values, USUAL_SIZE, self.settings.seed
            )
            self._show(view.base)

    def answer_audit(self, row: int, answer: Answer | None) -> None:
        with self._lock:
            self.view.audit.answer({row: answer})
            self._show(self._view.base)

    def total_by(self, polygons: Path) -> None:
        areas = read_areas(polygons, self._mapped_view().base)
        with self.saver.writing:
            with self._lock:
                self._show(self._view.base)
            self.saver.save_now(areas)


def _polygon(corners: list[list[float]] | None) -> Any:
    return shapely.make_valid(shapely.Polygon(corners)).buffer(0) if corners else None
