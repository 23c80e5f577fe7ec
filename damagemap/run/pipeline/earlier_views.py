"""Keep what earlier imagery showed of the buildings and the ground that are hidden now."""

from dataclasses import replace

import numpy as np

from damagemap.results.store.assessment import Assessment, pack_seen, unpack_seen
from damagemap.results.store.spec import Spec
from tiles.cog import NODATA


def carried_forward(new: Assessment, earlier: Assessment, spec: Spec) -> Assessment:
    """Merge two assessments. The earlier one's buildings are the first of the new one's."""
    earlier = earlier.with_buildings(new.buildings, spec.imagery_version)
    new = replace(new, previous=earlier.previous)
    if not (new.diagnostics.has_model and earlier.diagnostics.has_model):
        return new
    now, before = new.findings, earlier.findings
    is_elsewhere = new.outside | (before.imagery_version < spec.imagery_version)
    rows = np.flatnonzero(is_elsewhere & np.isnan(now.probability) & ~np.isnan(before.probability))
    merged = now.updated(rows, before)
    # Each stays on its side of the threshold, which is another model's now.
    was_flagged = before.probability >= (earlier.diagnostics.model_threshold or 0)
    kept, threshold = before.probability[rows], new.diagnostics.model_threshold or 0
    above, below = np.maximum(kept, threshold), np.minimum(kept, np.nextafter(threshold, 0))
    merged.probability[rows] = np.where(was_flagged[rows], above, below)
    accuracy = new.diagnostics.grade_accuracy
    if accuracy is None and spec.imagery_version > 1:
        # The graded marks are hidden on this scene. What they taught still holds for known ruins.
        merged.destruction[was_flagged] = before.destruction[was_flagged]
        accuracy = earlier.diagnostics.grade_accuracy
    diagnostics = new.diagnostics.model_copy(update={"grade_accuracy": accuracy})
    new = replace(new, findings=merged, diagnostics=diagnostics)
    return new if spec.imagery_version == 1 or diagnostics.drawn_area else _joined(new, earlier)


def _joined(new: Assessment, earlier: Assessment) -> Assessment:
    """Add the ground that only the earlier one saw."""
    coverage = earlier.coverage
    if new.coverage.difference(coverage).area > 1e-9 * coverage.area:
        coverage = coverage.union(new.coverage)
    surface = dict(earlier.surface)
    for cell, chances in new.surface.items():
        surface[cell] = np.where(chances == NODATA, surface.get(cell, chances), chances)
    new = replace(new, coverage=coverage, surface=dict(sorted(surface.items())))
    if new.ground is None:
        return new
    ground = dict(earlier.ground or {})
    for cell, seen in new.ground.items():
        ground[cell] = pack_seen(unpack_seen(seen) | unpack_seen(ground.get(cell, seen)))
    return replace(new, ground=dict(sorted(ground.items())))
