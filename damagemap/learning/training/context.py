"""Context from a building's surroundings, weighted by what the left-out marks support."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from damagemap.core.parameters import DISTRICT
from damagemap.learning.features.store import FeatureStore
from damagemap.learning.features.surroundings import mean_around
from damagemap.learning.model.model import Context, Scorer
from damagemap.learning.training.calibration import (
    Beliefs,
    LeftOut,
    SelectionModel,
    two_group_split,
)
from damagemap.learning.training.scoring import all_member_scores
from damagemap.learning.training.validation import (
    Folds,
    evidence_weights,
    left_out_ranks,
    ridge_axes,
    spread_of,
)
from tiles.grid import Array


class WeighedContext(NamedTuple):
    """The context at one weight, and the scores that follow from it."""

    context: Context
    weight: float  # against the building's own score
    curves: SelectionModel
    scores: Array  # of the population, with context
    ranks: Array  # of the labelled buildings, left out


def weigh_context(
    store: FeatureStore,
    scorers: tuple[Scorer, ...],
    population: Array,
    folds: Folds,
    beliefs: Beliefs,
) -> WeighedContext:
    """Add context to the scores, at the mean of the weights by their evidence.

    Context is the neighbours' scores, and how like the marks' surroundings they look.
    """
    tuned, count = store.parameters.calibration, len(population)
    rows, assessed = np.r_[population, folds.rows], np.flatnonzero(store.assessed)

    def deviation(by_member: Array) -> float:
        return float(by_member[:, :count].std(1).mean()) + 1e-9

    own_scores = all_member_scores(store, scorers)
    centre = float(own_scores[population].mean())
    scores_around = mean_around(store.xy_m, own_scores - centre, assessed, rows, DISTRICT).T
    table = store.embedded(scorers[0].embedding)
    features_around = mean_around(store.xy_m, table, assessed, rows, DISTRICT)
    axes = ridge_axes(features_around[:count], features_around[count:], folds, tuned.context_ridge)
    axes /= (features_around[:count] @ axes.T).std(0)[:, None] + 1e-9
    if folds.damaged.any():  # marks from a few places would only teach what those look like
        axes *= spread_of(store, folds.rows[folds.damaged])
    gain = 1 / deviation(scores_around)
    context_scores = gain * scores_around + axes @ features_around.T
    to_own_scale = deviation(own_scores[rows].T) / deviation(context_scores)
    mark_weights = evidence_weights(store, folds)
    _, in_population, in_folds = np.intersect1d(population, folds.rows, return_indices=True)

    def weighed(weight: float) -> WeighedContext:
        scale = weight * to_own_scale
        members = own_scores[rows].T + scale * context_scores
        scores = members[:, :count].mean(0)
        ranks = left_out_ranks(members[:, :count], members[:, count:], folds.fold)
        left_out = LeftOut(np.quantile(scores, ranks), folds.damaged, folds.reviewed, mark_weights)
        scores[in_population] = left_out.scores[in_folds]  # the learner flatters what it has seen
        context = Context(scale * gain, centre, (scale * axes.mean(0)).astype(np.float32), DISTRICT)
        curves = SelectionModel(scores, left_out, beliefs, tuned)
        return WeighedContext(context, weight, curves, scores, ranks)

    # Where the buildings' own scores part cleanly in two, context would only blur them.
    between_groups = two_group_split(own_scores[population].mean(1))[1]
    context_share = float(np.interp(between_groups, tuned.clean_split, (1, 0)))
    if not (context_share and mark_weights.any()):
        return weighed(0)
    evidence = [weighed(weight).curves.log_evidence for weight in tuned.context_weights]
    return weighed(context_share * float(softmax(evidence) @ tuned.context_weights))
