"""Which buildings are most worth a person's look."""

import numpy as np

from tiles.grid import Array


def review_order(probability: Array, threshold: float, waiting: Array) -> Array:
    """The waiting rows, nearest to the threshold first: there an answer changes the most."""
    rows = np.flatnonzero(waiting & ~np.isnan(probability))
    return rows[np.argsort(np.abs(probability[rows] - threshold), kind="stable")]
