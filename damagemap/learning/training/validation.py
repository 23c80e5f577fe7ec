"""Choose the buildings that the learner sees, and those that are left out to test it."""

from typing import NamedTuple

import numpy as np
import scipy
from scipy.cluster.hierarchy import fcluster, linkage

from damagemap.core.ridge import solve_ridge
from damagemap.core.settings import Settings
from damagemap.core.status import Status
from damagemap.inputs.labels import Labels
from damagemap.learning.blocks.interface import is_whole, save_arrays
from damagemap.learning.features.embedding import Embedding, fit_embedding
from damagemap.learning.features.store import FeatureStore
from damagemap.learning.learners.interface import FOLDS
from tiles.errors import InputError
from tiles.grid import Array

MOST_LINKED = 2000
SAME_BUILDING_M = 1
FEWEST_BUILDINGS = 20


class Folds(NamedTuple):
    """The visible buildings that teach."""

    rows: Array
    damaged: Array
    reviewed: Array  # chosen by score, so their answers measure the curve directly
    fold: Array
    independence: Array  # below 1 where marks of one kind stand close together
    unseen_by_backbone: (
        Array  # False where the backbone was trained on it, so that it cannot be left out
    )


def count_neighbours(xy_m: Array, within_m: float) -> Array:
    """Count the points near each point, with itself."""
    return np.asarray(
        scipy.spatial.KDTree(xy_m).query_ball_point(xy_m, within_m, return_length=True)
    )


def independence_of(xy_m: Array, within_m: float) -> Array:
    """Weigh marks of one kind: below 1 where they stand close together."""
    return np.asarray(count_neighbours(xy_m, within_m) ** -0.5)


def count_places(xy_m: Array, place_m: float) -> float:
    """Count the separate places that the points lie in."""
    return float(np.sum(1 / count_neighbours(xy_m, place_m)))


