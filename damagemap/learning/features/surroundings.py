"""Means over a building's neighbours."""

import numpy as np
import scipy
from scipy.sparse import csr_matrix

from damagemap.core.parameters import STREET, Surroundings
from tiles.grid import Array
from tiles.threads import in_threads

ROWS_AT_ONCE = 4096


def mean_around(
    xy_m: Array, values: Array, neighbour_rows: Array, rows: Array, parameters: Surroundings
) -> Array:
    """Return (rows, columns): the weighted mean of `values` over each row's neighbours.

    The building itself is left out. Values are to be centred: few or far neighbours give about 0.
    """
    means = np.zeros((len(rows), values.shape[1]), np.float32)
    count = min(parameters.neighbours + 1, len(neighbour_rows))
    if count < 2:
        return means
    tree = scipy.spatial.KDTree(xy_m[neighbour_rows])

    def fill(start: int) -> None:
        some = rows[start : start + ROWS_AT_ONCE]
        distance_m, found = tree.query(xy_m[some], count)
        is_other = neighbour_rows[found] != some[:, None]
        near = np.exp(-0.5 * (distance_m / parameters.near_m) ** 2) * is_other
        wide = np.exp(-0.5 * (distance_m / parameters.wide_m) ** 2) * is_other
        near[:, STREET.neighbours + 1 :] = 0
        near = near / (near.sum(1, keepdims=True) + 1)
        wide = wide / (wide.sum(1, keepdims=True) + 1)
        weights = parameters.near_share * near + (1 - parameters.near_share) * wide
        needed, columns = np.unique(neighbour_rows[found], return_inverse=True)
        matrix = csr_matrix((weights.ravel(), columns.ravel(), np.arange(len(some) + 1) * count))
        means[start : start + len(some)] = matrix @ values[needed].astype(np.float32)

    in_threads(fill, range(0, len(rows), ROWS_AT_ONCE))
    return means
