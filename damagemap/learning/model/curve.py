"""The curve from scores to probabilities."""

from dataclasses import dataclass, replace

import numpy as np
import scipy
from scipy.special import expit, logit

from tiles.grid import Array

LARGEST_SHIFT = 25.0
UNKNOWN_SPREAD = (-LARGEST_SHIFT, LARGEST_SHIFT)
MOST_FLAGGED = 1.5  # times the number that is expected to be damaged


def log_odds(p: Array | float) -> Array:
    """Return the logit, which stays finite at 0 and 1."""
    return np.asarray(logit(np.clip(p, 1e-9, 1 - 1e-9)))


@dataclass(frozen=True)
class Calibration:
    slope: float
    midpoint: float
    threshold: float  # a probability
    ceiling: float = 1  # where damage is subtle, even the top of the ranking is not all damaged
    spread: tuple[float, float] = (-2, 2)  # shifts of the log-odds that give the count's range
    trust: float = 1  # from 0, where the curve only ranks, to 1, where left-out marks bear it out

    def trusted(self, skill: float, reach: float = 1) -> "Calibration":
        """Return the curve with its trust. Without skill, it says nothing about the count."""
        spread = self.spread if skill >= 0.5 else UNKNOWN_SPREAD
        return replace(self, trust=round(skill * reach, 4), spread=spread)

    def probability(self, scores: Array) -> Array:
        odds = self.slope * (scores.astype(np.float64) - self.midpoint)
        return np.asarray(self.ceiling * expit(odds))


def shifted(probability: Array, shift: float | Array) -> Array:
    """Add `shift` to the log-odds of the probabilities."""
    return np.asarray(expit(log_odds(probability) + shift))


def shift_to_sum(probability: Array, total: float, weights: Array | float = 1) -> float:
    """Return the shift of the log-odds at which the probabilities add up to `total`."""
    odds = log_odds(probability)

    def excess(shift: float) -> float:
        return float((weights * expit(odds + shift)).sum() - total)

    if excess(-LARGEST_SHIFT) >= 0:
        return -LARGEST_SHIFT
    if excess(LARGEST_SHIFT) <= 0:
        return LARGEST_SHIFT
    return float(scipy.optimize.brentq(excess, -LARGEST_SHIFT, LARGEST_SHIFT, xtol=1e-7))


def threshold_for(probability: Array, count: int) -> float:
    """Return the threshold that flags this many of the buildings."""
    falling = np.r_[1 + 1e-9, np.sort(probability)[::-1], 0]
    count = int(np.clip(count, 0, len(probability)))
    return float(falling[count : count + 2].mean())


def best_threshold(probability: Array) -> float:
    """Return the threshold with the best expected F1."""
    hits = np.r_[0, np.cumsum(np.sort(probability)[::-1])]
    expected_f1 = 2 * hits / (np.arange(len(hits)) + hits[-1] + 1e-9)
    count = min(int(expected_f1.argmax()), round(MOST_FLAGGED * hits[-1]))
    return round(float(np.clip(threshold_for(probability, count), 0.001, 0.999)), 5)
