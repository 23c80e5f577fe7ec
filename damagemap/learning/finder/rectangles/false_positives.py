"""Tell chance finds from buildings by their chips, with no labels.

The finder's strength is noisy for one find, but right on average for all that look alike. A ridge
regression from the chips' features to the strength takes that average.
"""

import numpy as np

from damagemap.core.parameters import RectangleParameters
from damagemap.core.ridge import solve_ridge
from damagemap.learning.features.store import FeatureStore
from tiles.grid import Array

FEWEST_FINDS, AT_ONCE = 100, 4000
RIDGE = 0.005


def chance_finds(store: FeatureStore, strength: Array, parameters: RectangleParameters) -> Array:
    """Whether each find is weak, and looks like finds that are weaker than is usual here."""
    is_chance = np.zeros(len(strength), bool)
    seen = np.flatnonzero(store.assessed)
    weak = seen[strength[seen] < parameters.sure_strength]
    if len(seen) < FEWEST_FINDS or not len(weak):
        return is_chance
    sample = np.sort(np.random.default_rng(0).permutation(seen)[:AT_ONCE])
    x = store.features(sample).astype(np.float32)
    y = np.minimum(strength[sample], parameters.sure_strength).astype(np.float32)
    mean, spread = x.mean(0), (x.std(0) + 1e-3) * x.shape[1] ** 0.5
    x = (x - mean) / spread
    axis = solve_ridge(x.T @ x, x.T @ (y - y.mean()), RIDGE * len(x)) / spread
    for start in range(0, len(weak), AT_ONCE):
        rows = weak[start : start + AT_ONCE]
        expected = y.mean() + (store.features(rows) - mean) @ axis
        is_chance[rows] = expected < parameters.least_of_usual * y.mean()
    return is_chance
