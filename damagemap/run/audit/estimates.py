"""Counts, precision, recall and calibrated probabilities from a sample's answers.

Each stratum's damaged share gets a beta posterior from a weak prior, and its unsampled buildings
are simulated. Unlike the normal approximation, that keeps its coverage when a stratum's answers
are all alike.
"""

from dataclasses import dataclass

import numpy as np

from damagemap.model.curve import log_odds, sigmoid
from damagemap.run.audit.sampling import Design
from tiles.grid import Array

DRAWS = 4000
PRIOR_LEAN = (
    0.2  # of one answer, toward each end of an interval, as Clopper and Pearson add a whole
)
CALIBRATION_PULL = 1.0  # toward the model's own probabilities


@dataclass(frozen=True)
class Interval:
    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class Estimates:
    damaged: Interval
    precision: Interval | None
    recall: Interval | None


def estimate(design: Design, strata: Array, answers: Array) -> Estimates:
    """`answers` is 1 for damaged, 0 for intact, and NaN for "can't tell".

    Buildings that cannot be judged may well be the damaged ones. So each interval spans both
    extremes: that all such buildings are intact, and that all are damaged.
    """
    sizes, flagged, expected = (
        np.array(v) for v in (design.sizes, design.flagged, design.expected)
    )
    asked, damaged, unsure = (
        np.bincount(strata[chosen], minlength=len(sizes))
        for chosen in (np.ones(len(strata), bool), answers == 1, np.isnan(answers))
    )
    rng = np.random.default_rng(0)

    def simulate(side: Array | int) -> Array:
        """With all doubt given to damage in the strata where `side` is 1, and else against it."""
        found, lean = damaged + unsure * side, PRIOR_LEAN * side
        prior = (expected + lean + 1e-6, 1 - expected + PRIOR_LEAN - lean + 1e-6)
        share = rng.beta(found + prior[0], asked - found + prior[1], (DRAWS, len(sizes)))
        return np.asarray(found + rng.binomial(sizes - asked, share))

    def figures(totals: Array) -> list[Array]:
        hits, count = totals[..., flagged].sum(-1), totals.sum(-1)
        return [count, hits / max(sizes[flagged].sum(), 1), hits / np.maximum(count, 1e-9)]

    judged = asked - unsure
    best = figures(sizes * np.where(judged > 0, damaged / np.maximum(judged, 1), expected))
    extremes = [figures(simulate(side)) for side in (0, 1, flagged, ~flagged)]
    count, precision, recall = (
        Interval(
            float(point),
            float(min(point, *(np.percentile(draws, 2.5) for draws in cases))),
            float(max(point, *(np.percentile(draws, 97.5) for draws in cases))),
        )
        for point, *cases in zip(best, *extremes, strict=True)
    )
    return Estimates(
        count, precision if flagged.any() else None, recall if count.estimate else None
    )


def calibrate(sampled: Array, answers: Array, probability: Array) -> Array:
    """Platt scaling. The sample was drawn by score alone, so the fit needs no weights."""

    def terms(p: Array) -> Array:
        return np.column_stack([log_odds(p).clip(-8, 8), np.ones(len(p))])

    judged = ~np.isnan(answers) & ~np.isnan(sampled)
    x, y = terms(sampled[judged]), answers[judged]
    unchanged = np.array([1.0, 0.0])
    curve = unchanged.copy()
    for _ in range(100):
        p = sigmoid(x @ curve)
        gradient = x.T @ (p - y) + CALIBRATION_PULL * (curve - unchanged)
        curvature = (x.T * p * (1 - p)) @ x + CALIBRATION_PULL * np.eye(2)
        curve -= np.linalg.solve(curvature, gradient).clip(-0.2, 0.2)
    known = ~np.isnan(probability)
    return np.where(known, sigmoid(terms(np.nan_to_num(probability)) @ curve), np.nan)
