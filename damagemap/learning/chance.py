"""The one rule for "beyond chance"."""

from scipy.special import ndtri

from tiles.grid import Array

SIGNIFICANCE = 0.02  # how often chance alone may pass a test
LEAST_Z = float(ndtri(1 - SIGNIFICANCE))  # the same, in standard errors


def is_beyond_chance(gains: Array) -> bool:
    """Whether the mean of these independent gains is above 0 by more than their noise explains."""
    return bool(len(gains) > 1 and gains.mean() > LEAST_Z * gains.std(ddof=1) / len(gains) ** 0.5)
