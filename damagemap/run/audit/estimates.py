"""Counts, precision, recall and calibrated probabilities from a sample's answers.

Each stratum's damaged share gets a beta posterior from a weak prior, and its unsampled buildings
are simulated. Unlike the normal approximation, that keeps its coverage when a stratum's answers
are all alike.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from damagemap.core.status import Grade
from damagemap.model.curve import log_odds
from damagemap.run.audit.sampling import Design
from tiles.grid import Array

DRAWS = 4000
PRIOR_LEAN = (
    0.2  # of one answer, toward each end of an interval, as Clopper and Pearson add a whole
)
_ENDS = np.array([0, 1, 1, 0])[:, None, None]  # where a grade leans, in each of the four extremes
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
    grades: dict[Grade, Interval]


class Answers(NamedTuple):
    """One entry for each answered building of the sample."""

    strata: Array
    values: Array  # 1 for damaged, 0 for intact, and NaN for "can't tell"
    grades: Array
    flagged: Array  # by a threshold that was chosen without this answer


def best_totals(design: Design, strata: Array, values: Array) -> Array:
    """The damaged buildings of each stratum."""
    damaged = np.bincount(strata[values == 1], minlength=len(design.sizes))
    judged = np.bincount(strata[~np.isnan(values)], minlength=len(design.sizes))
    return np.asarray(
        design.sizes * np.where(judged > 0, damaged / np.maximum(judged, 1), design.expected)
    )


def estimate(design: Design, answers: Answers, marked: Mapping[str, int]) -> Estimates:
    """`marked` counts the buildings outside the sample's population, by grade, or by answer.

    Buildings that cannot be judged may well be the damaged ones. So each interval spans both
    extremes: that all such buildings are intact, and that all are damaged.
    """
    sizes = np.array(design.sizes)
    expected = np.array(design.expected)
    rng = np.random.default_rng(0)

    def tally(chosen: Array) -> Array:
        return np.bincount(answers.strata[chosen], minlength=len(sizes))

    is_damaged = answers.values == 1
    asked = tally(np.ones(len(is_damaged), bool))
    damaged = tally(is_damaged)
    unsure = tally(np.isnan(answers.values))

    # A model that is far off overall would pull every stratum its way, so it is rescaled first.
    judged = asked - unsure
    for_damage = expected * (damaged.sum() + 1) / (judged @ expected + 1)
    against = (1 - expected) * ((judged - damaged).sum() + 1) / (judged @ (1 - expected) + 1)
    expected = for_damage / (for_damage + against)

    def simulate(side: Array | int) -> Array:
        """With all doubt given to damage in the strata where `side` is 1, and else against it."""
        found, lean = damaged + unsure * side, PRIOR_LEAN * side
        prior = (expected + lean + 1e-6, 1 - expected + PRIOR_LEAN - lean + 1e-6)
        share = rng.beta(found + prior[0], asked - found + prior[1], (DRAWS, len(sizes)))
        return np.asarray(found + rng.binomial(sizes - asked, share))

    flagged = np.where(asked > 0, tally(answers.flagged) / np.maximum(asked, 1), design.flagged)
    best = best_totals(design, answers.strata, answers.values)
    totals = np.stack([simulate(side) for side in (0, 1, flagged > 0.5, flagged <= 0.5)])
    outside = (
        marked.get("damaged_ungraded", 0) + marked.get("damaged", 0) + marked.get("destroyed", 0)
    )
    count = _interval(best.sum() + outside, totals.sum(-1) + outside)

    hit = tally(is_damaged & answers.flagged)
    missed = tally(is_damaged & ~answers.flagged)
    hits = (totals * rng.beta(hit + flagged + 1e-6, missed + 1 - flagged + 1e-6, totals.shape)).sum(
        -1
    )
    best_hits = best @ np.where(damaged > 0, hit / np.maximum(damaged, 1), flagged)
    shown = sizes @ flagged
    precision = _interval(best_hits / shown, np.minimum(hits / shown, 1)) if shown else None
    recall = (
        _interval(best_hits / best.sum(), hits / np.maximum(totals.sum(-1), 1e-9))
        if best.sum()
        else None
    )

    grades = {}
    for worse, milder, whole, point, ungraded in (
        (Grade.DESTROYED, Grade.DAMAGED, totals, best, "damaged_ungraded"),
        (
            Grade.POSSIBLY_DAMAGED,
            Grade.NO_VISIBLE_DAMAGE,
            sizes - totals,
            sizes - best,
            "intact_ungraded",
        ),
    ):
        if (answers.grades == worse).any():
            # Marks without a grade are one more stratum, of which nothing was asked.
            more = marked.get(ungraded, 0)
            whole = np.pad(whole, ((0, 0), (0, 0), (0, 1)), constant_values=more)
            point = np.r_[point, more]
            high = np.r_[tally(answers.grades == worse), 0]
            low = np.r_[tally(answers.grades == milder), 0]
            usual = (high.sum() + 0.5) / (high.sum() + low.sum() + 1)
            lean = rng.beta(high.sum() + 0.5, low.sum() + 0.5, (*whole.shape[:2], 1))
            share = rng.beta(
                high + lean + PRIOR_LEAN * _ENDS, low + 1 - lean + PRIOR_LEAN * (1 - _ENDS)
            )
            best_share = (high + usual) / (high + low + 1)
            for grade, draws, middle in (
                (worse, share, best_share),
                (milder, 1 - share, 1 - best_share),
            ):
                known = marked.get(str(grade.key), 0)
                grades[grade] = _interval(point @ middle + known, (whole * draws).sum(-1) + known)
    return Estimates(count, precision, recall, grades)


def _interval(point: float, cases: Array) -> Interval:
    """`cases` is (extremes, draws)."""
    low, high = np.percentile(cases, (2.5, 97.5), axis=1)
    return Interval(float(point), float(min(point, low.min())), float(max(point, high.max())))


def calibrate(sampled: Array, answers: Array, probability: Array) -> Array:
    """Platt scaling. The sample was drawn by score alone, so the fit needs no weights."""

    def terms(p: Array) -> Array:
        return np.column_stack([log_odds(p).clip(-8, 8), np.ones(len(p))])

    judged = ~np.isnan(answers) & ~np.isnan(sampled)
    x, y = terms(sampled[judged]), answers[judged]
    unchanged = np.array([1.0, 0.0])
    curve = unchanged.copy()
    for _ in range(100):
        p = expit(x @ curve)
        gradient = x.T @ (p - y) + CALIBRATION_PULL * (curve - unchanged)
        curvature = (x.T * p * (1 - p)) @ x + CALIBRATION_PULL * np.eye(2)
        curve -= np.linalg.solve(curvature, gradient).clip(-0.2, 0.2)
    curve[0] = max(curve[0], 0.05)  # the ranking stays
    known = ~np.isnan(probability)
    return np.where(known, expit(terms(np.nan_to_num(probability)) @ curve), np.nan)
