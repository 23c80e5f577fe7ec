"""From scores to probabilities, a threshold and a range for the count, without truth.

Left-out marks show how damaged buildings score, answers show the chance at a score, and the other
buildings show the mixture. A curve `ceiling * sigmoid(slope * (score - midpoint))` is weighed
against all three, over a grid. No damaged share is assumed. Where the scores fall into two groups,
the boundary is believed to lie between them.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from damagemap.core.parameters import CalibrationParameters
from damagemap.learners.interface import FOLDS
from damagemap.model.curve import Calibration, log_odds, shift_to_sum
from tiles.grid import Array

QUANTILES = 120
SLOPES = np.geomspace(0.7, 16, 12)[:, None]
MIDPOINTS = 70
WRONG_MARK_SHARES = (0.02, 0.1)
WRONG_ANSWERS = 0.03
GIVEN_SHARE_SPREAD, ESTIMATED_SHARE_SPREAD = 0.05, 0.7  # in log-odds
VALLEY_OFFSET, VALLEY_SPREAD = 0.12, 0.12
VALLEY_CEILING_PRIOR = (0.8, 0.2, 0, 0, 0)
ENOUGH_ANSWERS = 10
MOST_FLAGGED = 1.5  # times the number that is expected to be damaged


@dataclass(frozen=True)
class LeftOut:
    """The left-out scores of labelled buildings."""

    scores: Array
    damaged: Array
    reviewed: Array
    weights: Array


@dataclass(frozen=True)
class Beliefs:
    """What is known before the marks' scores are seen."""

    marked_share: float  # the buildings known to be damaged, over the unlabelled ones
    grouped: float  # from 0 to 1: how plainly the buildings' own scores fall into two groups
    given_share: float | None = None  # of the unlabelled ones
    estimated_share: float | None = None  # from pairs, which can be off by a factor of two


def two_group_split(scores: Array) -> tuple[float, float]:
    """Otsu's best split, and the share of the variance that it explains."""
    rising = np.sort(scores)
    z = (rising - rising.mean()) / (rising.std() + 1e-9)
    below = np.arange(1, len(rising))
    between = np.cumsum(z)[:-1] ** 2 / (below * (len(z) - below))
    best = between.argmax()
    return float(rising[best : best + 2].mean()), float(between[best])


