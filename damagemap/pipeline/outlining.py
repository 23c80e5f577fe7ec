"""Give a building that the finder missed its outline, as soon as someone marks it."""

import shapely

from damagemap.core.parameters import FinderParameters
from damagemap.core.settings import Settings
from damagemap.derive.snapshot import Snapshot
from damagemap.finder.missed import outlines_at
from damagemap.inputs.buildings import OutlineSource, with_outlines
from damagemap.inputs.marks import points_of
from damagemap.store.state import RunState
from tiles.grid import LONLAT
from tiles.pair import ScenePair


def outline_missed(state: RunState, view: Snapshot, pair: ScenePair, settings: Settings) -> None:
    """Add a building for each mark that lies on none. The model sees it at the next update."""
    model, old = state.model(), state.assessment
    points = pair.grid.to_pixels(points_of(view.damage_map.labels.loose_marks), LONLAT)
    points = points[shapely.intersects(pair.region, points)]
    # A finder of rectangles must go on working without the segmenter's weights.
    if (
        len(points)
        and model
        and model.finder
        and isinstance(model.finder.parameters, FinderParameters)
    ):
        outlines = outlines_at(pair, settings, points, old.buildings.outlines)
        buildings = with_outlines(old.buildings, outlines, OutlineSource.MARKED)
        new = old.with_buildings(buildings, state.spec.imagery_version)
        new.outside[len(old) :] = ~shapely.intersects(view.geography.coverage_px, outlines)
        state.put("assessment", new)
