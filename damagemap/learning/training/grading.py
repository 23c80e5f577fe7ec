"""Tell destroyed from damaged, where enough marks carry a grade."""

import numpy as np

from damagemap.core.ridge import solve_ridge
from damagemap.core.status import Grade
from damagemap.inputs.buildings import Buildings
from damagemap.learning.chance import LEAST_Z
from damagemap.learning.model.model import Grader
from tiles.grid import Array

FEWEST_OF_EACH = 8
RIDGE = 0.4
SIZE_WEIGHT = 0.7
MOST_CHECKED = 200


def log_sizes(buildings: Buildings) -> Array:
    """Return each building's size as a feature. A small one is destroyed outright more often."""
    return np.asarray(SIZE_WEIGHT * np.log(buildings.area_m2 + 1))


def fit_grader(
    table: Array, sizes: Array, population: Array, rows: Array, grades: Array
) -> Grader | None:
    """Fit a ridge direction between the two grades' means.

    Returns None if either has too few marks, or if left-out marks are graded no better than by
    guessing. `table` holds the embedded features.
    """
    graded = grades[rows] >= Grade.DAMAGED
    x, everyone = (
        np.column_stack([table[some], sizes[some]]) for some in (rows[graded], population)
    )
    destroyed = grades[rows[graded]] == Grade.DESTROYED
    if min(destroyed.sum(), (~destroyed).sum()) < FEWEST_OF_EACH:
        return None
    covariance = np.cov(everyone.T)

    def fitted(shown: Array) -> tuple[Array, float]:
        high = x[shown & destroyed].mean(0)
        low = x[shown & ~destroyed].mean(0)
        axis = solve_ridge(covariance, high - low, RIDGE)
        return axis, -float(axis @ (high + low) / 2)

    checked = np.arange(len(x))[:: -(-len(x) // MOST_CHECKED)]
    lines = [fitted(np.arange(len(x)) != row) for row in checked]
    left_out = np.array(
        [x[row] @ axis + bias for row, (axis, bias) in zip(checked, lines, strict=True)]
    )
    truth = destroyed[checked]
    is_right = (left_out > 0) == truth
    recalls = [is_right[grade].sum() / max(grade.sum(), 1) for grade in (truth, ~truth)]
    error_of_guessing = np.sqrt(sum(1 / max(grade.sum(), 1) for grade in (truth, ~truth))) / 4
    if np.mean(recalls) < 0.5 + LEAST_Z * error_of_guessing:
        return None
    # For two bell curves of equal width, this scales the score to log-odds.
    margin = float(np.mean(np.where(truth, left_out, -left_out)))
    variance = max(left_out.var() - margin**2, 0.05 * left_out.var(), 1e-12)
    gain = 2 * max(margin, 0.05 * left_out.std()) / variance
    axis, bias = fitted(np.ones(len(x), bool))
    accuracy = round(float(np.mean(recalls)), 3)
    return Grader((gain * axis).astype(np.float32), float(gain * bias), accuracy)
