"""Marks matched to buildings. This is the one rule that turns marks into labels."""

from dataclasses import dataclass, field

import numpy as np
import shapely

from damagemap.core.status import Status
from damagemap.inputs.buildings import Buildings
from damagemap.inputs.marks import Marks
from tiles.grid import LONLAT, Array

SNAP_M = 10
MARK_TOLERANCE_M = 2  # farther from a found outline, a mark is on a building that was missed
ON_ANCHOR_M = 0.1
AREA_MARK_RATIO = 3  # a polygon this many times its building's size marks all that it holds


@dataclass(frozen=True)
class Labels:
    """What people have said about each building."""

    values: Array  # of Status
    reviewed: Array
    warnings: list[str] = field(default_factory=list)

    @property
    def known(self) -> Array:
        return np.asarray(self.values != Status.NOT_ASSESSED)


def nearest_buildings(points: Array, buildings: Buildings, shifts: Array | None = None) -> Array:
    """Each point's building, or -1. Points are in pixels; `shifts` moves footprints onto the image.

    Points may have been placed on the footprints or on the imagery: the better fit is taken.
    """
    found = np.full(len(points), -1)
    resolution_m, xy = buildings.grid.resolution_m, shapely.get_coordinates(points)
    reach = SNAP_M / resolution_m
    largest = 0 if shifts is None or not len(shifts) else np.hypot(*shifts.T).max()
    point, near = buildings.index.query(points, "dwithin", reach + largest)
    if not len(point):
        return found
    frames = [xy[point]] if shifts is None else [xy[point] - shifts[near], xy[point]]
    fits = []
    for moved in frames:
        to_outline = shapely.distance(shapely.points(moved), buildings.outlines[near])
        to_anchor = np.hypot(*(moved - buildings.anchors[near]).T)
        cost = to_outline + 0.01 * to_anchor
        best = np.full(len(points), reach)
        np.minimum.at(best, point, to_outline + 0.1 * to_anchor)
        fits.append((best.sum(), np.where(to_outline <= reach, cost, np.inf)))
    cost = min(fits, key=lambda fit: fit[0])[1]
    cost[np.hypot(*(xy[point] - buildings.anchors[near]).T) < ON_ANCHOR_M / resolution_m] = -1
    order = np.argsort(-cost, kind="stable")
    order = order[np.isfinite(cost[order])]
    found[point[order]] = near[order]  # the cheapest is written last
    return found


def match_marks(
    marks: Marks, buildings: Buildings, shifts: Array | None = None
) -> tuple[Array, Array]:
    """Pairs of (mark, building)."""
    shapes = buildings.grid.to_pixels(marks.shapes, LONLAT)
    shapes[~np.isfinite(shapely.bounds(shapes)).all(1)] = shapely.Point(1e12, 1e12)
    nearest = nearest_buildings(shapely.point_on_surface(shapes), buildings, shifts)
    own_area = np.zeros(len(shapes))
    own_area[nearest >= 0] = shapely.area(buildings.outlines[nearest[nearest >= 0]])
    wide = np.flatnonzero(shapely.area(shapes) > AREA_MARK_RATIO * own_area)
    area, held = buildings.index.query(shapes[wide], "intersects")
    inside = shapely.contains_xy(shapes[wide][area], *buildings.anchors[held].T)
    matched = np.flatnonzero(nearest >= 0)
    return np.r_[matched, wide[area[inside]]], np.r_[nearest[matched], held[inside]]


def label_buildings(marks: Marks, buildings: Buildings, shifts: Array | None = None) -> Labels:
    mark, building = match_marks(marks, buildings, shifts)
    said = np.zeros((2, len(buildings)), bool)
    said[marks.damaged[mark].astype(int), building] = True
    intact, damaged = said
    values = np.where(damaged == intact, Status.NOT_ASSESSED, damaged)
    reviewed = np.zeros(len(buildings), bool)
    reviewed[building[marks.reviewed[mark]]] = True
    unused = len(marks) - len(set(mark))
    repeated = len({*zip(mark, building, strict=True)}) - said.sum()
    counts = {
        f"Marks off the scene or over {SNAP_M} m from any building, and so not used": unused,
        "Marks that repeat another on the same building": repeated,
        "Buildings marked both damaged and intact, and so left unmarked": said.all(0).sum(),
    }
    warnings = [f"{what}: {count:,}." for what, count in counts.items() if count]
    return Labels(values, reviewed & (values != Status.NOT_ASSESSED), warnings)
