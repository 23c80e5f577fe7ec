"""Whether smoke, shadow, snow or blur hides a building.

Each of them takes something from a chip that the rest of the scene has. Burnt ground, flood water
and rubble do not: their edges are as strong and as sharp as any others.
"""

import cv2
import numpy as np
import scipy

from tiles.grid import Array
from tiles.masks import Quality

MEASURES = ("fine edges", "coarse edges", "brightness", "whiteness of the ground")
USUAL_QUANTILE = 0.75  # so that three quarters of a scene may be hidden
LEAST_USUAL_CONTRAST = 12  # grey levels; a scene with less is hidden as a whole
EDGE_M, EDGE_CLARITY = 45, 0.2
# For each sign: the value at which a building is hidden, and that from which it is seen clearly.
# The first three are shares of what is usual in the scene. Snow is in grey levels.
LIMITS = {
    Quality.BLUR: (0.52, 0.66),
    Quality.SHADOW: (0.42, 0.56),
    Quality.SMOKE: (0.3, 0.48),
    Quality.SNOW: (185, 160),
}


def measure_chip(rgb: Array, roof: Array) -> tuple[float, ...]:
    """Return the MEASURES of one chip from after. `roof` is above 0 on the building."""
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
    fine, middle = cv2.GaussianBlur(grey, (5, 5), 0.7), cv2.GaussianBlur(grey, (9, 9), 1.6)
    coarse = cv2.blur(grey, (15, 15))
    red, green, blue = cv2.split(rgb)
    ground = np.minimum(np.minimum(red, green), blue)[roof == 0]
    return (
        _quantile(cv2.absdiff(fine, middle), 0.98),
        _quantile(cv2.absdiff(middle, coarse), 0.98),
        _quantile(grey, 0.9),
        _quantile(ground, 0.5) if ground.size else 0,
    )


def judge_visibility(measures: Array, xy_m: Array) -> tuple[Array, Array]:
    """Return each building's clarity, from 0 (hidden) to 1; and the Quality that lowers it most.

    `measures` has a row of MEASURES for each building of the scene.
    """
    fine, coarse, brightness, whiteness = measures.T.astype(float) + 1e-3

    def against_usual(values: Array, least_usual: float = 0) -> Array:
        return np.asarray(values / max(np.quantile(values, USUAL_QUANTILE), least_usual))

    contrast = against_usual(np.maximum(2 * fine, coarse), LEAST_USUAL_CONTRAST)
    signs = {
        Quality.BLUR: against_usual(fine / coarse),
        Quality.SHADOW: np.sqrt(against_usual(brightness) * contrast),
        Quality.SMOKE: contrast,
        Quality.SNOW: whiteness,
    }
    margins = [
        (signs[kind] - hidden) / (clear - hidden) for kind, (hidden, clear) in LIMITS.items()
    ]
    # Thick smoke is dark and soft too, and snow has no contrast. So the plainest sign names it.
    is_dark_as_dull = against_usual(brightness) < 1.7 * contrast
    is_snow = whiteness > LIMITS[Quality.SNOW][1]
    kinds = [is_snow, is_dark_as_dull & (margins[1] <= margins[0]), margins[0] < margins[2]]
    cause = np.select(kinds, [Quality.SNOW, Quality.SHADOW, Quality.BLUR], Quality.SMOKE)
    clarity = np.min(margins, axis=0).clip(0, 1)
    # At the edge of a veil, a chip's clear part hides that the roof is covered.
    veiled = scipy.spatial.KDTree(xy_m[clarity == 0])
    is_at_edge = veiled.query(xy_m, distance_upper_bound=EDGE_M)[0] < EDGE_M
    return np.where(is_at_edge, np.minimum(clarity, EDGE_CLARITY), clarity), cause


def _quantile(values: Array, share: float) -> float:
    """Return a quantile of the values. For one chip, numpy's own takes five times as long."""
    place = int(share * values.size)
    return float(np.partition(values.ravel(), place)[place])
