"""A rough outline from the finder's own map of roofs."""

from typing import NamedTuple

import cv2
import numpy as np
import shapely

from damagemap.learning.finder.maps import STRIDE
from tiles.grid import Array, Window
from tiles.masks import square

REACH = 9  # the farthest that an outline lies from its peak, in steps
CORE_RADIUS = 2.0
FINER = 2  # a blob is traced at this many points a step
_SIDE = FINER * (2 * REACH + 1)
_ROWS, _COLS = (np.indices((_SIDE, _SIDE), np.float32) + 0.5) / FINER - 0.5 - REACH
_DISTANCE = np.hypot(_ROWS, _COLS)


class Find(NamedTuple):
    """One building that the finder proposes."""

    outline: shapely.Geometry  # in the grid's pixels
    strength: float  # of two finds that overlap, the stronger is kept
    log_odds: float  # that it is a building, by the finder's network


def traced(
    roof: Array, peak: Array, all_peaks: Array, window: Window, least_roof: float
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
    return shapely.polygons(window[:2] + STRIDE * ((contour[:, 0] + 0.5) / FINER + (left, top)))
