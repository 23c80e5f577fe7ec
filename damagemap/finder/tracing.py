"""One outline for each peak of the finder's maps, whole across the borders of cells and blocks."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from damagemap.core.parameters import FinderParameters
from tiles.alignment import Shift
from tiles.grid import CELL_PX, Array, Block, Cell, Window
from tiles.masks import Quality, square
from tiles.pair import ScenePair

NOTHING = -10.0  # the log-odds where nothing can be seen
SIZE = 128  # of a cell's maps
STEP_PX = CELL_PX // SIZE
REACH = 9  # the farthest that an outline lies from its peak, in steps
MARGIN = 3 * REACH
SMOOTHING = 1.1
ROOF_SHARE = 0.3
CORE_RADIUS = 2.0
FINER = 2  # a blob is traced at this many points a step
_ROWS, _COLS = ((np.indices((FINER * (2 * REACH + 1),) * 2) + 0.5) / FINER - 0.5 - REACH).astype(
    "f4"
)
_DISTANCE = np.hypot(_ROWS, _COLS)


class Find(NamedTuple):
    blob: shapely.Geometry  # in the grid's pixels
    strength: float
    like_marks: float  # the log-odds from both dates


class FinderHeatmaps:
    """The finder's stored maps, by cell."""

    def __init__(self, files: dict[Cell, Path]) -> None:
        self.files = files
        self.heat = lru_cache(maxsize=64)(lambda cell: self._load("heat", cell, (2, 2), NOTHING))

    def quality(self, cell: Cell) -> Array:
        return self._load("quality", cell, (), Quality.NO_IMAGERY)

    def pre_shift(self, cell: Cell) -> Shift:
        cols, rows = self._load("shift", cell, (), 0).tolist()
        return cols, rows

    def cloud_km2(self, pair: ScenePair) -> float:
        cloudy = (Quality.SUSPECTED_CLOUD, Quality.CLOUD)
        count = sum(int(np.isin(self.quality(cell), cloudy).sum()) for cell in pair.mapped_cells)
        return round(count * (STEP_PX * pair.grid.resolution_m) ** 2 / 1e6, 3)

    def files_around(self, block: Block) -> dict[Cell, Path]:
        near = {cell for own in block for cell in Window.of_cell(own).padded(1).cells()}
        return {cell: self.files[cell] for cell in near & self.files.keys()}

    def heat_around(self, cell: Cell) -> Array:
        parts = {-1: slice(-MARGIN, None), 0: slice(None), 1: slice(MARGIN)}
        pieces = [
            [self.heat((cell[0] + c, cell[1] + r))[..., parts[r], parts[c]] for c in parts]
            for r in parts
        ]
        return np.block(pieces).astype(np.float32)

    def _load(self, kind: str, cell: Cell, leading: tuple[int, ...], missing: float) -> Array:
        if cell not in self.files:
            return np.full((*leading, SIZE, SIZE), missing, np.float16)
        with np.load(self.files[cell]) as block:
            return np.asarray(block[f"{kind} {cell[0]} {cell[1]}"])


def smoothed(answer: Array) -> Array:
    """Join the maps of centres and of roofs into one smooth score."""
    mixed = (1 - ROOF_SHARE) * answer[0] + ROOF_SHARE * answer[1]
    return np.asarray(cv2.GaussianBlur(mixed, (0, 0), SMOOTHING))


def peaks(score: Array, least: float, spacing_px: float) -> Array:
    """Return the row and column of each local maximum above `least`."""
    untied = score + np.arange(score.size, dtype=np.float64).reshape(score.shape) * 1e-12
    steps = round(spacing_px / STEP_PX) | 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (steps, steps))
    return np.argwhere((untied == cv2.dilate(untied, disc)) & (score > least))


def trace_cell(
    heatmaps: FinderHeatmaps, cell: Cell, resolution_m: float, parameters: FinderParameters
) -> list[Find]:
    """Return a find for each peak that lies in this cell."""
    heat = heatmaps.heat_around(cell)
    like_marks, pre_only = smoothed(heat[0]), smoothed(heat[1])
    mixed = like_marks + parameters.pre_only_share * (pre_only - like_marks)
    score = np.maximum(mixed, pre_only - parameters.pre_only_handicap)
    roof = cv2.GaussianBlur(heat[:, 1].mean(0), (0, 0), 0.7)
    found = peaks(score, parameters.least_peak, parameters.peak_spacing_m / resolution_m)
    origin = np.array(Window.of_cell(cell)[:2]) - MARGIN * STEP_PX
    return [
        Find(
            _outline(roof, peak, found, origin, parameters.least_roof),
            score[*peak],
            like_marks[*peak],
        )
        for peak in found[((found >= MARGIN) & (found < MARGIN + SIZE)).all(1)]
    ]


def _outline(
    roof: Array, peak: Array, all_peaks: Array, origin: Array, least_roof: float
) -> shapely.Geometry:
    """Trace the roof that is connected to the peak, and nearer to it than to any other."""
    top, left = peak - REACH
    near = roof[top : top + 2 * REACH + 1, left : left + 2 * REACH + 1]
    near = cv2.resize(near, None, fx=FINER, fy=FINER, interpolation=cv2.INTER_LINEAR)
    mine = ((near > least_roof) & (_DISTANCE < REACH)) | (_DISTANCE < CORE_RADIUS)
    for row, col in (all_peaks[np.abs(all_peaks - peak).max(1) <= 2 * REACH] - peak).tolist():
        if row or col:
            mine &= (_ROWS - row) ** 2 + (_COLS - col) ** 2 > (_DISTANCE + 0.5) ** 2
    mine = cv2.morphologyEx(mine.view(np.uint8), cv2.MORPH_OPEN, square(3))
    labels = cv2.connectedComponents(mine, connectivity=4)[1]
    own = labels == labels[len(near) // 2, len(near) // 2]
    contour = cv2.findContours(own.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0][0]
    return shapely.polygons(origin + STEP_PX * ((contour[:, 0] + 0.5) / FINER + (left, top)))
