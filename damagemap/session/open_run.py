"""A run folder open for marking, retraining and auditing. Any thread may call it."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely

from damagemap.blocks.cache import BlockCache
from damagemap.core.progress import Progress
from damagemap.core.settings import Settings
from damagemap.inputs.event import Event, open_event
from damagemap.inputs.files import Inputs
from damagemap.inputs.labels import MARK_TOLERANCE_M, SNAP_M
from damagemap.model.file import load_model
from damagemap.model.model import Model
from damagemap.outputs.areas import read_areas
from damagemap.outputs.raster import RasterCoverage
from damagemap.pipeline import RunSpec, execute
from damagemap.run.audit.store import AUDIT_FILE, USUAL_SIZE
from damagemap.run.damage_map import DamageMap, load_map
from damagemap.run.describe import input_fingerprints, unmapped_map
from damagemap.run.folder import CACHE, MODEL, RECORD
from damagemap.run.mark_store import Answer, Mark, MarkStore, for_learning, marks_on, points_of
from damagemap.run.project_file import change_project, read_project
from damagemap.session.saving import Saver
from damagemap.session.snapshot import Snapshot
from damagemap.training.supervision import require_marks
from tiles.errors import InputError
from tiles.grid import LONLAT
from tiles.source import file_stamp


class OpenRun:
    def __init__(self, folder: Path, weights: Path | None = None) -> None:
        self.folder, self.saver = folder, Saver(folder)
        self._weights, self._lock = weights, threading.RLock()
        self._model: Model | None = None
        project = read_project(folder)
        self.area: list[list[float]] | None = project.get("area")
        stored = load_map(folder) if (folder / RECORD).exists() or "inputs" not in project else None
        self.settings = stored.record.settings if stored else Settings()
        inputs = Inputs(**(stored.record.inputs if stored else project["inputs"])).resolved(folder)
        self.event: Event | None = None
        self.missing_imagery: InputError | None = None
        try:
            unmarked = inputs.model_copy(update={"marks": None, "pairs": None})
            self.event = open_event(unmarked, self.settings.resolution_m)
            event = replace(self.event, warnings=project.get("warnings", []))
            base = stored or unmapped_map(
                folder, event, self.settings, input_fingerprints(event, self.settings, None)
            )
        except InputError as error:
            if stored is None:
                raise
            base, self.missing_imagery = stored, error  # a run that was sent on can still be read
        self._marks = MarkStore(folder, [])
        if stored and inputs.marks != str(self._marks.path.resolve()):
            given = marks_on(stored.buildings, stored.labels)
            self._marks = MarkStore(folder, given, stored.record.fingerprints.marks)
        self._show(base, save=False)
        if stored and (
            (self._view.result.labels.values != stored.labels.values).any()
            or self._view.audit.summary(stored.threshold) != stored.record.audit
        ):
            self._show(base)  # the last answers came too late for the output files

    @property
    def view(self) -> Snapshot:
        with self._lock:
            if self._stamps != self._answer_stamps():  # another server has this folder open
                self._show(self._view.base, save=False)
            return self._view

    def _answer_stamps(self) -> list[str]:
        return [file_stamp(str(path)) for path in (self._marks.path, self.folder / AUDIT_FILE)]

    def _show(
        self,
        base: DamageMap,
        trained: tuple[Model, RasterCoverage] | None = None,
        *,
        save: bool = True,
    ) -> None:
        self._stamps = self._answer_stamps()
        self._view = Snapshot(self.folder, base, self._marks.read(), time.time_ns() // 1000)
        if save and self._view.is_mapped:
            self.saver.save_soon(
                self._view.result, self.event.pair if self.event else None, trained
            )

    def _mapped_view(self) -> Snapshot:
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
            with self._marks.editing() as marks:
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
        _within(self._imagery(), corners)
        with self._lock:
            change_project(self.folder, area=corners)
            self.area = corners

    def set_threshold(self, threshold: float) -> None:
        with self._lock:
            self._show(replace(self._mapped_view().base, threshold=threshold))

    def update(self, learner: str, progress: Progress, *, find_again: bool = False) -> None:
        """Retrain on today's marks. The view changes at once; the files follow."""
        marks = for_learning(self.view.marks)
        require_marks(int(marks.damaged.sum()), self.folder.name, "so far")
        event = self._imagery()
        inputs = event.inputs.model_copy(update={"marks": str(self._marks.path.resolve())})
        changes = {"learner": learner, "fine_tune_steps": 0, "weights": self._weights}
        settings = Settings.model_validate(self.settings.model_dump() | changes)
        with self.saver.holding():
            self._marks.store()  # the run names this file as its marks
            if self._model is None and self.view.is_mapped:
                self._model = load_model(self.folder / MODEL)
            old = self._model
            event = _within(replace(event, inputs=inputs, marks=marks), self.area)
            spec = RunSpec(
                event,
                settings,
                input_fingerprints(event, settings, None),
                backbone=old.backbone if old else None,
                finder=old.finder if old and not find_again else None,
            )
            done = execute(spec, self.folder, BlockCache(self.folder / CACHE, progress))
            with self._lock:
                self._model, self.settings = done.model, settings
                self._show(done.damage_map, (done.model, done.coverage))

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


def _within(event: Event, corners: list[list[float]] | None) -> Event:
    if not corners:
        return event
    area = shapely.make_valid(shapely.Polygon(corners)).buffer(0)
    return replace(event, pair=event.pair.within(area, "The area"))
