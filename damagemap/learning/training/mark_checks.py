"""How far a model can be trusted, judged by its left-out marks; and which marks look wrong."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, ndtr

from damagemap.core.notices import Notice, notice
from damagemap.core.parameters import STREET
from damagemap.inputs.labels import ENOUGH_MARKS
from damagemap.learning.chance import LEAST_Z, SIGNIFICANCE
from damagemap.learning.features.store import FeatureStore
from damagemap.learning.features.surroundings import mean_around
from damagemap.learning.model.curve import Calibration
from damagemap.learning.training.calibration import LeftOut, two_group_split
from damagemap.learning.training.context import WeighedContext
from damagemap.learning.training.validation import Folds, left_out_ranks, spread_of
from tiles.grid import Array

# Left-out marks are scored without their whole neighbourhood, which is harder than the real task.
# So their Bayes factor counts twice.
SKILL_GAIN = 2
LEAST_CHANGE = 0.1  # two passes over one intact building differ by more than this
RANDOM_SETS = 4000


@dataclass(frozen=True)
class MarkCheck:
    skill: float  # the chance that the scores tell damage better than guessing does
    reach: float  # from 0 to 1: how far the marks speak for the rest of the scene
    left_out_recall: float | None
    left_out_rank: float | None
    notices: list[Notice]


def check_marks(
    store: FeatureStore,
    table: Array,
    population: Array,
    folds: Folds,
    weighed: WeighedContext,
    curve: Calibration,
    grouped: float,
) -> MarkCheck:
    """Test the model on its left-out marks. `table` holds the embedded features."""
    marks = folds.rows[folds.damaged]
    ranks = weighed.ranks[folds.damaged & folds.unseen_by_backbone]
    scores = np.quantile(weighed.scores, weighed.ranks)
    left_out = LeftOut(
        scores, folds.damaged, folds.reviewed, folds.independence * folds.unseen_by_backbone
    )
    skill = float(expit(SKILL_GAIN * weighed.curves.log_bayes_factor(left_out)))
    # The folds learn from each other's marks, so arbitrary marks sometimes get this far.
    skill *= _look_unusual(store, table, marks)
    skill *= not _look_unchanged(store, marks, population, weighed.scores)
    # Where all scores fall into two plain groups, the marks only have to name the damaged one.
    reach = max(spread_of(store, marks), grouped)
    notices = []
    if skill < 0.5:
        notices.append(notice("marks_no_different"))
    if reach < 0.5:
        notices.append(notice("marks_bunched"))
    if len(marks) < ENOUGH_MARKS:
        notices.append(notice("few_marks", count=len(marks)))
    if not len(ranks):
        return MarkCheck(skill, reach, None, None, notices)
    found = curve.probability(np.quantile(weighed.scores, ranks)) >= curve.threshold
    return MarkCheck(skill, reach, float(found.mean()), float(ranks.mean()), notices)


def _look_unusual(store: FeatureStore, table: Array, marks: Array) -> bool:
    """Whether the marks and their streets differ from all buildings by more than chance."""
    seen = np.flatnonzero(store.assessed)
    sample = seen[:: -(-len(seen) // RANDOM_SETS)]
    rows, centred = np.r_[sample, marks], table - table[sample].mean(0, dtype=np.float32)
    parts = centred[rows], mean_around(store.xy_m, centred, seen, rows, STREET)
    x = np.hstack([part / (np.linalg.norm(part[: len(sample)]) + 1e-9) for part in parts])
    of_sample, of_marks = np.split(x - x[: len(sample)].mean(0), [len(sample)])
    # The squared length of a random set's mean is a weighted sum of chi-squares.
    variances = np.linalg.eigvalsh(np.cov(of_sample.T))
    by_chance = np.random.default_rng(0).chisquare(1, (RANDOM_SETS, len(variances))) @ variances
    unmarked_share = 1 - len(marks) / len(seen)
    length = len(marks) * np.square(of_marks.mean(0)).sum()
    return bool(np.mean(unmarked_share * by_chance >= length) < SIGNIFICANCE)


def _look_unchanged(store: FeatureStore, marks: Array, population: Array, scores: Array) -> bool:
    """Whether the marks hardly changed between the dates, or those least like them changed most.

    What the marks share is then no damage, however well it tells them apart. A flood changes roofs
    little too, but then the dry buildings do not stand out by their change.
    """
    is_known = ~np.isnan(store.change[population])
    if not is_known.any():
        return False
    ranks = store.change[population[is_known]].argsort().argsort() / is_known.sum()
    scores = scores[is_known]
    of_least_alike = ranks[scores <= np.quantile(scores, 1 / 5)].mean()
    return bool(np.mean(store.change[marks] < LEAST_CHANGE) > 0.5 or of_least_alike > 2 / 3)


def check_pairs(scores: Array, *, has_marks: bool) -> MarkCheck:
    """Test whether the two buildings of each pair score alike. `scores` is (pairs, 2).

    nSU learns only from the mean of all the pairs' buildings, so it cannot force that.
    """
    z = np.nan_to_num(np.corrcoef(scores.T)[0, 1]) * len(scores) ** 0.5
    notices = [] if has_marks else [notice("no_damage_marks")]
    return MarkCheck(float(ndtr(z - LEAST_Z)), 1, None, None, notices)


def suspect_marks(of_all: Array, of_marks: Array, folds: Folds, grouped: float) -> Array:
    """Return the damage marks that lie deep in the intact group, where there plainly is one.

    `of_all` and `of_marks` are (members, rows) scores without context: of all, and of the marks.
    """
    if grouped < 1:
        return folds.rows[:0]
    intact_share = np.mean(of_all.mean(0) < two_group_split(of_all.mean(0))[0])
    ranks = left_out_ranks(of_all, of_marks, folds.fold)
    is_own_choice = folds.damaged & folds.unseen_by_backbone & ~folds.reviewed
    return np.asarray(folds.rows[is_own_choice & (ranks < 0.85 * intact_share)])
