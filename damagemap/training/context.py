"""Context from a building's surroundings, weighted by what the left-out evidence supports."""

from typing import NamedTuple

import numpy as np

from damagemap.features.store import FeatureStore
from damagemap.features.surroundings import mean_around
from damagemap.model.model import Context, Scorer
from damagemap.training.calibration import Beliefs, CurvePosterior, LeftOut, two_group_split
from damagemap.training.scoring import all_member_scores
from damagemap.training.validation import Folds, evidence_weights, left_out_ranks, ridge_axes
from tiles.grid import Array


class WeighedContext(NamedTuple):
    context: Context
    weight: float  # against the building's own score
    curve: CurvePosterior
    scores: Array  # of the population, with context
    ranks: Array  # of the labelled buildings, left out


def weigh_context(
    store: FeatureStore,
    scorers: tuple[Scorer, ...],
    population: Array,
    folds: Folds,
    beliefs: Beliefs,
) -> WeighedContext:
    """Context is half the neighbours' scores, and half how like the marks' surroundings they
    look.
    """
    tuned, count = store.parameters.context, len(population)
    rows = np.r_[population, folds.rows]
    among = np.flatnonzero(store.assessed)
    own = all_member_scores(store, scorers)
    centre = float(own[population].mean())
    spread = float(own[population].std(0).mean()) + 1e-9
    of_scores = mean_around(store.xy_m, own - centre, among, rows, tuned).T
    around = mean_around(store.xy_m, store.embedded(scorers[0].embedding), among, rows, tuned)
    axes = ridge_axes(around[:count], around[count:], folds, tuned.ridge)
    axes /= (around[:count] @ axes.T).std(0)[:, None] + 1e-9
    gain = 1 / (float(of_scores[:, :count].std(1).mean()) + 1e-9)
    mixed = gain * of_scores + axes @ around.T
    unit = spread / (float(mixed[:, :count].std(1).mean()) + 1e-9)
    weights = evidence_weights(store, folds)
    unlabelled = np.isin(population, unlabelled_of(population, folds))

    def weighed(weight: float) -> WeighedContext:
        members = own[rows].T + weight * unit * mixed
        scores = members[:, :count].mean(0)
        ranks = left_out_ranks(members[:, :count], members[:, count:], folds.fold)
        left_out = LeftOut(np.quantile(scores, ranks), folds.damaged, folds.reviewed, weights)
        curve = CurvePosterior(scores[unlabelled], left_out, beliefs, store.parameters.calibration)
        context = Context(
            weight * unit * gain, centre, (weight * unit * axes.mean(0)).astype(np.float32), tuned
        )
        return WeighedContext(context, weight, curve, scores, ranks)

    need = float(np.interp(two_group_split(own[population].mean(1))[1], tuned.needless, (1, 0)))
    if not (need and weights.any()):
        return weighed(0)
    support = np.array([weighed(weight).curve.log_evidence for weight in tuned.weights])
    return weighed(
        need
        * float(
            np.average(tuned.weights, weights=np.exp(support - support.max()) * tuned.weight_prior)
        )
    )


def unlabelled_of(population: Array, folds: Folds) -> Array:
    """Where most of the population is labelled, the rest would be no fair sample of it."""
    unmarked = np.setdiff1d(population, folds.rows)
    return unmarked if 3 * len(unmarked) > len(population) else population
