"""The curve from scores to probabilities."""

from dataclasses import dataclass

import numpy as np

from tiles.grid import Array


def sigmoid(x: Array) -> Array:
    return np.asarray(np.exp(-np.logaddexp(0, -x)))


def log_odds(p: Array | float) -> Array:
    clipped = np.clip(p, 1e-9, 1 - 1e-9)
    return np.asarray(np.log(clipped / (1 - clipped)))


@dataclass(frozen=True)
class Calibration:
    slope: float
    midpoint: float
    threshold: float  # a probability

    def probability(self, scores: Array) -> Array:
        return sigmoid(self.slope * (scores.astype(np.float64) - self.midpoint))
