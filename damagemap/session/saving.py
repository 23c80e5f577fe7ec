"""Keep an open project's output files in step with its map, without making the user wait."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import geopandas as gpd

from damagemap.outputs.publish import publish
from damagemap.outputs.raster import stored_coverage
from damagemap.pipeline import Assessment
from damagemap.run.damage_map import DamageMap
from damagemap.run.folder import RASTER, RECORD, exclusive
from tiles.errors import DamagemapError, InputError
from tiles.pair import ScenePair
from tiles.source import file_stamp

QUIET_S = 2.0  # a burst of clicks is saved once
MOST_TIME_SAVING = 0.15  # a large run waits longer, or a team's server would do little else


class Saver:
    def __init__(self, folder: Path) -> None:
        self.error: str | None = None
        self._folder, self._took_s = folder, 0.0
        self._stamp = file_stamp(str(folder / RECORD))
        self._result: tuple[DamageMap, ScenePair | None] | None = None
        self._model: Assessment | None = None
        self._timer: threading.Timer | None = None
        self._state, self.writing = threading.Lock(), threading.RLock()
        self._holders, self._held = 0, ExitStack()

    @property
    def is_behind(self) -> bool:
        return self._result is not None

    @property
    def is_outdated(self) -> bool:
        """Whether another program has written a run here since."""
        return not self._holders and self._stamp != file_stamp(str(self._folder / RECORD))

    @contextmanager
    def holding(self) -> Iterator[None]:
        """Hold the folder against other programs. This project's own threads share it."""
        with self._state:
            if self.is_outdated:
                raise InputError(self._folder, "was changed by another run", "Reload the page")
            if not self._holders:
                self._held.enter_context(exclusive(self._folder))
            self._holders += 1
        try:
            yield
        finally:
            with self._state:
                self._holders -= 1
                if not self._holders:
                    self._held.close()

    def save_soon(
        self,
        damage_map: DamageMap,
        pair: ScenePair | None,
        model: Assessment | None = None,
    ) -> None:
        with self._state:
            self._result, self._model = (damage_map, pair), model or self._model
            if self._timer:
                self._timer.cancel()
            self._timer = threading.Timer(
                max(QUIET_S, self._took_s / MOST_TIME_SAVING), self._save_in_background
            )
            self._timer.daemon = False  # the last change is saved even while the server stops
            self._timer.start()

    def save_now(self, areas: gpd.GeoDataFrame | None = None, notices: Sequence[str] = ()) -> None:
        with self.writing:
            with self._state:
                unsaved, trained = self._result, self._model
                if self._timer:
                    self._timer.cancel()
            if unsaved is None:
                return
            damage_map, pair = unsaved
            was_searched = not damage_map.record.has_footprints
            with self.holding():
                coverage = (
                    trained.coverage
                    if trained
                    else stored_coverage(self._folder / RASTER, was_searched)
                )
                try:
                    publish(
                        self._folder,
                        damage_map,
                        pair,
                        coverage,
                        trained.model if trained else None,
                        areas,
                        notices=notices,
                    )
                finally:
                    self._stamp = file_stamp(str(self._folder / RECORD))
            with self._state:
                self._result = None if self._result is unsaved else self._result
                self._model = None if self._model is trained else self._model
            self.error = None

    def start_afresh(self) -> None:
        """After this program wrote the files itself: what waited to be saved is older."""
        self.forget()
        self._stamp = file_stamp(str(self._folder / RECORD))

    def forget(self) -> None:
        """Give up what waits to be saved."""
        with self._state:
            self._result = self._model = None
            if self._timer:
                self._timer.cancel()

    def _save_in_background(self) -> None:
        started = time.perf_counter()
        try:
            self.save_now()
            self._took_s = time.perf_counter() - started
        except (DamagemapError, OSError) as error:
            self.error = f"The output files are out of date; your marks are safe. {error}"
