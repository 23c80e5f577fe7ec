"""One date on the grid, cell by cell. Only the pixels that are asked for are warped in full."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import cv2
import numpy as np

from tiles.alignment import Shift, Survey
from tiles.decoded_cells import DecodedCellCache
from tiles.grid import CELL_PX, Array, Cell, Grid, Window
from tiles.masks import Quality, halve, judge_sky
from tiles.mosaic import ORIGIN, Canvas, Mosaic
from tiles.parameters import ImageryParameters
from tiles.scene import Scene

CACHED_CELLS = 32  # for each thread that reads
CONTEXT_PX = 32
_INNER = Window(CONTEXT_PX, CONTEXT_PX, CELL_PX, CELL_PX)


class Image(NamedTuple):
    """A window's colours, and each pixel's Quality."""

    rgb: Array
    quality: Array

    @property
    def visible(self) -> Array:
        return self.quality <= np.uint8(Quality.HAZY)  # a bare enum would widen each pixel


class _Cell(NamedTuple):
    """One decoded cell."""

    colours: Callable[[Window], Array]  # of a window in the cell's own pixels
    quality: Array
    half: Array | None = None

    @classmethod
    def warped(cls, rgb: Array, quality: Array) -> "_Cell":
        return cls(lambda window: rgb[window.within(ORIGIN)], quality)


class DateReader:
    """Reads one scene on the grid, from any number of threads. It keeps the latest cells."""

    def __init__(
        self,
        scene: Scene,
        grid: Grid,
        parameters: ImageryParameters,
        date: str,
        decoded: DecodedCellCache | None,
    ) -> None:
        self._scene, self._grid, self._parameters = scene, grid, parameters
        self._date, self._decoded = date, decoded
        self._mosaics: dict[int, Mosaic] = {}  # a file handle belongs to one thread
        self._lock = threading.Lock()
        self._cells: OrderedDict[Cell, _Cell] = OrderedDict()

    def read(self, window: Window) -> Image:
        """Return a window's colours and quality."""
        rgb = np.empty((*window.shape, 3), np.uint8)
        for cell, part, target in self._parts(window):
            rgb[target] = cell.colours(part)
        return Image(rgb, self.quality(window))

    def quality(self, window: Window) -> Array:
        """Return each pixel's Quality, without warping the colours."""
        quality = np.empty(window.shape, np.uint8)
        for cell, part, target in self._parts(window):
            quality[target] = cell.quality[part.within(ORIGIN)]
        return quality

    def halved(self, cell: Cell) -> Array:
        """Return a cell's colours at half resolution."""
        half = self._cell(cell).half
        return halve(self.read(Window.of_cell(cell)).rgb) if half is None else half

    def survey(self, cell: Cell, shift: Shift = (0, 0)) -> tuple[Survey, Window]:
        """Return the cell at half resolution, and the window that it shows without `shift`."""
        window, decoded = Window.of_cell(cell), self._cell(cell)
        if decoded.half is None:
            image = self.read(window.shifted(*shift))
            grey = halve(cv2.cvtColor(image.rgb, cv2.COLOR_RGB2GRAY))
            return Survey.of(grey, image.visible), window
        grey = cv2.cvtColor(decoded.half, cv2.COLOR_RGB2GRAY)
        visible = decoded.quality <= np.uint8(Quality.HAZY)
        return Survey.of(grey, visible), window.shifted(-shift[0], -shift[1])

    def close(self) -> None:
        while self._mosaics:
            self._mosaics.popitem()[1].close()

    def _parts(self, window: Window) -> Iterator[tuple[_Cell, Window, tuple[slice, slice]]]:
        """Yield each cell under a window, its shared part, and that part's place in the window."""
        for cell in window.cells():
            whole = Window.of_cell(cell)
            if part := whole.intersection(window):
                yield self._cell(cell), part.shifted(-whole.col, -whole.row), part.within(window)

    def _cell(self, cell: Cell) -> _Cell:
        """Return a cell, from memory if it was read lately."""
        found = self._cells.get(cell) or self._fetch(cell)
        with self._lock:
            self._cells[cell] = found
            self._cells.move_to_end(cell)
            if len(self._cells) > CACHED_CELLS * max(len(self._mosaics), 1):
                self._cells.popitem(last=False)
        return found

    def _fetch(self, cell: Cell) -> _Cell:
        """Read a cell from the scene's files, and judge its sky."""
        if self._decoded and (kept := self._decoded.take(self._date, cell)):
            return _Cell.warped(*kept)
        grid = self._grid
        window = Window.of_cell(cell).padded(CONTEXT_PX)
        canvas = Canvas(grid.crs, grid.transform(window), window.shape)
        if threading.get_ident() not in self._mosaics:
            self._mosaics[threading.get_ident()] = Mosaic(self._scene)
        mosaic = self._mosaics[threading.get_ident()]
        gathered, inner = mosaic.gather(canvas), _INNER.within(ORIGIN)
        if self._parameters.quick_survey and not self._decoded:
            half, margin = gathered.halved(), CONTEXT_PX // 2
            quality = self._judge(half, gathered.valid, mosaic, canvas)[inner]
            return _Cell(
                lambda part: gathered.colours(part.shifted(CONTEXT_PX, CONTEXT_PX)),
                quality,
                half[margin:-margin, margin:-margin],
            )
        rgb = gathered.colours(Window(0, 0, *window.shape))
        quality = self._judge(halve(rgb), gathered.valid, mosaic, canvas)[inner]
        if self._decoded:
            self._decoded.keep(self._date, cell, rgb[inner], quality)
        return _Cell.warped(rgb[inner], quality)

    def _judge(self, half: Array, valid: Array, mosaic: Mosaic, canvas: Canvas) -> Array:
        """Return each pixel's Quality: by the scene's cloud masks, or else by detection."""
        if not valid.any():
            return np.full(valid.shape, Quality.NO_IMAGERY, np.uint8)
        has_mask = all(source.cloud_mask for source in self._scene.sources)
        quality = judge_sky(
            half, valid, self._grid.resolution_m, self._parameters, detect_cloud=not has_mask
        )
        if (cloud := mosaic.given_cloud(canvas)).any():
            quality[valid & cloud] = Quality.CLOUD
        return quality
