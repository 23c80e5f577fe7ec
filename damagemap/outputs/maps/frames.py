"""Which parts of an event a printed map shows: its panels, and its worst-hit places."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy
import shapely

from damagemap.core.status import Status
from damagemap.results.damage_map import DamageMap
from tiles.grid import LONLAT, Array, Window, wrapped
from tiles.masks import Quality

Box = tuple[float, float, float, float]  # left, top, width and height, in shares of the whole
THIRD = 1 / 3
# For each number of panels, boxes that fill the whole space.
LAYOUTS: dict[int, list[Box]] = {
    1: [(0, 0, 1, 1)],
    2: [(0, 0, 0.5, 1), (0.5, 0, 0.5, 1)],
    3: [(0, 0, 2 * THIRD, 1), (2 * THIRD, 0, THIRD, 0.5), (2 * THIRD, 0.5, THIRD, 0.5)],
    4: [(x, y, 0.5, 0.5) for y in (0, 0.5) for x in (0, 0.5)],
    5: [(0, 0, 0.5, 0.5), (0.5, 0, 0.5, 0.5), *((x * THIRD, 0.5, THIRD, 0.5) for x in range(3))],
    6: [(x * THIRD, y, THIRD, 0.5) for y in (0, 0.5) for x in range(3)],
}
GUTTER = 0.012
WELL_FILLED = 0.45  # a panel's share of imagery, from which more would not read better
NEIGHBOURHOOD_M = 250
MOST_CANDIDATES = 600
CLOUD_MARGIN_M = 25


class Frame(NamedTuple):
    """A panel: its place on the page, and the ground that it shows."""

    box: Box
    window: Window


class Hotspot(NamedTuple):
    """A square with many damaged buildings."""

    window: Window
    damaged: int
    assessed: int
    lonlat: tuple[float, float]
    imagery_version: int  # that its middle rests on


def fitted(bounds: Sequence[float], aspect: float, margin: float = 1.04) -> Window:
    """Return the window of this width over height that holds the bounds."""
    left, top, right, bottom = bounds
    width = margin * max(right - left, (bottom - top) * aspect, 1)
    col, row = (left + right - width) / 2, (top + bottom - width / aspect) / 2
    return Window(round(col), round(row), max(round(width), 1), max(round(width / aspect), 1))


def holds(window: Window, xy: Array) -> Array:
    return np.asarray(((xy >= window.bounds[:2]) & (xy < window.bounds[2:])).all(1))


def panel_frames(shown: DamageMap, coverage_px: Any, aspect: float) -> list[Frame]:
    """Choose the panels that show the most damage on the least blank paper, and no ground twice.

    `aspect` is that of the space for all panels together.
    """
    best = _laid_out([coverage_px.bounds], aspect)
    parts = shapely.envelope(shapely.get_parts(coverage_px))
    if len(parts) < 2:
        return best
    inside = shapely.contains_xy(coverage_px, *shown.buildings.anchors.T)
    anchors = shown.buildings.anchors[inside]
    weights = np.where(shown.is_flagged[inside], 1, 0.02)
    tree = shapely.STRtree(shapely.points(anchors))

    def merit(frames: list[Frame]) -> float:
        for one, other in itertools.combinations(frames, 2):
            both = one.window.intersection(other.window)
            if both and shapely.clip_by_rect(coverage_px, *both.bounds).area:
                return -1
        total = 0.0
        for box, window in frames:
            ground = shapely.clip_by_rect(coverage_px, *window.bounds).area
            filled = min(ground / (window.width * window.height) / WELL_FILLED, 1)
            held = weights[holds(window, anchors)].sum() + 1e-9
            total += held * filled**0.5 * (box[2] * box[3]) ** 0.1  # larger is a little better
        return total

    candidates = [best]
    for gap in best[0].window.width / 2.0 ** np.arange(3, 11):
        groups = shapely.get_parts(
            shapely.union_all(shapely.buffer(parts, gap, join_style="mitre"))
        )
        group, point = tree.query(groups, "intersects")
        heaviest = groups[np.argsort(-np.bincount(group, weights[point], len(groups)))]
        bounds = [shapely.total_bounds(parts[shapely.within(parts, g)]) for g in heaviest[:6]]
        candidates += [_laid_out(bounds[:n], aspect) for n in range(len(bounds), 0, -1)]
    return max(candidates, key=merit)


def _laid_out(bounds: list[Any], aspect: float) -> list[Frame]:
    frames = []
    for (left, top, width, height), each in zip(LAYOUTS[len(bounds)], bounds, strict=True):
        width, height = width * (1 + GUTTER) - GUTTER, height * (1 + 3 * GUTTER) - 3 * GUTTER
        box = (left * (1 + GUTTER), top * (1 + 3 * GUTTER), width, height)
        frames.append(Frame(box, fitted(each, aspect * width / height)))
    return frames


def hotspots(
    shown: DamageMap, count: int, among: Array, side_m: float, clear_within: Any = None
) -> list[Hotspot]:
    """Return the squares with most damaged buildings. No building counts in two.

    With `clear_within`, an outline in pixels, they lie inside it, and one image shows each clearly.
    """
    verdicts, anchors, grid = shown.verdicts, shown.buildings.anchors, shown.buildings.grid
    side = round(side_m / grid.resolution_m)
    damaged = np.flatnonzero(among & (verdicts == Status.DAMAGED))
    if not len(damaged):
        return []
    centres = damaged[:: -(-len(damaged) // MOST_CANDIDATES)]
    counts = scipy.spatial.KDTree(anchors[damaged]).query_ball_point(
        anchors[centres], side / 2, p=np.inf, return_length=True
    )
    is_covered = np.isin(shown.quality, (Quality.CLOUD, Quality.SMOKE, Quality.NO_IMAGERY))
    is_whole_view = ~is_covered & ~shown.assessment.findings.post_only

    def is_clear(window: Window, version: int) -> bool:
        around = window.padded(round(CLOUD_MARGIN_M / grid.resolution_m))
        near = shown.buildings.index.query(shapely.box(*around.bounds))
        near = near[shown.in_area[near]]
        is_seen = is_whole_view[near].all() and (shown.imagery_version[near] == version).all()
        return bool(is_seen and clear_within.contains(shapely.box(*window.bounds)))

    found: list[Hotspot] = []
    for row in centres[np.argsort(-counts, kind="stable")]:
        window = Window.around(anchors[row, 0], anchors[row, 1], side)
        version = int(shown.imagery_version[row])
        if any(window.intersection(spot.window) for spot in found):
            continue
        if clear_within is not None and not is_clear(window, version):
            continue
        here = verdicts[among & holds(window, anchors)]
        centre = grid.from_pixels(shapely.Point(anchors[row]), LONLAT)
        lon, lat = wrapped(shapely.get_coordinates(centre))[0].tolist()
        tallies = int((here == Status.DAMAGED).sum()), int((here != Status.NOT_ASSESSED).sum())
        found.append(Hotspot(window, *tallies, (lon, lat), version))
        if len(found) == count:
            break
    return sorted(found, key=lambda spot: -spot.damaged)
