"""Which buildings a review asks about next."""

from collections.abc import Collection

import numpy as np

from damagemap.run.damage_map import DamageMap
from damagemap.training.review_queue import change_order, review_order

ROUND_SIZE = 10
USUAL_ANSWERS = 30


def review_rows(damage_map: DamageMap, audited: Collection[int], count: int) -> list[int]:
    """First where a later image disagrees with a person; then where the model gains most."""
    labels = damage_map.labels
    waiting = np.ones(len(damage_map), bool)
    waiting[[row for row, mark in labels.evidence if row >= 0 and mark.used]] = False
    # An audit's buildings stay out: their answers must not train the model that they judge.
    waiting[list(audited)] = False
    if damage_map.record.has_model:
        rows = review_order(damage_map.probability, damage_map.threshold, waiting, count)
    else:
        rows = change_order(damage_map.change_score, waiting, count)
    return [*damage_map.to_recheck().tolist(), *rows.tolist()][:count]
