"""A scene's pixels for any number of threads."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from damagemap.inputs.buildings import Buildings
from damagemap.outputs.pictures import building_picture
from tiles.grid import Array
from tiles.mosaic import Canvas, Mosaic
from tiles.scene import Scene

READERS = 4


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
            return building_picture(mosaic, buildings.grid, buildings.outlines[row], size_px)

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
