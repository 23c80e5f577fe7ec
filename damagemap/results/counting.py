"""How many buildings have a grade, with a range: for the event, or for any groups of buildings.

With enough answers that were drawn by chance, the count is the post-stratified difference estimator
of survey sampling (Särndal et al., 1992). The model's chances are summed, and the drawn answers
measure how far that sum is off. So the count does not rest on the model being right.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from damagemap.learning.model.curve import log_odds, shifted
from damagemap.learning.posterior import Posterior, slope
from damagemap.results.figures import Estimate, People
from tiles.grid import Array

Z = 1.96
FEWEST_DRAWN = 50  # for a count that can be quoted
DRAWN_IN_STRATUM = 25
LEAST_DOUBT = 0.03  # of the count: even where damage is plain, people differ on a few in a hundred
SOFTENING = 0.8  # of the log-odds: a model is seldom as sure as it says


class Drawn(NamedTuple):
    """The answers that were drawn by chance."""

    found: Array  # 1 or 0; between them while a second look is due
    foreseen: Array  # the model's chance, without this answer
    chance: Array  # of being asked, with one question


class Ranged(NamedTuple):
    """Counts with their ranges, one for each group."""

    middle: Array
    low: Array
    high: Array


def expected_error(chances: Array) -> Array:
    """Return how far an answer may be expected to lie from each chance."""
    return np.asarray(np.sqrt(slope(SOFTENING * log_odds(chances))))


def strata_of(chances: Array, drawn: Drawn) -> tuple[Array, Array]:
    """Group the unknown and the drawn buildings by their chances. Each group has some drawn."""
    count = max(len(drawn.found) // DRAWN_IN_STRATUM, 1)
    edges = np.unique(np.quantile(drawn.foreseen, np.arange(1, count) / count, method="lower"))
    edges = edges[edges < drawn.foreseen.max()]
    return np.searchsorted(edges, chances), np.searchsorted(edges, drawn.foreseen)


def sampled_total(chances: Array, drawn: Drawn) -> tuple[float, float]:
    """Estimate the total over the unknown buildings. Returns it, and its standard error."""
    of_unknown, of_drawn = strata_of(chances, drawn)
    weights = 1 / drawn.chance

    def by_stratum(values: Array) -> Array:
        return np.bincount(of_unknown, values, of_drawn.max() + 1)

    weights *= (by_stratum(np.ones(len(chances))) / np.bincount(of_drawn, weights))[of_drawn]
    errors = drawn.found - drawn.foreseen
    observed = weights**2 @ (errors**2 + drawn.found * (1 - drawn.found))
    # The observed errors alone would give no range where the sample held no surprise.
    foreseen = weights**2 @ (drawn.foreseen * (1 - drawn.foreseen))
    total = np.clip(chances.sum() + weights @ errors, 0.25, len(chances) - 0.25)
    return float(total), float(np.sqrt(max(observed, (observed + foreseen) / 2)))


@dataclass(frozen=True)
class Tally:
    """One kind of building, such as the destroyed ones, and how sure their count is."""

    known: Array  # where people have said that it is of this kind
    rows: Array  # those whose kind nobody knows
    chances: Array  # of those rows
    spread: tuple[float, float]  # the shifts of all their log-odds that give the event's range
    posteriors: Sequence[Posterior]  # whose doubt about a place adds to that
    is_sampled: bool = False

    def in_groups(self, group_of: Array, n_groups: int, weights: Array | None = None) -> Ranged:
        """Count the buildings of each group, or their `weights`, such as their residents.

        A range has three parts: the doubt about the event, that about this group alone, and chance.
        """
        groups, chances = group_of[self.rows], self.chances
        sizes = np.ones(len(self.rows)) if weights is None else weights[self.rows]
        known = np.bincount(group_of, self.known * (1 if weights is None else weights), n_groups)

        def total(values: Array) -> Array:
            return np.bincount(groups, sizes * values, n_groups)

        count, own = total(chances), Z * self._own_deviations(groups, n_groups)
        of_people = 0 if self.is_sampled else LEAST_DOUBT * count
        noise = Z * np.sqrt(total(sizes * chances * (1 - chances)) + of_people**2)
        below, above = (
            np.hypot(total(shifted(chances, sign * np.hypot(shift, own)[groups])) - count, noise)
            for sign, shift in zip((-1, 1), self.spread, strict=True)
        )
        low, high = (count - below).clip(0), np.minimum(count + above, total(np.ones(len(groups))))
        return Ranged(known + count, known + np.floor(low), known + np.ceil(high))

    def in_all(self, weights: Array | None = None) -> tuple[int, int, int]:
        """Return the event's count, and the two ends of its range."""
        count, low, high = self.in_groups(np.zeros(len(self.known), int), 1, weights)
        return round(count[0]), round(low[0]), round(high[0])

    def shared_out(
        self,
        whole: Estimate | People,
        group_of: Array,
        n_groups: int,
        weights: Array | None = None,
        most: Array | None = None,
    ) -> Ranged:
        """Count the groups in whole numbers that add up to the event's, and span its range."""
        count, low, high = self.in_groups(group_of, n_groups, weights)
        sizes = np.ones(len(group_of)) if weights is None else weights
        least = np.floor(np.bincount(group_of, self.known * sizes, n_groups))
        is_possible = self.known.copy()
        is_possible[self.rows] = True
        room = np.ceil(np.bincount(group_of, is_possible * sizes, n_groups))
        count = whole_numbers(count, whole.count, least, room if most is None else most)
        low = np.minimum(low.round(), count)
        high = np.maximum(
            high.round().clip(max=np.inf if whole.high is None else whole.high), count
        )
        low = whole_numbers(low, min(low.sum(), whole.low), least, low)
        return Ranged(count, low, whole_numbers(high, max(high.sum(), whole.high or 0), high, room))

    def _own_deviations(self, groups: Array, n_groups: int) -> Array:
        """Return how unsure each group's log-odds are, beyond those of the event."""
        if n_groups == 1:
            return np.zeros(1)
        of_groups = shift_variances(self.posteriors, self.rows, self.chances, groups, n_groups)
        of_all = shift_variances(self.posteriors, self.rows, self.chances, 0 * groups, 1)
        return np.asarray(np.sqrt((of_groups - of_all).clip(0)))


def shift_variances(
    posteriors: Sequence[Posterior], rows: Array, chances: Array, groups: Array, n_groups: int
) -> Array:
    """Return how unsure the model is of each group's count, as a shift of its log-odds."""
    slopes = chances * (1 - chances) + 1e-12
    shares = slopes / np.bincount(groups, slopes, n_groups)[groups]
    weights = sparse.csr_array((shares, (groups, rows)), (n_groups, len(posteriors[0].prior)))
    return np.asarray(sum(each.mean_variances(weights) for each in posteriors))


def whole_numbers(expected: Array, total: int, least: Array, most: Array) -> Array:
    """Round the parts of a total so that they keep their sum, and each stays within its limits."""
    counts: Array = np.floor(expected).clip(least, most).astype(int)
    while step := np.sign(left := int(total - counts.sum())):
        free = np.flatnonzero(counts < most if step > 0 else counts > least)
        if not len(free):
            break
        farthest = np.argsort(step * (counts - expected)[free], kind="stable")[: abs(left)]
        counts[free[farthest]] += step
    return counts
