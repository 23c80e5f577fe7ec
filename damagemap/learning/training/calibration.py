"""The model of the marks: from scores to probabilities and a range for the count, without truth.

The chance of damage at a standardised score z is `ceiling * sigmoid(slope * (z - midpoint))`.
Damage marks are a random sample of the damaged buildings (Elkan and Noto's "selected completely
at random"), so their left-out scores follow that curve times the scores of all buildings. Slope,
ceiling and midpoint are weighed on a grid. docs/method.md has the formulas.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logsumexp

from damagemap.core.parameters import CalibrationParameters
from damagemap.learning.model.curve import Calibration, best_threshold, log_odds, shift_to_sum
from tiles.grid import Array

QUANTILES, MIDPOINTS = 120, 100
SLOPES = np.tile(np.geomspace(0.7, 16, 12), 2)[:, None]  # each with a high and a low ceiling
IS_LOW = np.arange(len(SLOPES))[:, None] >= len(SLOPES) / 2
WRONG_MARKS = 0.05
GIVEN_SHARE_SPREAD, ESTIMATED_SHARE_SPREAD = 0.05, 0.7  # in log-odds
VALLEY_SPREAD = 0.15


@dataclass(frozen=True)
class LeftOut:
    """The scores of the labelled buildings, each from a member that never saw it."""

    scores: Array
    damaged: Array
    reviewed: Array  # chosen by damagemap, and not by a person
    weights: Array


@dataclass(frozen=True)
class Beliefs:
    """What is known before the marks' scores are seen. Shares are of all assessed buildings."""

    marked_share: float  # of those that are known to be damaged
    grouped: float  # from 0 to 1: how plainly the buildings' own scores fall into two groups
    given_share: float | None = None
    estimated_share: float | None = None  # from pairs, which can be off by a factor of two


def two_group_split(scores: Array) -> tuple[float, float]:
    """Return Otsu's best split, and the share of the variance that it explains."""
    rising = np.sort(scores)
    z = (rising - rising.mean()) / (rising.std() + 1e-9)
    n_below = np.arange(1, len(rising))
    between = np.cumsum(z)[:-1] ** 2 / (n_below * (len(z) - n_below))
    best = between.argmax()
    return float(rising[best : best + 2].mean()), float(between[best])


def how_grouped(scores: Array, tuned: CalibrationParameters) -> float:
    """Return how plainly the scores fall into two groups, from 0 to 1.

    A small group explains little of the variance, however far it stands from the rest. So the
    split is judged twice: as it is, and as if both groups had the same size. A small group passes
    only the second test, and is half believed.
    """
    split, explained = two_group_split(scores)
    low, high = scores[scores <= split], scores[scores > split]
    if not len(high):
        return 0
    between = ((high.mean() - low.mean()) / 2) ** 2
    within = (low.var() + high.var()) / 2
    explained_if_even = between / (between + within)
    return float(np.interp([explained, explained_if_even], tuned.two_groups, (0, 1)).mean())


