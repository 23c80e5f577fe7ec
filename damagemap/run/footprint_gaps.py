"""Signs that the footprints lack buildings, so that the count is a lower bound."""

import shapely

from damagemap.features.store import FeatureStore
from damagemap.inputs.labels import Labels
from damagemap.inputs.marks import points_of
from tiles.grid import LONLAT

FEWEST_ASTRAY, LEAST_SHARE_ASTRAY = 2, 0.05  # one click beside a house says nothing
LEAST_SHARE_UNLISTED = 0.08


def footprint_gaps(store: FeatureStore, labels: Labels) -> list[str]:
    marks = [
        (row, mark)
        for row, mark in labels.evidence
        if mark.used and mark.source not in ("review", "audit")
    ]
    astray = store.pair.grid.to_pixels(points_of([mark for row, mark in marks if row < 0]), LONLAT)
    count = int(shapely.intersects(store.pair.mapped, astray).sum())
    signs = []
    if count >= max(FEWEST_ASTRAY, LEAST_SHARE_ASTRAY * len(marks)):
        signs.append(
            f"{count:,} of {len(marks):,} marks lie on none, and are kept in the marks layer"
        )
    if store.unlisted > LEAST_SHARE_UNLISTED * len(store.buildings):
        signs.append("the imagery shows built-up ground that has none")
    if not signs:
        return []
    return [
        (
            f"The footprints seem incomplete: {'; '.join(signs)}. Buildings without one are not "
            f"assessed, so the count is a lower bound."
        )
    ]
