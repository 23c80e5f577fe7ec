"""Turn the finder's blob into the rectangle that best follows the roof's colour and edges."""

import cv2
import numpy as np
import shapely

from tiles.drawing import fill_outline
from tiles.grid import Array, Window

VIEW_PX = 96
SHORTEST_SIDE_PX = 7
BLOB_SOFTNESS_PX = 10
SURROUNDINGS_PX = 16
COLOUR_WEIGHT, EDGE_WEIGHT = 2, 12  # beside the blob's own weight of 1
WEAK_EDGE = 48
COLOUR_BINS = 32  # of lightness, and of each of Lab's hues around grey
_STEPS_OF = (np.arange(256)[None, :, None] - (0, 80, 80)) // (10, 3, 3)
_BIN_OF = _STEPS_OF.clip(0, COLOUR_BINS - 1).astype(np.float32)
_BIN_STRIDES = np.array([[COLOUR_BINS**2, COLOUR_BINS, 1]], np.float32)
_TOO_SHORT = np.where(np.tri(VIEW_PX, k=SHORTEST_SIDE_PX), -np.inf, 0).astype(np.float32)


def squared(blob: shapely.Geometry, rgb: Array, window: Window) -> tuple[Array, float]:
    """Return a rectangle's corners in pixels, and how crisp its fainter sides are, up to 1.

    `rgb` shows `window`, of VIEW_PX, around the blob.
    """
    inside = fill_outline(np.zeros(window.shape, np.uint8), blob, window, 1)
    depth: Array = cv2.distanceTransform(inside, cv2.DIST_L2, 3)
    depth -= cv2.distanceTransform(1 - inside, cv2.DIST_L2, 3)
    lab = cv2.GaussianBlur(cv2.cvtColor(rgb, cv2.COLOR_RGB2LAB), (3, 3), 0.7)
    roofness = np.clip(depth / BLOB_SOFTNESS_PX, -1, 1) + COLOUR_WEIGHT * _like_the_core(lab, depth)
    turn = cv2.getRotationMatrix2D(
        ((VIEW_PX - 1) / 2,) * 2, _wall_angle(lab[..., 0].copy(), depth), 1
    )
    roofness, lab, inside = (
        cv2.warpAffine(image, turn, window.shape, borderMode=cv2.BORDER_REPLICATE)
        for image in (roofness, lab, inside)
    )
    across, down = (
        np.sqrt(cv2.Sobel(lab, cv2.CV_32F, *order) ** 2 @ np.array([1, 4, 4], np.float32))
        for order in ((1, 0), (0, 1))
    )
    upright = EDGE_WEIGHT * (across - down) / (across + down + WEAK_EDGE)
    _, top, _, height = cv2.boundingRect(inside)
    bottom = top + height
    for _ in range(3):
        left, right = _best_span(roofness[top:bottom].sum(0), upright[top:bottom].sum(0))
        top, bottom = _best_span(roofness[:, left:right].sum(1), -upright[:, left:right].sum(1))
    corners = np.array([[left, top, 1], [right, top, 1], [right, bottom, 1], [left, bottom, 1]])
    sides = upright[top:bottom, [left, right]].mean(), -upright[[top, bottom], left:right].mean()
    return corners @ cv2.invertAffineTransform(turn).T + 0.5 + window[:2], float(
        min(sides)
    ) / EDGE_WEIGHT


def _like_the_core(lab: Array, depth: Array) -> Array:
    """Score each pixel's colour: -1 for those around the blob, up to 1 for those at its core."""
    bins = cv2.transform(cv2.LUT(lab, _BIN_OF), _BIN_STRIDES).astype(np.intp)
    parts = (depth > 0.35 * depth.max(), (depth < -3) & (depth > -SURROUNDINGS_PX))
    core, around = (
        np.bincount(bins[part], minlength=COLOUR_BINS**3).take(bins).astype(np.float32)
        / max(1, int(part.sum()))
        for part in parts
    )
    return np.asarray((core - around) / (core + around + 0.003))


def _wall_angle(lightness: Array, depth: Array) -> float:
    """Find the walls' direction. Angles are multiplied by four, so that all four walls agree."""
    near = depth > -BLOB_SOFTNESS_PX
    slopes = cv2.merge([cv2.Scharr(lightness, cv2.CV_32F, *order) for order in ((1, 0), (0, 1))])
    gradient = slopes.view(np.complex64)[..., 0][near]
    doubled, strength = gradient * gradient, np.abs(gradient) + 1e-6
    return float(np.angle((doubled / strength**3) @ doubled, deg=True) / 4)


def _best_span(gain: Array, edge: Array) -> tuple[int, int]:
    """Find the two ends that hold the most gain between them, and lie on the most edge."""
    total = np.cumsum(gain)
    return divmod(int(((total + edge) + (edge - total)[:, None] + _TOO_SHORT).argmax()), VIEW_PX)
