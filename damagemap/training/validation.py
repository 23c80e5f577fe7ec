"""Folds of marks, and how each mark scores when it is left out."""

import warnings
from typing import NamedTuple

import numpy as np

from damagemap.core.settings import Settings
from damagemap.core.status import Status
from damagemap.features.store import FeatureStore
from damagemap.inputs.labels import Labels
from damagemap.learners.interface import FOLDS
from damagemap.model.model import Scorer
from damagemap.training.calibration import Evidence
from damagemap.training.mark_checks import independence
from damagemap.training.scoring import member_scores
from damagemap.training.supervision import Supervision
from tiles.grid import Array


def neighbourhood_folds(xy_m: Array, damaged: Array, rng: np.random.Generator) -> Array:
    """A fold for each labelled building, with near ones together and damage marks spread evenly."""
    from scipy.cluster.vq import kmeans2, vq  # late, as `predict` needs no scipy

    if damaged.sum() < FOLDS:
        return np.arange(len(xy_m)) % FOLDS
    xy_m = xy_m - xy_m.mean(0)
    count = min(2 * FOLDS, len(np.unique(xy_m[damaged], axis=0)))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # an empty cluster does no harm
        centres, _ = kmeans2(xy_m[damaged], count, minit="++", seed=rng)
    clusters = vq(xy_m, centres)[0]
    sizes = np.bincount(clusters[damaged], minlength=count)
    fold_of, filled = np.zeros(count, int), np.zeros(FOLDS)
    for cluster in np.argsort(-sizes, kind="stable"):
        fold_of[cluster] = filled.argmin()
        filled[fold_of[cluster]] += sizes[cluster]
    return np.asarray(fold_of[clusters])


class Folds(NamedTuple):
    rows: Array  # the visible labelled buildings
    damaged: Array
    fold: Array


def labelled_folds(store: FeatureStore, labels: Labels, settings: Settings) -> Folds:
    rows = np.flatnonzero((labels.known) & store.assessed)
    damaged = labels.values[rows] == Status.DAMAGED
    xy_m = store.buildings.anchors[rows] * store.pair.grid.resolution_m
    return Folds(
        rows, damaged, neighbourhood_folds(xy_m, damaged, np.random.default_rng(settings.seed))
    )


def left_out_ranks(population: Array, labelled: Array, folds: Array) -> Array:
    """The share of buildings that each labelled one outranks, for the member that never saw it."""
    ranks = np.empty(len(folds))
    for fold, scores in enumerate(np.sort(population, axis=1)):
        ranks[folds == fold] = np.searchsorted(scores, labelled[fold, folds == fold]) / len(scores)
    return ranks


def validate_marks(
    store: FeatureStore,
    supervision: Supervision,
    scorers: tuple[Scorer, ...],
    population: Array,
    folds: Folds,
) -> tuple[Array, Array, Evidence]:
    """The population's scores, each mark's left-out rank (NaN if it has none), and the evidence."""
    scores, (rows, damaged, fold) = member_scores(store, scorers, population), folds
    ranks = left_out_ranks(scores, member_scores(store, scorers, rows), fold)
    fair = ~np.isin(
        rows, [] if supervision.seen_by_backbone is None else supervision.seen_by_backbone
    )
    xy_m = store.buildings.anchors[rows] * store.pair.grid.resolution_m
    weights = np.empty(len(rows))
    for kind in (damaged, ~damaged):
        weights[kind] = independence(xy_m[kind], store.parameters.calibration.neighbours_m)
    left_out, reviewed = np.quantile(scores.mean(0), ranks), supervision.labels.reviewed[rows]
    evidence = Evidence(left_out[fair], damaged[fair], reviewed[fair], weights[fair])
    return scores.mean(0), np.where(fair, ranks, np.nan), evidence
