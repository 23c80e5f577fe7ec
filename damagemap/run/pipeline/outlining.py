"""Draw an outline as soon as someone marks a building that was missed."""

import shapely

from damagemap.core.parameters import FinderParameters
from damagemap.core.settings import Settings
from damagemap.inputs.buildings import OutlineSource, with_outlines
from damagemap.inputs.marks import points_of
from damagemap.learning.finder.outlining.missed import outlines_at
from damagemap.results.snapshot import Snapshot
from damagemap.results.store.state import RunState
from tiles.grid import LONLAT
from tiles.pair import ScenePair


def outline_missed(state: RunState, view: Snapshot, pair: ScenePair, settings: Settings) -> None:
    """Give each loose mark a building of its own. The model sees it at the next update."""
    model, old, labels = state.model(), state.assessment, view.damage_map.labels
    buildings = old.buildings
    points = pair.grid.to_pixels(points_of(labels.loose_marks), LONLAT)
    points = points[shapely.intersects(pair.region, points)]
    # A finder of rectangles must go on working without the segmenter's weights.
    finder = model.finder if model else None
    if len(points) and finder and isinstance(finder.parameters, FinderParameters):
        outlines = outlines_at(
            pair, settings, points, buildings.outlines[view.damage_map.is_building]
        )
        buildings = with_outlines(buildings, outlines, OutlineSource.MARKED)
    if buildings is not old.buildings:
        new, added = (
            old.with_buildings(buildings, state.spec.imagery_version),
            slice(len(old), None),
        )
        new.outside[added] = ~shapely.intersects(
            view.geography.coverage_px, buildings.outlines[added]
        )
        state.put("assessment", new)
