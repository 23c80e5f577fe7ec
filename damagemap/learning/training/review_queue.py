"""Which buildings are most worth a person's look."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from damagemap.learning.model.curve import log_odds
from damagemap.learning.training.posterior import Posterior
from tiles.grid import Array

CANDIDATES = 500


class Questions(NamedTuple):
    rows: Array
    gain: float  # how much their answers are expected to lower the log loss of the whole map


def best_questions(posterior: Posterior, waiting: Array, count: int) -> Questions:
    """Choose the waiting buildings whose answers would teach most about all the others.

    Each next one takes the most variance from the log-odds of the buildings in doubt (Cohn's
    criterion). So a large district that nobody has looked at comes early.
    """
    rows = np.flatnonzero(waiting & ~np.isnan(posterior.probability))
    if not len(rows):
        return Questions(rows, 0)
    rows = rows[np.argsort(posterior.probability[rows], kind="stable")]
    odds = log_odds(posterior.probability[rows])
    # A systematic sample stands for all. Halved log-odds let in what the model may be wrong about.
    chances = _slope(odds / 2) / _slope(odds / 2).sum()
    size = max(CANDIDATES, 2 * count)
    drawn = np.searchsorted(np.cumsum(chances), (np.arange(size) + 0.5) / size)
    sample, repeats = np.unique(drawn, return_counts=True)
    covariance = posterior.covariance(rows[sample])
    moderated = odds[sample] / np.sqrt(1 + np.pi / 8 * covariance.diagonal())
    at_stake = _slope(moderated) * repeats / (size * chances[sample])
    # Where one answer is almost certain, the other is more likely a slip, and tells little.
    slip = posterior.basis.tuned.slip_rate
    yes = slip + (1 - 2 * slip) * expit(odds[sample])
    information = ((1 - 2 * slip) * _slope(odds[sample])) ** 2 / (yes * (1 - yes))

    chosen: list[int] = []
    total_gain = 0.0
    for _ in range(min(count, len(sample))):
        shrinkage = information / (1 + information * covariance.diagonal())
        gains = shrinkage * (at_stake @ covariance**2) / 2
        gains[chosen] = -1
        chosen.append(best := int(gains.argmax()))
        total_gain += gains[best]
        covariance -= shrinkage[best] * np.outer(covariance[best], covariance[best])
    others = np.delete(rows, sample)[::-1]
    return Questions(np.r_[rows[sample[chosen]], others][:count], total_gain)


def change_order(change: Array, waiting: Array, count: int) -> Array:
    """Return the most changed buildings, which give a first model damage to learn from."""
    rows = np.flatnonzero(waiting & ~np.isnan(change))
    return np.asarray(rows[np.argsort(-change[rows], kind="stable")][:count])


def _slope(odds: Array) -> Array:
    """Return p(1 - p): how much one answer tells about these log-odds."""
    return np.asarray(expit(odds) * expit(-odds))
