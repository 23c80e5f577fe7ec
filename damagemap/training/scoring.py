"""Score buildings with a model."""

import numpy as np

from damagemap.features.store import FeatureStore
from damagemap.model.model import Model, Scorer
from tiles.grid import Array

SCORED_AT_ONCE = 20_000


def member_scores(store: FeatureStore, scorers: tuple[Scorer, ...], rows: Array) -> Array:
    """(members, rows). Older scorers saw none of these marks, so their members are averaged."""
    newest, *older = (
        s.head.member_scores(store.embedded(s.embedding)[rows].astype(np.float32)) for s in scorers
    )
    return np.asarray(newest + sum(scores.mean(0) for scores in older))


def score_buildings(store: FeatureStore, model: Model) -> Array:
    """Each building's probability of damage; NaN where it was not assessed."""
    probability = np.full(len(store.buildings), np.nan)
    assessed = np.flatnonzero(store.assessed)
    for start in range(0, len(assessed), SCORED_AT_ONCE):
        rows = assessed[start : start + SCORED_AT_ONCE]
        probability[rows] = model.calibration.probability(
            member_scores(store, model.scorers, rows).mean(0)
        )
    return probability if store.plausible is None else probability * store.plausible
