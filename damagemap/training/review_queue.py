"""Which buildings are most worth a person's look."""

import numpy as np
import pandas as pd
from scipy.special import expit

from damagemap.model.curve import log_odds
from tiles.grid import Array

GOLDEN = (5**0.5 - 1) / 2


def review_order(probability: Array, threshold: float, waiting: Array, count: int) -> Array:
    """The next `count` of the waiting rows.

    Answers at the threshold move it most, but the count needs the curve on both sides of it. So
    rows are drawn with a chance that falls away from the threshold, and any first few are evenly
    spread over that range.
    """
    rows = np.flatnonzero(~np.isnan(probability))
    if not len(rows):
        return rows
    rows = rows[np.argsort(-probability[rows], kind="stable")]
    # Measured against the ceiling, so that the flat top of the curve is not taken for doubt.
    top = max(float(probability[rows[0]]), threshold) * 1.02
    leaning = expit(log_odds(probability[rows] / top) - log_odds(threshold / top))
    doubt = np.cumsum(leaning * (1 - leaning))
    steps = (0.05 + GOLDEN * np.arange(4 * (count + min((~waiting[rows]).sum(), 1000)))) % 1
    drawn = rows[np.searchsorted(doubt, steps * doubt[-1])]
    nearest = rows[np.argsort(np.abs(leaning - 0.5), kind="stable")]
    order = pd.unique(np.r_[drawn, nearest])
    return np.asarray(order[waiting[order]][:count])


def change_order(change: Array, waiting: Array, count: int) -> Array:
    """Before there is a model: the most changed first, as those give it damage to learn from."""
    rows = np.flatnonzero(waiting & ~np.isnan(change))
    return np.asarray(rows[np.argsort(-change[rows], kind="stable")][:count])
