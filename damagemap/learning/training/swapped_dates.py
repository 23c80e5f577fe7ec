"""Notice that the scene from before was given as the one from after."""

import numpy as np

from damagemap.learning.chance import is_beyond_chance
from damagemap.learning.features.store import FeatureStore
from damagemap.learning.learners.interface import FOLDS
from damagemap.learning.training.validation import left_out_ranks
from tiles.grid import Array

COMPARED_BUILDINGS = 3000
FEWEST_MARKS, FEWEST_CHANGED, CHANGED_SHARE = 5, 15, 0.03


def looks_swapped(store: FeatureStore, marked_rows: Array) -> bool:
    """Whether damage shows more before than after: a paired test of ranks.

    Marked buildings should look most like each other after the event. Without marks, the buildings
    that changed most should look least like roofs after it.
    """
    paired = np.flatnonzero(~np.isnan(store.change))
    if len(paired) < 2 * FEWEST_CHANGED:
        return False
    marked = np.intersect1d(marked_rows, paired)[:COMPARED_BUILDINGS]
    rows = np.union1d(paired[:: -(-len(paired) // COMPARED_BUILDINGS)], marked)
    features, layout = store.features(rows).astype(np.float32), store.layout
    width, end_of_post = sum(layout.pre_groups), layout.likeness.start
    dates = features[:, -width:], features[:, end_of_post - width : end_of_post]
    if len(marked) >= FEWEST_MARKS:
        least_gain = 0.05
        before, after = (_ranks_by_likeness(x, np.searchsorted(rows, marked)) for x in dates)
    else:
        least_gain = 0.02
        count = max(FEWEST_CHANGED, round(CHANGED_SHARE * len(rows)))
        changed = np.argsort(-store.change[rows], kind="stable")[:count]
        before, after = (_ranks_as_ruins(x, layout.pre_groups)[changed] for x in dates)
    return bool(np.mean(before - after) > least_gain and is_beyond_chance(before - after))


def _ranks_by_likeness(features: Array, places: Array) -> Array:
    """Rank each of these buildings among all, by how like the others of them it looks."""
    x = (features - features.mean(0)) / (features.std(0) + 1e-3)
    x /= np.linalg.norm(x, axis=1, keepdims=True) + 1e-6
    fold = np.arange(len(places)) % FOLDS
    scores = np.stack([x @ x[places[fold != member]].sum(0) for member in range(FOLDS)])
    return left_out_ranks(scores, scores[:, places], fold)


def _ranks_as_ruins(features: Array, group_widths: list[int]) -> Array:
    """Rank the buildings by how little each stands out from its chip in the way that roofs do."""
    groups = np.hsplit(features, np.cumsum(group_widths)[:-1])
    contrast = np.hstack(groups[::2]) - np.hstack(groups[1::2])
    contrast /= contrast.std(0) + 1e-3
    return np.asarray(np.argsort(np.argsort(-contrast @ contrast.mean(0))) / len(features))
