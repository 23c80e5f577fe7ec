"""The finder's stored maps of centres and of roofs, and their peaks."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from damagemap.learning.finder.maps import STRIDE
from tiles.alignment import Shift
from tiles.grid import CELL_PX, Array, Block, Cell, Window
from tiles.masks import Quality, square
from tiles.pair import ScenePair

NOTHING = -10.0  # the log-odds where nothing can be seen
SIZE = CELL_PX // STRIDE  # of a cell's maps
MARGIN = 27  # the steps of each neighbouring cell that are joined to them
SMOOTHING = 1.1


class HeatAround(NamedTuple):
    """A cell's maps, with a margin from its neighbours'."""

    window: Window
    heat: Array  # (2, 2, rows, columns): from all dates and from the first; centres and roofs

    def of_own_cell(self, places: Array) -> Array:
        """Keep the rows and columns that do not lie in the margin."""
        return np.asarray(places[((places >= MARGIN) & (places < MARGIN + SIZE)).all(1)])

    def in_pixels(self, places: Array) -> Array:
        """Turn rows and columns of the maps into (x, y) on the grid."""
        return np.asarray((places[:, ::-1] + 0.5) * STRIDE + self.window[:2])


class FinderHeatmaps:
    """The finder's stored maps, by cell."""

    def __init__(self, files: dict[Cell, Path]) -> None:
        self.files = files
        self._heat = lru_cache(maxsize=64)(lambda cell: self._load("heat", cell, (2, 2), NOTHING))

    def quality(self, cell: Cell) -> Array:
        return self._load("quality", cell, (), Quality.NO_IMAGERY)

    def pre_shift(self, cell: Cell) -> Shift:
        cols, rows = self._load("shift", cell, (), 0).tolist()
        return cols, rows

    def cloud_km2(self, pair: ScenePair) -> float:
        cloudy = (Quality.SUSPECTED_CLOUD, Quality.CLOUD)
        count = sum(int(np.isin(self.quality(cell), cloudy).sum()) for cell in pair.mapped_cells)
        return round(count * (STRIDE * pair.grid.resolution_m) ** 2 / 1e6, 3)

    def files_around(self, block: Block) -> dict[Cell, Path]:
        near = {cell for own in block for cell in Window.of_cell(own).padded(1).cells()}
        return {cell: self.files[cell] for cell in near & self.files.keys()}

    def around(self, cell: Cell) -> HeatAround:
        parts = {-1: slice(-MARGIN, None), 0: slice(None), 1: slice(MARGIN)}
        pieces = [
            [self._heat((cell[0] + c, cell[1] + r))[..., parts[r], parts[c]] for c in parts]
            for r in parts
        ]
        window = Window.of_cell(cell).padded(MARGIN * STRIDE)
        return HeatAround(window, np.block(pieces).astype(np.float32))

    def scores_at(self, places_px: Array) -> Array:
        """Return the highest log-odds of a building within a few steps of each (x, y)."""
        scores = np.empty(len(places_px))
        cells = (places_px // CELL_PX).astype(int)
        for cell in np.unique(cells, axis=0).tolist():
            here = (cells == cell).all(1)
            highest = cv2.dilate(smoothed(self._heat(tuple(cell))[0].astype(np.float32)), square(5))
            cols, rows = (places_px[here] % CELL_PX // STRIDE).astype(int).T
            scores[here] = highest[rows, cols]
        return scores

    def _load(self, kind: str, cell: Cell, leading: tuple[int, ...], missing: float) -> Array:
        if cell not in self.files:
            return np.full((*leading, SIZE, SIZE), missing, np.float16)
        with np.load(self.files[cell]) as block:
            return np.asarray(block[f"{kind} {cell[0]} {cell[1]}"])


def smoothed(answer: Array, roof_share: float = 0.5) -> Array:
    """Join the maps of centres and of roofs into one smooth score."""
    mixed = (1 - roof_share) * answer[0] + roof_share * answer[1]
    return np.asarray(cv2.GaussianBlur(mixed, (0, 0), SMOOTHING))


def peaks(score: Array, least: float, spacing_px: float, stride: int = STRIDE) -> Array:
    """Return the row and column of each local maximum above `least`."""
    untied = score + np.arange(score.size, dtype=np.float64).reshape(score.shape) * 1e-12
    steps = round(spacing_px / stride) | 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (steps, steps))
    return np.argwhere((untied == cv2.dilate(untied, disc)) & (score > least))
