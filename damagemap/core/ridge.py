"""The one ridge solve, for regressions and for discriminant directions."""

import numpy as np

from tiles.grid import Array


def solve_ridge(gram: Array, targets: Array, penalty: float) -> Array:
    """Return w with (gram + penalty * I) w = targets.

    For a regression, `gram` is X'X and `targets` is X'y. For a discriminant direction, they are
    the covariance and the difference of two means.
    """
    identity = np.eye(len(gram), dtype=gram.dtype)
    return np.linalg.solve(gram + penalty * identity, targets)
