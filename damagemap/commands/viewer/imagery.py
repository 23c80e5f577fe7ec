"""A scene's pixels for any number of threads."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import shapely

from damagemap.inputs.buildings import Buildings
from damagemap.outputs.maps.pictures import (
    ANSWERING_VIEW_M,
    building_picture,
    draw_outline,
    encode_image,
    view_of,
)
from damagemap.results.snapshot import Snapshot
from damagemap.results.store.assessment import Assessment
from damagemap.results.store.scenes import Scenes
from damagemap.run.evidence.auditing import ground_of, listed_near
from tiles.grid import Array, Grid, Window
from tiles.mosaic import Canvas, Mosaic
from tiles.scene import Scene

READERS = 4
PICTURE_PX, SQUARE_PX = 480, 640
OUTLINE_COLOUR = (0, 255, 255)


class Imagery:
    def __init__(self, scene: Scene) -> None:
        self.scene, self._turns = scene, threading.Semaphore(READERS)
        self._idle: list[Mosaic] = []

    def warp(self, canvas: Canvas) -> tuple[Array, Array]:
        """Return the canvas's colours, and where they are valid."""
        with self._mosaic() as mosaic:
            return mosaic.warp(canvas)

    def picture(self, buildings: Buildings, row: int, size_px: int) -> bytes:
        with self._mosaic() as mosaic:
            return building_picture(
                mosaic, buildings.grid, buildings.outlines[row], size_px, ANSWERING_VIEW_M
            )

    def view(self, grid: Grid, window: Window, size_px: int) -> Array:
        with self._mosaic() as mosaic:
            return view_of(mosaic, grid, window, size_px)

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


class RunImagery:
    """The layers of a run's imagery: "before", "after", and "after-N" for earlier scenes."""

    def __init__(self, scenes: Scenes | None) -> None:
        self.scenes = scenes
        self.layers: dict[str, Imagery] = {}
        if scenes:
            named = {"before": scenes.pair.pre, "after": scenes.pair.post}
            named |= {f"after-{version}": scene for version, scene in scenes.earlier.items()}
            self.layers = {name: Imagery(scene) for name, scene in named.items() if scene}

    def picture(self, assessment: Assessment, date: str, row: int) -> bytes:
        """Return a JPEG of one building. From after, it shows its latest clear view."""
        own = f"{date}-{assessment.findings.imagery_version[row]}"
        imagery = self.layers.get(own, self.layers[date])
        return imagery.picture(assessment.buildings, row, PICTURE_PX)

    def square_picture(self, view: Snapshot, date: str, square: int) -> bytes:
        """Return a JPEG of one of the squares of ground, with every outline in one colour."""
        window, buildings = ground_of(view, square).sample.windows[square], view.buildings
        rgb = self.layers[date].view(buildings.grid, window, SQUARE_PX)
        for row in listed_near(view, shapely.box(*window.bounds), 0):
            draw_outline(rgb, buildings.outlines[row], window, OUTLINE_COLOUR)
        return encode_image(rgb, ".jpg")

    def close(self) -> None:
        for imagery in self.layers.values():
            imagery.close()
