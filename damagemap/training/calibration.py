"""From scores to probabilities and a threshold, without truth.

Left-out marks show how damaged buildings score, and all buildings show the mixture. A logistic
curve in the score is fitted to that, over a grid of slopes and midpoints. Marks are never a fair
sample (people mark the obvious and the near), so they count as a dozen at most, beside a prior:
where the scores fall into two groups, that the boundary lies between them; else, that about a
tenth of the buildings are damaged.
"""

from dataclasses import dataclass

import numpy as np

from damagemap.core.parameters import CalibrationParameters
from damagemap.model.curve import Calibration, log_odds, sigmoid
from tiles.grid import Array

QUANTILES = 400
WRONG_SHARES = (0.02, 0.08, 0.2)
GIVEN_SHARE_SPREAD = 0.05
TWO_GROUPS = (0.72, 0.78)  # the share of variance between two groups; one bell curve has 0.64
VALLEY_OFFSET, VALLEY_SPREAD = 0.12, 0.1  # in standard deviations of the score
MOST_VALLEY_PENALTY = 20


@dataclass(frozen=True)
class Evidence:
    """The left-out scores of labelled buildings."""

    scores: Array
    damaged: Array
    reviewed: Array  # chosen by score, so their answers measure the curve directly
    weights: Array  # below 1 where marks stand close together


def two_group_split(sorted_z: Array) -> tuple[float, float]:
    """Otsu's best split of standardised scores, and the share of the variance that it explains."""
    below = np.arange(1, len(sorted_z))
    between = np.cumsum(sorted_z)[:-1] ** 2 / (below * (len(sorted_z) - below))
    best = between.argmax()
    return float(sorted_z[best : best + 2].mean()), float(between[best])


def fit_calibration(
    population: Array,
    evidence: Evidence,
    parameters: CalibrationParameters,
    given_share: float | None = None,
) -> Calibration:
    scores = np.quantile(population, (np.arange(QUANTILES) + 0.5) / QUANTILES)
    mean, spread = float(scores.mean()), float(scores.std()) + 1e-9
    z = (scores - mean) / spread
    slopes = np.geomspace(0.7, 16, 16)[:, None]
    midpoints = np.linspace(z[0], z[-1] + 1, 100)[None]

    def curves(at: Array) -> Array:
        return sigmoid(slopes[..., None] * (at - midpoints[..., None]))

    shares = curves(z).mean(-1).clip(1e-6, 1 - 1e-6)
    valley, separation = two_group_split(z)
    grouped = float(np.interp(separation, TWO_GROUPS, (0, 1)))
    belief = -2 * np.log(slopes / (1.5 + 3 * grouped)) ** 2
    if given_share:
        belief = (
            belief - 0.5 * ((log_odds(shares) - log_odds(given_share)) / GIVEN_SHARE_SPREAD) ** 2
        )
    else:
        off_valley = 0.5 * ((midpoints - valley - VALLEY_OFFSET) / VALLEY_SPREAD) ** 2
        unusual = (
            0.5
            * (
                (log_odds(shares) - log_odds(parameters.usual_share))
                / parameters.usual_share_spread
            )
            ** 2
        )
        belief = (
            belief - grouped * np.minimum(off_valley, MOST_VALLEY_PENALTY) - (1 - grouped) * unusual
        )
    # Binned, so that the work does not grow with the number of marks.
    bins = np.searchsorted(scores, evidence.scores).clip(0, QUANTILES - 1)
    belief = belief + _log_likelihood(
        curves(z), shares[..., None], bins, evidence, parameters.most_independent_marks
    )
    posterior = np.exp(belief - belief.max())
    posterior /= posterior.sum()
    slope, share = (
        float(np.exp((posterior * np.log(slopes)).sum())),
        float((posterior * shares).sum()),
    )
    falling = sigmoid(slope * (z - midpoints.T)).mean(-1)
    midpoint = float(np.interp(-share, -falling, midpoints[0]))
    return Calibration(
        slope / spread, mean + midpoint * spread, best_threshold(sigmoid(slope * (z - midpoint)))
    )


def _log_likelihood(
    p: Array, share: Array, bins: Array, evidence: Evidence, most_marks: float
) -> Array:
    def tally(chosen: Array, weights: Array, most: float) -> Array:
        counts = np.bincount(bins[chosen], weights[chosen], QUANTILES)
        return counts * min(1, most / max(counts.sum(), 1e-9))

    damaged, reviewed = evidence.damaged, evidence.reviewed
    of_damaged, of_intact = p / share, (1 - p) / (1 - share)
    marked = tally(damaged & ~reviewed, evidence.weights, most_marks)
    by_wrong_share = [np.log((1 - w) * of_damaged + w * of_intact) @ marked for w in WRONG_SHARES]
    total = np.logaddexp.reduce(by_wrong_share, axis=0)
    cleared = tally(~damaged & ~reviewed, evidence.weights, most_marks)
    total += np.log(0.95 * of_intact + 0.05 * of_damaged) @ cleared
    for answered, chance in ((damaged, p), (~damaged, 1 - p)):
        total += np.log(0.01 + 0.98 * chance) @ tally(
            answered & reviewed, np.ones(len(bins)), np.inf
        )
    return np.asarray(total)


def best_threshold(probability: Array) -> float:
    """For the best expected F1, but flagging no more buildings than are expected to be damaged."""
    falling = np.sort(probability)[::-1]
    expected_f1 = 2 * np.cumsum(falling) / (np.arange(1, len(falling) + 1) + falling.sum())
    last = min(int(expected_f1.argmax()), int(falling.sum()))
    return round(float(np.clip(falling[last : last + 2].mean(), 0.01, 0.99)), 3)