class SelectionModel:
    """The posterior over the curve. Its arrays are (slopes, midpoints)."""

    def __init__(
        self, scores: Array, left_out: LeftOut, beliefs: Beliefs, tuned: CalibrationParameters
    ) -> None:
        """`scores` are those of a random sample of all buildings, marked or not."""
        self._scores, self._beliefs, self._tuned = scores, beliefs, tuned
        self._mean, self._spread = float(scores.mean()), float(scores.std()) + 1e-9
        self._z = self._standard(np.quantile(scores, (np.arange(QUANTILES) + 0.5) / QUANTILES))
        self._midpoints = np.linspace(self._z[0] - 1, self._z[-1] + 4, MIDPOINTS)
        is_plain = 1 if beliefs.given_share else beliefs.grouped
        high = np.interp(is_plain, (0, 1), (tuned.ceiling, 1))
        self._ceilings = np.where(IS_LOW, tuned.low_ceiling, high)
        self._shares = self._chance(self._z).mean(-1).clip(1e-7, 1 - 1e-6)
        n_marks = int((left_out.damaged & ~left_out.reviewed).sum())
        # Who finds fewer marks than were asked for may be looking at rare and faint damage.
        rare = (1 - is_plain) * (1 - min(1, (n_marks or np.inf) / tuned.usual_marks) ** 3)
        prior = self._log_slope_prior() + self._log_share_prior(rare)
        prior += np.log(np.where(IS_LOW, rare, 1 - rare) + 1e-30)
        self._log_prior = prior - logsumexp(prior)
        joint = self._log_prior + self._log_likelihood(left_out)
        self.log_evidence = float(logsumexp(joint))
        self._posterior = np.exp(joint - self.log_evidence)

    def log_bayes_factor(self, left_out: LeftOut) -> float:
        """Return how much better the curves explain these scores than chance does, in logs."""
        as_marks = replace(left_out, reviewed=np.zeros_like(left_out.reviewed))
        return float(logsumexp(self._log_prior + self._log_likelihood(as_marks)))

    def share(self, level: float) -> float:
        """Return a quantile of the damaged share of all buildings."""
        order = np.argsort(self._shares.ravel())
        levels = np.cumsum(self._posterior.ravel()[order])
        return float(np.interp(level, levels, self._shares.ravel()[order]))

    def calibration(self, unlabelled: Array | None = None) -> Calibration:
        """Return the curve for any building; or, given their scores, for the unlabelled ones.

        If a share c of the damaged is marked, the odds of the others are 1 - c times as high.
        """
        slope = float(np.exp((self._posterior * np.log(SLOPES)).sum()))
        top = float(self._ceilings[-1 if (self._posterior * IS_LOW).sum() > 0.5 else 0, 0])
        shares = top * expit(slope * (self._z - self._midpoints[:, None])).mean(-1)
        midpoint = float(np.interp(-self.share(0.5), -shares, self._midpoints))
        marked = 0 if unlabelled is None else self._beliefs.marked_share
        c = min(marked / self.share(0.5), 0.99)
        midpoint -= np.log(1 - c * top) / slope
        ceiling = top * (1 - c) / (1 - c * top)
        curve = Calibration(slope / self._spread, self._mean + midpoint * self._spread, 0, ceiling)

        probability = curve.probability(self._scores if unlabelled is None else unlabelled)
        ends = ((self.share(level) - marked) * len(self._scores) for level in (0.025, 0.975))
        low, high = (shift_to_sum(probability, end) for end in ends)
        threshold = best_threshold(probability)
        return replace(curve, threshold=threshold, spread=(min(low, 0), max(high, 0)))

    def _standard(self, scores: Array) -> Array:
        return np.asarray((scores - self._mean) / self._spread)

    def _chance(self, z: Array) -> Array:
        """Return (slopes, midpoints, z): the chance of damage under each curve."""
        rise = expit(SLOPES[..., None] * (z - self._midpoints[:, None]))
        return np.asarray(self._ceilings[..., None] * rise)

    def _log_slope_prior(self) -> Array:
        """Log-normal, and twice as steep where the scores fall into two groups."""
        usual = self._tuned.usual_slope * (1 + self._beliefs.grouped)
        return np.asarray(-0.5 * (np.log(SLOPES / usual) / self._tuned.slope_spread) ** 2)

    def _log_share_prior(self, rare: float) -> Array:
        """Flat in the share. Where the scores fall into two groups, the midpoint is between."""
        beliefs = self._beliefs
        if beliefs.given_share:
            return self._log_normal(beliefs.given_share, GIVEN_SHARE_SPREAD)
        density = np.abs(np.gradient(self._shares, axis=1)) + 1e-300
        density /= (self._shares + beliefs.marked_share) ** rare  # at 1, flat in the logarithm
        valley = np.exp(
            -0.5 * ((self._midpoints - two_group_split(self._z)[0]) / VALLEY_SPREAD) ** 2
        )
        doubt = max(1 - beliefs.grouped, 1e-3)
        prior = (
            doubt * density / density.sum(1, keepdims=True) + (1 - doubt) * valley / valley.sum()
        )
        log_prior: Array = np.log(prior)
        if beliefs.estimated_share:
            log_prior += self._log_normal(beliefs.estimated_share, ESTIMATED_SHARE_SPREAD)
        return log_prior

    def _log_normal(self, share: float, spread: float) -> Array:
        return np.asarray(-0.5 * ((log_odds(self._shares) - log_odds(share)) / spread) ** 2)

    def _log_likelihood(self, left_out: LeftOut) -> Array:
        """A mark's score is drawn given its class; an answer's class is drawn given its score."""
        # Binned, so that the work does not grow with the number of marks.
        z, bins = np.unique(self._standard(left_out.scores).round(1), return_inverse=True)
        shares = self._shares[..., None]
        chance = (1 - WRONG_MARKS) * self._chance(z) + WRONG_MARKS * shares
        total: Array = np.zeros_like(self._shares)
        for is_class, of_score, of_class in (
            (left_out.damaged, chance, self._shares),
            (~left_out.damaged, 1 - chance, 1 - self._shares),
        ):
            weights = left_out.weights * is_class
            total += np.log(of_score) @ np.bincount(bins, weights, len(z))
            total -= np.log(of_class) * weights[~left_out.reviewed].sum()
        return total
