"""Counts, precision and recall from the answers to a stratified sample.

Each stratum's damaged share gets a beta posterior from a weak prior, and its unsampled buildings
are simulated. Unlike the normal approximation, that keeps its coverage when a stratum's answers
are all alike. An interval spans two extremes: all doubt goes to "intact", or all to "damaged".
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from damagemap.core.status import Grade
from damagemap.results.audit.sampling import Design
from damagemap.results.figures import Figure
from tiles.grid import Array

DRAWS = 2000
PRIOR_LEAN = 0.2  # of one answer, toward each end of an interval; Clopper and Pearson add a whole
TOWARD_DAMAGE = np.array([0, 1])[:, None, None]  # simulations are (extremes, draws, strata)


class Answers(NamedTuple):
    """One entry for each answered building of the sample."""

    strata: Array
    values: Array  # 1 for damaged, 0 for intact, and NaN for "can't tell"
    grades: Array
    chances: Array  # the model's, from a fit that did not see this answer
    doubts: Array  # the chance that the answer is a slip


class AuditEstimate:
    """The damaged buildings of each stratum, at best guess and simulated."""

    def __init__(self, design: Design, answers: Answers, outside: Mapping[str, int]) -> None:
        """`outside` counts the verdicts outside the sample's frame, by grade or else by status."""
        self._answers, self._outside, self._sizes = answers, outside, np.array(design.sizes)
        self._rng = np.random.default_rng(0)
        is_damaged, is_intact = answers.values == 1, answers.values == 0
        damaged, intact = self._tally(is_damaged), self._tally(is_intact)
        self._asked = self._tally(np.ones(len(is_damaged)))
        judged, expected = damaged + intact, np.array(design.expected)
        self._best = self._sizes * np.where(judged > 0, damaged / judged.clip(1), expected)

        # A model that is far off overall would pull every stratum its way, so it is rescaled first.
        for_damage = expected * (damaged.sum() + 1) / (judged @ expected + 1)
        against = (1 - expected) * (intact.sum() + 1) / (judged @ (1 - expected) + 1)
        prior = for_damage / (for_damage + against) + PRIOR_LEAN * TOWARD_DAMAGE
        fewest = self._tally(is_damaged * (1 - answers.doubts))
        most = self._asked - self._tally(is_intact * (1 - answers.doubts))
        found = np.where(TOWARD_DAMAGE, most, fewest)
        shares = self._beta(found + prior, self._asked - found + 1 + PRIOR_LEAN - prior)
        self._totals = found + self._rng.binomial(self._sizes - self._asked.astype(int), shares)

    def damaged(self) -> Figure:
        """Estimate all damaged buildings."""
        keys = ("damaged_ungraded", "damaged", "destroyed")
        outside = sum(self._outside.get(key, 0) for key in keys)
        return _figure(self._best.sum() + outside, self._totals.sum(-1) + outside)

    def precision_and_recall(self, flagged: Array) -> tuple[Figure | None, Figure | None]:
        """Estimate how well the model's flags match the answers; None where nothing is flagged."""
        values = self._answers.values
        usual = (self._tally(flagged) + 0.01) / (self._asked + 0.02)
        best, simulated = [], []
        for value, whole, totals in (
            (1, self._best, self._totals),
            (0, self._sizes - self._best, self._sizes - self._totals),
        ):
            yes, no = (
                self._tally((values == value) & flagged),
                self._tally((values == value) & ~flagged),
            )
            best.append(whole @ np.where(yes + no > 0, yes / (yes + no).clip(1), usual))
            simulated.append((totals * self._beta(yes + usual, no + 1 - usual)).sum(-1) + 1e-9)
        (hits, false_alarms), (drawn_hits, drawn_false_alarms) = best, simulated
        precision = recall = None
        if flagged.any():
            drawn = drawn_hits / (drawn_hits + drawn_false_alarms)
            precision = _figure(hits / (hits + false_alarms + 1e-9), drawn)
        if self._best.sum():
            recall = _figure(hits / self._best.sum(), drawn_hits / (self._totals.sum(-1) + 1e-9))
        return precision, recall

    def grades(self) -> dict[str, Figure]:
        """Split the damaged, and the intact, into their two grades, where the answers do."""
        best, totals, sizes = self._best, self._totals, self._sizes
        damaged = self._split(Grade.DESTROYED, "damaged_ungraded", best, totals)
        intact = self._split(
            Grade.POSSIBLY_DAMAGED, "intact_ungraded", sizes - best, sizes - totals
        )
        return damaged | intact

    def _split(self, worse: Grade, ungraded: str, best: Array, totals: Array) -> dict[str, Figure]:
        """Split a count into the grade `worse` and the one below it."""
        milder = Grade(worse - 1)
        n_worse, n_milder = (self._tally(self._answers.grades == g) for g in (worse, milder))
        if not n_worse.any():
            return {}
        # Marks without a grade are one more stratum, of which nothing was asked.
        n_worse, n_milder = np.r_[n_worse, 0], np.r_[n_milder, 0]
        best = np.r_[best, self._outside.get(ungraded, 0)]
        totals = np.pad(totals, ((0, 0), (0, 0), (0, 1)), constant_values=best[-1])
        usual = (n_worse.sum() + 0.5) / (n_worse.sum() + n_milder.sum() + 1)
        lean = self._beta(n_worse.sum(keepdims=True) + 0.5, n_milder.sum(keepdims=True) + 0.5)
        best_share = (n_worse + usual) / (n_worse + n_milder + 1)
        share = self._beta(n_worse + lean, n_milder + 1 - lean)
        figures = {}
        for grade, middle, drawn in (
            (worse, best_share, share),
            (milder, 1 - best_share, 1 - share),
        ):
            known = self._outside.get(str(grade.key), 0)
            figure = _figure(best @ middle + known, (totals * drawn).sum(-1) + known)
            figures[str(grade.key)] = Figure(**{key: round(value) for key, value in figure})
        return figures

    def _tally(self, weights: Array) -> Array:
        return np.bincount(self._answers.strata, weights, len(self._sizes))

    def _beta(self, a: Array, b: Array) -> Array:
        return self._rng.beta(a + 1e-6, b + 1e-6, (2, DRAWS, a.shape[-1]))


def _figure(best: float, simulated: Array) -> Figure:
    """Return the best guess with a 95% interval that spans both extremes."""
    low, high = np.percentile(simulated, (2.5, 97.5), axis=1)
    return Figure(estimate=float(best), low=min(best, low.min()), high=max(best, high.max()))
