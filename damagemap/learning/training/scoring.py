"""Score buildings with a model."""

import numpy as np
from scipy.special import expit

from damagemap.core.parameters import STREET
from damagemap.learning.features.store import FeatureStore
from damagemap.learning.features.surroundings import mean_around
from damagemap.learning.learners.interface import FOLDS
from damagemap.learning.model.model import Model, Scorer
from damagemap.learning.posterior import COVARIATES
from damagemap.learning.training.grading import log_sizes
from tiles.grid import Array

SCORED_AT_ONCE = 20_000


def member_scores(store: FeatureStore, scorers: tuple[Scorer, ...], rows: Array) -> Array:
    """Return (members, rows) scores. Older scorers saw no mark here, so they are averaged."""
    newest, *older = (
        s.head.member_scores(store.embedded(s.embedding)[rows].astype(np.float32)) for s in scorers
    )
    return np.asarray(newest + sum(scores.mean(0) for scores in older))


def score_buildings(store: FeatureStore, model: Model) -> tuple[Array, Array]:
    """Return each building's chance of damage, NaN where not assessed; and its covariates."""
    probability = np.full(len(store.buildings), np.nan)
    covariates = np.zeros((len(store.buildings), COVARIATES), np.float16)
    rows = np.flatnonzero(store.assessed)
    if not len(rows):
        return probability, covariates
    scores = all_member_scores(store, model.scorers).mean(1)
    from_context = np.zeros((len(rows), 1), np.float32)
    if context := model.context:
        given = context.gain * (scores - context.centre) + along_axis(store, model, context.axis)
        from_context = mean_around(store.xy_m, given[:, None], rows, rows, context.parameters)
    probability[rows] = model.calibration.probability(scores[rows] + from_context[:, 0])
    if store.plausible is not None:
        probability *= store.plausible

    features = store.embedded(model.scorers[0].embedding).astype(np.float32)
    features -= features[rows].mean(0)
    of_street = mean_around(store.xy_m, features, rows, rows, STREET)
    terms = (from_context - from_context.mean(), features[rows], of_street)
    # At a mean square length of 1, a term's prior variance is that of its weights.
    covariates[rows] = np.hstack([x / (np.sqrt((x * x).sum(1).mean()) + 1e-9) for x in terms])
    return probability, covariates


def all_member_scores(store: FeatureStore, scorers: tuple[Scorer, ...]) -> Array:
    """Return (buildings, members) scores without context; 0 where not assessed."""
    scores = np.zeros((len(store.buildings), FOLDS), np.float32)
    assessed = np.flatnonzero(store.assessed)
    for start in range(0, len(assessed), SCORED_AT_ONCE):
        rows = assessed[start : start + SCORED_AT_ONCE]
        scores[rows] = member_scores(store, scorers, rows).T
    return scores


def along_axis(store: FeatureStore, model: Model, axis: Array) -> Array:
    """Project every building's embedded features on an axis."""
    table = store.embedded(model.scorers[0].embedding)
    starts = range(0, len(table), SCORED_AT_ONCE)
    return np.concatenate([table[start : start + SCORED_AT_ONCE] @ axis for start in starts])


def score_destruction(store: FeatureStore, model: Model | None) -> Array:
    """Return each building's chance of being destroyed if it is damaged; NaN without a grader."""
    if model is None or model.grader is None or not store.assessed.any():
        return np.full(len(store.buildings), np.nan)
    axis, bias = model.grader.axis, model.grader.bias
    odds = along_axis(store, model, axis[:-1]) + axis[-1] * log_sizes(store.buildings) + bias
    return np.where(store.assessed, expit(odds.astype(float)), np.nan)


def score_change(store: FeatureStore) -> Array:
    """Return, from 0 to 1, how unlike each building and its street look on the two dates."""
    change = store.change.copy()
    rows = np.flatnonzero(~np.isnan(store.change))
    if len(rows):
        usual = change[rows].mean()
        offsets = mean_around(store.xy_m, (change - usual)[:, None], rows, rows, STREET)[:, 0]
        change[rows] = np.clip((2 * change[rows] + usual + offsets) / 3, 0, 1)
    return change
