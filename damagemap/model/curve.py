"""The curve from scores to probabilities."""

from dataclasses import dataclass

import numpy as np

from tiles.grid import Array


def sigmoid(x: Array) -> Array:
    with np.errstate(invalid="ignore"):  # NaN is a building that was not assessed
        return np.asarray(np.exp(-np.logaddexp(0, -x)))


def log_odds(p: Array | float) -> Array:
    clipped = np.clip(p, 1e-9, 1 - 1e-9)
    return np.asarray(np.log(clipped / (1 - clipped)))


@dataclass(frozen=True)
class Calibration:
    slope: float
    midpoint: float
    threshold: float  # a probability
    ceiling: float = 1  # where damage is subtle, even the top of the ranking is not all damaged
    spread: tuple[float, float] = (-2, 2)  # shifts of the log-odds that give the count's range

    def probability(self, scores: Array) -> Array:
        return self.ceiling * sigmoid(self.slope * (scores.astype(np.float64) - self.midpoint))


def shifted(probability: Array, shift: float | Array) -> Array:
    return sigmoid(log_odds(probability) + shift)


def shift_to_sum(probability: Array, total: float) -> float:
    """The shift of the log-odds at which the probabilities add up to `total`."""
    low, high, odds = -25.0, 25.0, log_odds(probability)
    for _ in range(30):
        middle = (low + high) / 2
        low, high = (middle, high) if sigmoid(odds + middle).sum() < total else (low, middle)
    return (low + high) / 2