class CurvePosterior:
    """Arrays are (ceilings, slopes, midpoints), over standardised scores."""

    def __init__(
        self,
        unlabelled: Array,
        left_out: LeftOut,
        beliefs: Beliefs,
        parameters: CalibrationParameters,
    ) -> None:
        self._scores, self._beliefs, self._parameters = unlabelled, beliefs, parameters
        self._mean = float(unlabelled.mean())
        self._spread = float(unlabelled.std()) + 1e-9
        self._z = self._standard(np.quantile(unlabelled, (np.arange(QUANTILES) + 0.5) / QUANTILES))
        self._midpoints = np.linspace(self._z[0] - 1, self._z[-1] + 4, MIDPOINTS)
        self._ceilings = np.array(parameters.ceilings)[:, None, None]
        self._rising_share = self._rise(self._z).mean(-1).clip(1e-7, 1 - 1e-6)
        self._shares = self._ceilings * self._rising_share
        answered = left_out.reviewed.sum() >= ENOUGH_ANSWERS
        belief = self._log_prior(
            int((left_out.damaged & ~left_out.reviewed).sum()), answered=answered
        ) + self._log_likelihood(left_out)
        self.log_evidence = float(np.logaddexp.reduce(belief.ravel()))
        self._posterior = np.exp(belief - self.log_evidence)

    def share(self, level: float) -> float:
        """A quantile of the damaged share among the unlabelled buildings."""
        order = np.argsort(self._shares.ravel())
        return float(
            np.interp(level, np.cumsum(self._posterior.ravel()[order]), self._shares.ravel()[order])
        )

    def calibration(self) -> Calibration:
        slope = float(np.exp((self._posterior * np.log(SLOPES)).sum()))
        share = self.share(0.5)
        ceiling = max(float((self._posterior * self._ceilings).sum()), min(1, 1.2 * share))
        shares = ceiling * expit(slope * (self._z - self._midpoints[:, None])).mean(-1)
        midpoint = float(np.interp(-share, -shares, self._midpoints))
        curve = Calibration(
            slope / self._spread, self._mean + midpoint * self._spread, 0.5, ceiling
        )
        probability = curve.probability(self._scores)
        low = shift_to_sum(probability, self.share(0.025) * len(probability))
        high = shift_to_sum(probability, self.share(0.975) * len(probability))
        return replace(
            curve, threshold=best_threshold(probability), spread=(min(low, 0), max(high, 0))
        )

    def _standard(self, scores: Array) -> Array:
        return np.asarray((scores - self._mean) / self._spread, np.float32)

    def _rise(self, z: Array) -> Array:
        return np.asarray(
            0.5 + 0.5 * np.tanh(SLOPES[..., None] * (z - self._midpoints[:, None]) / 2)
        )

    def _log_prior(self, marks: int, *, answered: bool) -> Array:
        tuned, beliefs = self._parameters, self._beliefs
        slope = np.exp(
            -0.5
            * (np.log(SLOPES / (tuned.usual_slope + 2.5 * beliefs.grouped)) / tuned.slope_spread)
            ** 2
        )
        if beliefs.given_share:
            off = (log_odds(self._shares) - log_odds(beliefs.given_share)) / GIVEN_SHARE_SPREAD
            return np.asarray(np.log(slope) - 0.5 * off**2 - 50 * (self._ceilings < 1))
        # Marks cannot rule out a small count, and a prior that is flat in its logarithm would lose
        # much damage to that doubt. Answers can, so with them every order of magnitude is as
        # likely.
        exponent = 0 if answered else tuned.share_exponent
        if marks >= FOLDS:  # the fewest that a person can start from
            exponent -= 1 - min(1, marks / tuned.usual_marks) ** 3
        count = np.abs(np.gradient(self._shares, axis=2)) * (
            self._shares + beliefs.marked_share + 1e-4
        ) ** (exponent - 1)
        prior = (
            count
            / (count.sum(2, keepdims=True) + 1e-300)
            * np.array(tuned.ceiling_prior)[:, None, None]
        )
        prior *= self._ceilings ** (exponent - tuned.share_exponent)
        prior /= prior.sum((0, 2), keepdims=True)
        valley = np.exp(
            -0.5
            * ((self._midpoints - two_group_split(self._z)[0] - VALLEY_OFFSET) / VALLEY_SPREAD) ** 2
        )
        doubt = 1e-3**beliefs.grouped
        prior = (
            doubt * prior
            + (1 - doubt) * valley / valley.sum() * np.array(VALLEY_CEILING_PRIOR)[:, None, None]
        )
        if beliefs.estimated_share:
            off = log_odds(self._shares) - log_odds(beliefs.estimated_share)
            prior *= np.exp(-0.5 * (off / ESTIMATED_SHARE_SPREAD) ** 2)
        return np.asarray(np.log(prior * slope / slope.sum() + 1e-300))

    def _log_likelihood(self, left_out: LeftOut) -> Array:
        # Binned, so that the work does not grow with the number of marks.
        z, bins = np.unique(
            self._standard(left_out.scores).round(1 + (len(left_out.scores) < 150)),
            return_inverse=True,
        )
        damaged, reviewed = left_out.damaged, left_out.reviewed

        def tally(chosen: Array) -> Array:
            return np.bincount(bins[chosen], left_out.weights[chosen], len(z))

        rise = self._rise(z)
        rising_share = self._rising_share[..., None]
        of_damaged, of_intact = rise / rising_share, (1 - rise) / (1 - rising_share)
        marked = [
            np.log((1 - w) * of_damaged + w * of_intact) @ tally(damaged & ~reviewed)
            for w in WRONG_MARK_SHARES
        ]
        chance = (1 - WRONG_ANSWERS) * self._ceilings[
            ..., None
        ] * rise + WRONG_ANSWERS * self._shares[..., None]
        total = np.logaddexp.reduce(marked, axis=0) + np.log(chance) @ tally(damaged & reviewed)
        total += np.log(1 - chance) @ tally(~damaged & reviewed)
        return np.asarray(
            total
            + np.log((1 - chance) / (1 - self._shares[..., None])) @ tally(~damaged & ~reviewed)
        )


def best_threshold(probability: Array) -> float:
    """For the best expected F1."""
    falling = np.sort(probability)[::-1]
    expected_f1 = 2 * np.cumsum(falling) / (np.arange(1, len(falling) + 1) + falling.sum())
    last = min(int(expected_f1.argmax()), int(MOST_FLAGGED * falling.sum()))
    return round(float(np.clip(falling[last : last + 2].mean(), 0.001, 0.999)), 5)
