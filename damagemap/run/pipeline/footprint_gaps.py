"""Signs that the footprints lack buildings, so that the count is a lower bound."""

import shapely

from damagemap.core.notices import Notice, notice
from damagemap.inputs.labels import Labels
from damagemap.inputs.marks import points_of
from damagemap.learning.features.store import FeatureStore
from tiles.grid import LONLAT

FEWEST_ASTRAY, LEAST_SHARE_ASTRAY = 2, 0.05  # one click beside a house says nothing
LEAST_SHARE_UNLISTED = 0.08


def footprint_gaps(store: FeatureStore, labels: Labels) -> list[Notice]:
    marks = [(row, mark) for row, mark in labels.evidence if mark.used and not mark.is_answer]
    astray = store.pair.grid.to_pixels(points_of([mark for row, mark in marks if row < 0]), LONLAT)
    count = int(shapely.intersects(store.pair.mapped, astray).sum())
    signs = []
    if count >= max(FEWEST_ASTRAY, LEAST_SHARE_ASTRAY * len(marks)):
        signs.append(f"{count:,} of {len(marks):,} marks lie on none")
    if store.unlisted > LEAST_SHARE_UNLISTED * len(store.buildings):
        signs.append("the imagery shows built-up ground that has none")
    return [notice("footprints_incomplete", signs="; ".join(signs))] if signs else []
