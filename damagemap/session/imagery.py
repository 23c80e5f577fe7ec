"""A scene's pixels for any number of threads."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from damagemap.inputs.buildings import Buildings
from damagemap.outputs.pictures import building_picture
from damagemap.run.describe import reopen_pair
from damagemap.run.folder import read_record
from damagemap.run.record import RunRecord
from damagemap.run.versions import version_folder
from tiles.errors import InputError
from tiles.grid import Array
from tiles.mosaic import Canvas, Mosaic
from tiles.scene import Scene

READERS = 4
VIEW_M = 72  # a flood is seen round a house


class Imagery:
    def __init__(self, scene: Scene) -> None:
        self.scene, self._turns = scene, threading.Semaphore(READERS)
        self._idle: list[Mosaic] = []

    def warp(self, canvas: Canvas) -> tuple[Array, Array]:
        """The canvas's colours, and where they are valid."""
        with self._mosaic() as mosaic:
            return mosaic.warp(canvas)

    def picture(self, buildings: Buildings, row: int, size_px: int) -> bytes:
        with self._mosaic() as mosaic:
            return building_picture(
                mosaic, buildings.grid, buildings.outlines[row], size_px, VIEW_M
            )

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    @contextmanager
    def _mosaic(self) -> Iterator[Mosaic]:
        with self._turns:
            try:
                mosaic = self._idle.pop()
            except IndexError:
                mosaic = Mosaic(self.scene)
            try:
                yield mosaic
            finally:
                self._idle.append(mosaic)


def earlier_imagery(folder: Path, record: RunRecord, imagery_version: int) -> Imagery | None:
    """The scene from after that an earlier version was mapped from, if it is still there."""
    for version in range(1, record.version):
        with suppress(InputError):
            kept = version_folder(folder, version)
            if (old := read_record(kept)).imagery_version == imagery_version:
                return Imagery(reopen_pair(kept, old).post)
    return None
