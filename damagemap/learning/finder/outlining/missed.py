"""Outlines for marked buildings that have none."""

import numpy as np
import shapely

from damagemap.core.settings import Settings
from damagemap.inputs.buildings import LARGEST_MARKED_M2, POINT_RADIUS_M
from damagemap.learning.finder.outlining.masks import SMALLEST_PX, best_for_a_mark, plain_polygon
from damagemap.learning.finder.scan import first_date_image
from tiles.grid import Array, Window, cell_at
from tiles.pair import PairReader, ScenePair
from tiles.threads import in_threads

VIEW_PX = 256
SAME_MARK_PX = 1


def discs_at(points: Array, resolution_m: float) -> Array:
    """Return a disc of a small house's size around each point."""
    return np.asarray(shapely.buffer(points, POINT_RADIUS_M / resolution_m, quad_segs=4))


def outlines_at(pair: ScenePair, settings: Settings, points: Array, others: Array) -> Array:
    """Outline the buildings at these points, without overlapping the `others`. All are in pixels.

    Points on one building give one outline. Where the segmenter sees no building, it is a disc.
    """
    from damagemap.learning.finder.outlining.segmenter import open_segmenter

    segmenter, resolution_m = open_segmenter(settings), pair.grid.resolution_m

    def segmented(point: shapely.Point) -> shapely.Geometry | None:
        window = Window.around(point.x, point.y, VIEW_PX)
        shift = reader.pre_shift(cell_at(point.x, point.y), (0, 0)) if settings.align else (0, 0)
        embedding = segmenter.embed(first_date_image(reader, window, shift), window)
        (masks,) = segmenter.masks_at(embedding, shapely.get_coordinates(point))
        masks = [m for m in masks if m.outline.area * resolution_m**2 < 0.9 * LARGEST_MARKED_M2]
        return best_for_a_mark(masks, resolution_m).outline if masks else None

    with PairReader(pair) as reader:
        drawn = in_threads(segmented, points)
    index = shapely.STRtree(others)
    outlines: list[shapely.Geometry] = []
    for point, outline, disc in zip(points, drawn, discs_at(points, resolution_m), strict=True):
        if shapely.dwithin(outlines, point, SAME_MARK_PX).any():
            continue
        if outline:
            taken = [*others[index.query(outline)], *outlines]
            outline = outline.difference(shapely.union_all(taken))
        parts = [
            part for part in shapely.get_parts(outline) if part.distance(point) <= SAME_MARK_PX
        ]
        is_usable = parts and parts[0].area >= SMALLEST_PX
        outlines.append(plain_polygon(parts[0]) if is_usable else disc)
    return np.array(outlines, object)
