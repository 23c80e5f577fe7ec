"""Split an outline that holds several buildings, where people have marked more than one of them."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import shapely

from damagemap.inputs.buildings import Buildings, OutlineSource, with_outlines
from damagemap.inputs.labels import means_another_building
from damagemap.inputs.marks import Mark, points_of
from damagemap.learning.finder.masks import plain_polygon
from tiles.grid import LONLAT, crs_name, reproject


def split_merged(buildings: Buildings, marks: Sequence[Mark]) -> Buildings:
    """Give each mark the part of its outline that is nearest to it.

    The part of the first mark keeps the number, and the others are added.
    """
    chosen = [m for m in marks if m.used and m.source == "mark" and not m.area]
    points = buildings.grid.to_pixels(points_of(chosen), LONLAT)
    by_row: dict[int, list[shapely.Point]] = defaultdict(list)
    for index, row in buildings.index.query(points, "within").T.tolist():
        if all(means_another_building(buildings, row, points[index], each) for each in by_row[row]):
            by_row[row].append(points[index])
    merged = {row: held for row, held in by_row.items() if len(held) > 1}
    if not merged:
        return buildings
    outlines, added = buildings.outlines.copy(), []
    for row, held in merged.items():
        cells = shapely.voronoi_polygons(shapely.multipoints(held), extend_to=outlines[row])
        nearest = [min(cells.geoms, key=point.distance) for point in held]
        outlines[row], *others = map(plain_polygon, shapely.intersection(nearest, outlines[row]))
        added += others
    grid, frame = buildings.grid, buildings.frame.copy()
    shrunk = grid.from_pixels(outlines[list(merged)], LONLAT)
    frame.loc[list(merged), "geometry"] = reproject(shrunk, LONLAT, crs_name(frame.crs))
    return with_outlines(Buildings(frame, outlines, grid), np.array(added), OutlineSource.FOUND)
