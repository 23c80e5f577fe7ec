"""How far the pre image and the footprints lie from the post image, one cell at a time."""

import math
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from numpy.lib.stride_tricks import sliding_window_view

from tiles.grid import Array, Window
from tiles.masks import square

Shift = tuple[int, int]  # columns and rows

STEP = 2  # both searches run at half resolution
PATCH = 128
AGREEING_PATCHES = 3
OUTLINE_POINTS = 24
OUTLINES_PER_CELL = 40
_TAPER = cv2.createHanningWindow((PATCH, PATCH), cv2.CV_32F) ** 0.5


class Survey(NamedTuple):
    """A window's brightness at half resolution, and where it can be seen."""

    grey: Array
    seen: Array

    @classmethod
    def of(cls, half_grey: Array, visible: Array) -> "Survey":
        """Make a survey. The edge of the visible ground is left out, because it is no feature."""
        usable = cv2.erode(visible[::STEP, ::STEP].astype(np.uint8), square(7))
        return cls(half_grey.astype(np.float32), usable)


def patch_shifts(
    post: Survey,
    pre: Survey,
    largest_px: float,
    weakest: float,
) -> Array:
    """Return, for each usable patch, where its post content lies in the pre image, in pixels."""
    details, seen = [], []
    for grey, mask in (post, pre):
        # Clipped detail, so that neither a mask's edge nor one bright roof decides.
        details.append(np.clip(grey - cv2.blur(grey, (7, 7)), -15, 15) * mask)
        seen.append(mask)
    shifts = []
    for row in range(0, len(seen[0]) - PATCH + 1, PATCH // 2):
        for col in range(0, seen[0].shape[1] - PATCH + 1, PATCH // 2):
            patch = np.s_[row : row + PATCH, col : col + PATCH]
            if min(cv2.countNonZero(mask[patch]) for mask in seen) < 0.4 * PATCH**2:
                continue
            shift, response = cv2.phaseCorrelate(
                details[0][patch] * _TAPER, details[1][patch] * _TAPER
            )
            if response > weakest and STEP * math.hypot(*shift) <= largest_px:
                shifts.append(shift)
    return np.asarray(STEP * np.array(shifts).reshape(-1, 2))


def consensus(shifts: Array, agreement_px: float) -> Shift | None:
    """Return the shift that most patches agree on, if any. Damage breaks single patches."""
    if not len(shifts):
        return None
    agree = np.linalg.norm(shifts[:, None] - shifts[None], axis=-1) <= agreement_px
    best = agree[agree.sum(1).argmax()]
    if best.sum() < AGREEING_PATCHES:
        return None
    cols, rows = np.median(shifts[best], axis=0)
    return round(cols), round(rows)


def outline_fit(survey: Survey, window: Window, outlines: Array, reach_px: int) -> Array:
    """Score each shift within reach, by how well image edges run along the shifted outlines."""
    grey, seen = survey
    gx = cv2.Sobel(grey, cv2.CV_32F, 1, 0)
    gy = cv2.Sobel(grey, cv2.CV_32F, 0, 1)
    weight = seen / (gx * gx + gy * gy + 60.0**2)
    # Doubled angles: an edge counts whichever of its sides is the brighter.
    fields = ((gx * gx - gy * gy) * weight, 2 * gx * gy * weight)
    chosen = outlines[:: -(-len(outlines) // OUTLINES_PER_CELL)]
    rings = shapely.get_exterior_ring(shapely.get_geometry(chosen, 0))
    rings = rings[~shapely.is_missing(rings)]
    along = (np.arange(OUTLINE_POINTS) + 0.5) / OUTLINE_POINTS
    here, ahead = (
        shapely.get_coordinates(shapely.line_interpolate_point(rings[:, None], at, normalized=True))
        for at in (along, along + 0.005)
    )
    normal = np.arctan2(*(ahead - here).T[::-1]) + np.pi / 2
    reach = reach_px // STEP
    size = 2 * reach + 1
    cols, rows = (np.floor((here - (window.col, window.row)) / STEP).astype(int) - reach).T
    inside = (cols >= 0) & (rows >= 0) & (cols + size <= grey.shape[1]) & (rows + size <= len(grey))
    fit = np.zeros((size, size), np.float32)
    for field, part in zip(fields, (np.cos(2 * normal), np.sin(2 * normal)), strict=True):
        patches = sliding_window_view(field, (size, size))[rows[inside], cols[inside]]
        fit += np.einsum("n,nij->ij", part[inside].astype(np.float32), patches)
    return fit


def best_outline_shift(fit: Array, expected: Shift, outline_count: int) -> Shift:
    """Return the best-fitting shift. To leave the expected one, a peak must be clear of chance."""
    if fit.std() < 1e-6:
        return expected
    reach_px = len(fit) // 2 * STEP
    size = 2 * reach_px + 1
    scale = np.array([[STEP, 0, 0], [0, STEP, 0]], np.float64)
    fine = cv2.warpAffine(
        (fit - fit.mean()) / fit.std(), scale, (size, size), flags=cv2.INTER_CUBIC
    )
    rows, cols = np.mgrid[:size, :size] - reach_px
    penalty = np.minimum(
        np.hypot(cols - expected[0], rows - expected[1]) / 4, 2.5 + 4 / outline_count
    )
    best = np.unravel_index((fine - penalty).argmax(), fine.shape)
    return (int(cols[best]), int(rows[best])) if fine[best] > 3 else expected