def neighbourhood_folds(xy_m: Array, damaged: Array, across_m: float) -> Array:
    """Give each labelled building a fold: near ones together, and damage marks spread evenly."""
    if damaged.sum() < FOLDS:
        return np.arange(len(xy_m)) % FOLDS
    if len(xy_m) > MOST_LINKED:
        places = np.unique(xy_m // across_m, axis=0, return_inverse=True)[1].ravel()
    else:
        tree = linkage(xy_m, "complete")
        places = fcluster(tree, across_m, "distance") - 1
        if np.bincount(places[damaged]).max() > 0.8 * damaged.sum():  # too few would be left
            places = fcluster(tree, 2 * FOLDS, "maxclust") - 1
    sizes = np.bincount(places, damaged + 0.01)
    fold_of, filled = np.zeros(len(sizes), int), np.zeros(FOLDS)
    for place in np.argsort(-sizes, kind="stable"):
        fold_of[place] = filled.argmin()
        filled[fold_of[place]] += sizes[place]
    folds: Array = fold_of[places]
    if len(set(folds[damaged])) == 1:  # one member would have no damage mark to learn from
        folds[damaged] = np.arange(damaged.sum()) % FOLDS
    return folds


def labelled_folds(
    store: FeatureStore, labels: Labels, seen_by_backbone: Array | None = None
) -> Folds:
    """Gather the visible buildings that teach the learner, in folds."""
    tuned = store.parameters.calibration
    rows = np.flatnonzero(labels.teaching & store.can_teach)
    damaged, xy_m = labels.values[rows] == Status.DAMAGED, store.xy_m[rows]
    independence = np.ones(len(rows))
    for kind in (damaged, ~damaged):
        independence[kind] = independence_of(xy_m[kind], tuned.neighbours_m)
    unseen_by_backbone = ~np.isin(rows, [] if seen_by_backbone is None else seen_by_backbone)
    # A fair sample of the damage is left out mark by mark: the unmarked damage has marked
    # neighbours too. Leaving out whole places would rank it too low, and so overcount.
    is_sample = damaged.any() and spread_of(store, rows[damaged]) == 1
    fold = neighbourhood_folds(xy_m, damaged, SAME_BUILDING_M if is_sample else tuned.place_m)
    return Folds(rows, damaged, labels.reviewed[rows], fold, independence, unseen_by_backbone)


def left_out_ranks(population: Array, labelled: Array, folds: Array) -> Array:
    """Return the share of buildings that each labelled one outranks, when left out.

    Both sets of scores are (members, rows).
    """
    ranks = np.empty(len(folds))
    for fold, scores in enumerate(np.sort(population, axis=1)):
        ranks[folds == fold] = np.searchsorted(scores, labelled[fold, folds == fold]) / len(scores)
    return ranks


def spread_of(store: FeatureStore, rows: Array) -> float:
    """Return how widely these buildings are spread: from 0, to 1 for a random sample.

    It compares their places with those of as many random buildings. Damage has districts of its
    own, so half as many places still count as fully spread.
    """
    place_m, rng = store.parameters.calibration.place_m, np.random.default_rng(0)
    all_m, marks_m = store.xy_m[store.assessed], store.xy_m[rows[:: -(-len(rows) // MOST_LINKED)]]
    usual = np.mean(
        [count_places(rng.choice(all_m, len(marks_m), False), place_m) for _ in range(9)]
    )
    return float(min(1, 2 * count_places(marks_m, place_m) / usual) ** 2)


def evidence_weights(store: FeatureStore, folds: Folds) -> Array:
    """Weigh what each mark says about the event. Marks from a few places say little."""
    tuned = store.parameters.calibration
    weights = folds.unseen_by_backbone.astype(float)
    for kind in (folds.damaged, ~folds.damaged):
        chosen = kind & ~folds.reviewed & folds.unseen_by_backbone
        if chosen.any():
            most = tuned.most_independent_marks * spread_of(store, folds.rows[chosen]) ** 4
            independence = folds.independence[chosen]
            weights[chosen] = independence * min(1, most / independence.sum())
    return weights


def ridge_axes(population: Array, labelled: Array, folds: Folds, ridge: float) -> Array:
    """Return (members, dimensions): directions toward the damage marks, away from the intact.

    `ridge` is for a single mark. The mean of more marks is surer, and needs less.
    """
    scale = population.std(0) + 1e-9
    centred, offsets = ((x - population.mean(0)) / scale for x in (population, labelled))
    spread = centred.T @ centred / len(centred)
    leans = np.zeros((FOLDS, centred.shape[1]))
    for member in range(FOLDS):
        shown = folds.fold != member
        damaged, intact = shown & folds.damaged, shown & ~folds.damaged
        if damaged.any():
            leans[member] = np.average(offsets[damaged], 0, folds.independence[damaged])
        leans[member] -= 0.5 * offsets[intact].sum(0) / (intact.sum() + 10)
    ridge /= max(1, folds.independence[folds.damaged].sum())
    return np.asarray(solve_ridge(spread, leans.T, ridge).T / scale)


def sample_population(store: FeatureStore, settings: Settings) -> Array:
    """Draw a bounded random sample of the assessed buildings, marked or not."""
    rows = np.flatnonzero(store.assessed)
    if len(rows) < FEWEST_BUILDINGS:
        cause = f"shows {len(rows)} buildings, and at least {FEWEST_BUILDINGS} are needed to learn"
        raise InputError(store.pair.post.name, cause, "Give a scene with more buildings")
    shuffled = np.random.default_rng(settings.seed).permutation(rows)
    return np.sort(shuffled[: settings.max_unlabelled])


def embedding_of(store: FeatureStore, population: Array) -> Embedding:
    """Fit the embedding on these buildings, or read it from the cache."""
    path = store.cache_file("embedding", population, store.parameters.embedding).with_suffix(".npz")
    if not is_whole(path):
        fitted = fit_embedding(store.features(population), store.layout, store.parameters.embedding)
        save_arrays(path, fitted.arrays())
    with np.load(path) as stored:
        return Embedding(**stored)
