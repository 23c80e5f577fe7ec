"""Tests of how far a map can be trusted. Each warning names what was seen, and its causes."""

from dataclasses import dataclass

import numpy as np

from damagemap.core.notices import Notice, notice
from damagemap.core.parameters import CalibrationParameters
from damagemap.features.store import FeatureStore
from damagemap.inputs.labels import ENOUGH_MARKS
from damagemap.learners.interface import FOLDS
from damagemap.model.curve import Calibration
from damagemap.training.calibration import two_group_split
from damagemap.training.context import WeighedContext
from damagemap.training.supervision import FEWEST_MARKS
from damagemap.training.validation import Folds, count_places, left_out_ranks
from tiles.grid import Array

BUNCHED_BELOW = 0.5
GUESSED_ABOVE = 10  # the top of the count's range, over its bottom
SURE_Z = 2.0  # standard errors: one-sided, about 2%
SWAPPED_Z = 2.5
HOPELESS_MARKS, HOPELESS_RANK = 40, 0.53
COMPARED_BUILDINGS = 1500
MOST_ABOVE, HARDLY_ANY_BELOW = 0.6, 0.02


@dataclass(frozen=True)
class MarkCheck:
    left_out_recall: float | None
    left_out_rank: float | None
    suspects: Array  # the buildings whose damage marks look wrong
    notices: list[Notice]


def check_marks(
    store: FeatureStore,
    population: Array,
    folds: Folds,
    weighed: WeighedContext,
    calibration: Calibration,
    suspects: Array,
) -> MarkCheck:
    """Test the marks, and the map that follows from them."""
    tuned = store.parameters.calibration
    if not folds.damaged.any():
        return MarkCheck(None, None, suspects, [notice("no_damage_marks")])
    marks, judged = folds.rows[folds.damaged], folds.damaged & folds.fair
    ranks, notices = weighed.ranks[judged], []
    chosen = weighed.ranks[judged & ~folds.reviewed]
    by_chance = len(chosen) >= FEWEST_MARKS and not beats_chance(chosen)
    if by_chance:
        hopeless = len(chosen) >= HOPELESS_MARKS and chosen.mean() < HOPELESS_RANK
        notices.append(notice("marks_unusable" if hopeless else "marks_no_different"))
    low, share, high = map(weighed.curves.share, (0.025, 0.5, 0.975))
    is_plain = two_group_split(weighed.scores)[1] > tuned.two_groups[1]
    is_scarce = len(marks) < ENOUGH_MARKS and low < HARDLY_ANY_BELOW and not is_plain
    if share < HARDLY_ANY_BELOW or is_scarce:
        notices.append(notice("hardly_any_damaged"))
    elif share > MOST_ABOVE or (by_chance and high > MOST_ABOVE):
        notices.append(notice("most_damaged"))
    if store.layout.has_pre and _looks_swapped(store, population, folds):
        notices.append(notice("scenes_swapped"))
    if len(marks) < ENOUGH_MARKS:
        notices.append(notice("few_marks", count=len(marks)))
    flagged = population[calibration.probability(weighed.scores) >= calibration.threshold]
    is_count_guessed = high > GUESSED_ABOVE * low
    if is_bunched(store.xy_m[marks], store.xy_m[flagged], tuned, is_count_guessed):
        notices.append(notice("marks_bunched"))
    if not len(ranks):
        return MarkCheck(None, None, suspects, notices)
    found = calibration.probability(np.quantile(weighed.scores, ranks)) >= calibration.threshold
    return MarkCheck(float(found.mean()), float(ranks.mean()), suspects, notices)


def beats_chance(ranks: Array) -> bool:
    """Whether the ranks are above uniform ones. Folds that train on each other widen the mean."""
    return bool(ranks.mean() - 0.5 > SURE_Z * 1.2 * (12 * len(ranks)) ** -0.5)


def is_bunched(
    marks_m: Array, flagged_m: Array, tuned: CalibrationParameters, is_count_guessed: bool
) -> bool:
    """Whether the marks lie in far fewer places than as many flagged buildings do.

    On a small scene the flagged buildings lie in few places too, so that comparison sees nothing.
    Marks in very few places therefore also count as bunched, if they leave the count a guess.
    """
    places = count_places(marks_m, tuned.place_m)
    if is_count_guessed and places < tuned.one_mark_places:
        return True
    pool, rng = np.vstack([marks_m, flagged_m]), np.random.default_rng(0)
    fair = [count_places(rng.permutation(pool)[: len(marks_m)], tuned.place_m) for _ in range(5)]
    return bool(places < BUNCHED_BELOW * np.mean(fair))


def _looks_swapped(store: FeatureStore, population: Array, folds: Folds) -> bool:
    """Whether the marks stand out more before than after: a paired test of their ranks."""
    layout = store.layout
    rows = np.union1d(
        population[:: -(-len(population) // COMPARED_BUILDINGS)],
        folds.rows[folds.damaged][:COMPARED_BUILDINGS],
    )
    rows = rows[~store.post_only[rows]]
    chosen = folds.damaged & np.isin(folds.rows, rows)
    if chosen.sum() < FEWEST_MARKS:
        return False
    features = store.features(rows).astype(np.float32)
    places = np.searchsorted(rows, folds.rows[chosen])
    fold = folds.fold[chosen]
    width, ranks = sum(layout.pre_groups), []
    for date in (
        features[:, -width:],
        features[:, layout.likeness.start - width : layout.likeness.start],
    ):
        x = (date - date.mean(0)) / (date.std(0) + 1e-3)
        x /= np.linalg.norm(x, axis=1, keepdims=True) + 1e-6
        scores = np.stack([x @ x[places[fold != member]].sum(0) for member in range(FOLDS)])
        ranks.append(left_out_ranks(scores, scores[:, places], fold))
    gain = ranks[0] - ranks[1]
    return bool(gain.mean() > max(0.05, SWAPPED_Z * gain.std() / len(gain) ** 0.5))


def suspect_marks(of_all: Array, of_marks: Array, folds: Folds, grouped: float) -> Array:
    """Return the damage marks that lie deep in the intact group, where there plainly is one.

    `of_all` and `of_marks` are (members, rows) scores without context: of all, and of the marks.
    """
    if grouped < 1:
        return folds.rows[:0]
    intact_share = np.mean(of_all.mean(0) < two_group_split(of_all.mean(0))[0])
    ranks = left_out_ranks(of_all, of_marks, folds.fold)
    is_own_choice = folds.damaged & folds.fair & ~folds.reviewed
    return np.asarray(folds.rows[is_own_choice & (ranks < 0.85 * intact_share)])
