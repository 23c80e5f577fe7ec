"""Score buildings with a model."""

import numpy as np
from scipy.special import expit

from damagemap.core.parameters import STREET
from damagemap.features.embedding import DIMENSIONS
from damagemap.features.store import FeatureStore
from damagemap.features.surroundings import mean_around
from damagemap.learners.interface import FOLDS
from damagemap.model.model import Model, Scorer
from damagemap.training.grading import log_sizes
from tiles.grid import Array

SCORED_AT_ONCE = 20_000


def member_scores(store: FeatureStore, scorers: tuple[Scorer, ...], rows: Array) -> Array:
    """Return (members, rows) scores. Older scorers saw no mark here, so they are averaged."""
    newest, *older = (
        s.head.member_scores(store.embedded(s.embedding)[rows].astype(np.float32)) for s in scorers
    )
    return np.asarray(newest + sum(scores.mean(0) for scores in older))


def score_buildings(store: FeatureStore, model: Model) -> Array:
    """Return each building's probability of damage; NaN where it was not assessed."""
    probability = np.full(len(store.buildings), np.nan)
    rows = np.flatnonzero(store.assessed)
    scores = all_member_scores(store, model.scorers).mean(1)
    if (context := model.context) and len(rows):
        given = context.gain * (scores - context.centre) + along_axis(store, model, context.axis)
        scores[rows] += mean_around(store.xy_m, given[:, None], rows, rows, context.parameters)[
            :, 0
        ]
    probability[rows] = model.calibration.probability(scores[rows])
    return probability if store.plausible is None else probability * store.plausible


def covariates(store: FeatureStore, model: Model) -> Array:
    """Return what answers can teach about: each building's features, then its street's mean."""
    rows = np.flatnonzero(store.assessed)
    table = np.zeros((len(store.buildings), 2 * DIMENSIONS), np.float16)
    if len(rows):
        own = store.embedded(model.scorers[0].embedding).astype(np.float32)
        own -= own[rows].mean(0)
        parts = (own[rows], mean_around(store.xy_m, own, rows, rows, STREET))
        # At a mean square length of 1, a term's prior variance is that of its weights.
        table[rows] = np.hstack([x / (np.sqrt((x * x).sum(1).mean()) + 1e-9) for x in parts])
    return table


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
    return np.concatenate(
        [
            table[start : start + SCORED_AT_ONCE] @ axis
            for start in range(0, len(table), SCORED_AT_ONCE)
        ]
    )


def score_destruction(store: FeatureStore, model: Model | None) -> Array:
    """Return each building's chance of being destroyed if it is damaged; NaN without a grader."""
    if model is None or model.grader is None or not store.assessed.any():
        return np.full(len(store.buildings), np.nan)
    axis = model.grader.axis
    odds = (
        along_axis(store, model, axis[:-1])
        + axis[-1] * log_sizes(store.buildings)
        + model.grader.bias
    )
    return np.where(store.assessed, expit(odds.astype(float)), np.nan)


def score_change(store: FeatureStore) -> Array:
    """Return, from 0 to 1, how unlike each building and its street look on the two dates."""
    change = store.change.copy()
    rows = np.flatnonzero(~np.isnan(store.change))
    if len(rows):
        usual = change[rows].mean()
        around = (
            usual + mean_around(store.xy_m, (change - usual)[:, None], rows, rows, STREET)[:, 0]
        )
        change[rows] = np.clip((2 * change[rows] + around) / 3, 0, 1)
    return change
