"""Give a building that the finder missed its outline, as soon as someone marks it."""

from dataclasses import replace

import numpy as np
import shapely

from damagemap.core.settings import Settings
from damagemap.core.status import Status
from damagemap.finder.missed import outlines_at
from damagemap.inputs.buildings import OutlineSource, with_outlines
from damagemap.inputs.marks import points_of
from damagemap.run.assessment import Assessment, Findings
from damagemap.session.snapshot import Snapshot
from tiles.grid import LONLAT
from tiles.pair import ScenePair


def with_missed_outlined(view: Snapshot, pair: ScenePair, settings: Settings) -> Assessment:
    """Add a building for each mark that lies on none. The model sees it at the next update."""
    old, known = view.assessment, view.buildings
    points = pair.grid.to_pixels(points_of(view.damage_map.labels.loose_marks), LONLAT)
    points = points[shapely.intersects(pair.region, points)]
    if not len(points):
        return old
    outlines = outlines_at(pair, settings, points, known.outlines)
    buildings, count = with_outlines(known, outlines, OutlineSource.MARKED), len(outlines)
    unseen = Findings.unseen(count, old.record.imagery_version).arrays()
    findings = {name: np.r_[values, unseen[name]] for name, values in old.findings.arrays().items()}
    is_inside = shapely.intersects(view.geography.coverage_px, outlines)
    return replace(
        old,
        buildings=buildings,
        findings=Findings(**findings),
        outside=np.r_[old.outside, ~is_inside],
        taught=np.r_[old.taught, np.full(count, Status.NOT_ASSESSED)],
        previous=old.previous and old.previous.extended(len(buildings)),
    )
