"""Signs that the footprints lack buildings, so that the count is a lower bound."""

import shapely

from damagemap.features.store import FeatureStore
from damagemap.inputs.labels import Labels
from damagemap.inputs.marks import points_of
from tiles.grid import LONLAT

FEWEST_ASTRAY, LEAST_SHARE_ASTRAY = 2, 0.05  # one click beside a house says nothing


def footprint_gaps(store: FeatureStore, labels: Labels) -> list[str]:
    marks = [
        (row, mark)
        for row, mark in labels.evidence
        if mark.used and mark.source not in ("review", "audit")
    ]
    astray = store.pair.grid.to_pixels(points_of([mark for row, mark in marks if row < 0]), LONLAT)
    count = int(shapely.intersects(store.pair.mapped, astray).sum())
    if count < max(FEWEST_ASTRAY, LEAST_SHARE_ASTRAY * len(marks)):
        return []
    return [
        (
            f"The footprints seem incomplete: {count:,} of {len(marks):,} marks lie on none. "
            f"Buildings without one are not assessed, so the count is a lower bound. Those "
            f"marks are kept in the marks layer."
        )
    ]
