"""Which parts of an event a printed map shows: its panels, and its worst-hit places."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import shapely

from damagemap.core.status import Status
from damagemap.run.damage_map import DamageMap
from tiles.grid import LONLAT, Array, Window, wrapped

LEAST_FILLED = 0.2  # a panel that is emptier than this is split into several
WELL_FILLED = 0.55
PANEL_GRID = (3, 2)
NEIGHBOURHOOD_M = 250


class Hotspot(NamedTuple):
    window: Window
    damaged: int
    assessed: int
    lonlat: tuple[float, float]
    imagery_version: int  # that most of its damaged buildings rest on


def fitted(bounds: Sequence[float], aspect: float, margin: float = 1.08) -> Window:
    """The window of this width over height that holds the bounds."""
    left, top, right, bottom = bounds
    width = margin * max(right - left, (bottom - top) * aspect, 1)
    return _centred((left + right) / 2, (top + bottom) / 2, width, aspect)


def _centred(col: float, row: float, width: float, aspect: float) -> Window:
    return Window(
        round(col - width / 2),
        round(row - width / aspect / 2),
        max(round(width), 1),
        max(round(width / aspect), 1),
    )


def panel_windows(shown: DamageMap, coverage_px: Any, aspect: float) -> list[Window]:
    """One window; or, for scattered scenes, several at one scale, where they hold most damage."""
    whole = fitted(coverage_px.bounds, aspect)
    inside = shapely.contains_xy(coverage_px, *shown.buildings.anchors.T)
    if (
        shapely.get_num_geometries(coverage_px) == 1
        or _filled([whole], coverage_px) >= LEAST_FILLED
        or not inside.any()
    ):
        return [whole]
    weights = np.where(shown.verdicts() == Status.DAMAGED, 1, 0.02)[inside]
    width, (across, down) = float(whole.width), PANEL_GRID
    while True:
        width /= 1.25
        windows = _heaviest(
            shown.buildings.anchors[inside], weights, width, aspect * down / across, across * down
        )
        windows = [_recentred(window, coverage_px) for window in windows]
        if _filled(windows, coverage_px) >= WELL_FILLED or width < 800:
            return windows


def _filled(windows: list[Window], coverage_px: Any) -> float:
    return float(
        np.mean(
            [
                shapely.clip_by_rect(coverage_px, *w.bounds).area / (w.width * w.height)
                for w in windows
            ]
        )
    )


def _recentred(window: Window, coverage_px: Any) -> Window:
    left, top, right, bottom = shapely.box(*window.bounds).intersection(coverage_px).bounds
    return _centred(
        (left + right) / 2, (top + bottom) / 2, window.width, window.width / window.height
    )


def _heaviest(
    xy: Array, weights: Array, width: float, aspect: float, count: int, apart: float = 0.5
) -> list[Window]:
    """Windows that hold the most weight, each of what lies `apart` sides from the ones before."""
    size = np.array([width, width / aspect])
    windows: list[Window] = []
    while len(xy) and len(windows) < count:
        candidates = []
        for offset in itertools.product((0, 0.5), repeat=2):
            squares = np.floor(xy / size + offset).astype(np.int64)
            _, square = np.unique(squares[:, 0] * 2**32 + squares[:, 1], return_inverse=True)
            totals = np.bincount(square, weights)
            candidates.append((totals.max(), square == totals.argmax()))
        held = xy[max(candidates, key=lambda candidate: candidate[0])[1]]
        centre = (held.min(0) + held.max(0)) / 2
        windows.append(_centred(centre[0], centre[1], width, aspect))
        rest = (np.abs(xy - centre) > size * apart).any(1)
        xy, weights = xy[rest], weights[rest]
    return windows


def holds(window: Window, xy: Array) -> Array:
    return np.asarray(((xy >= window.bounds[:2]) & (xy < window.bounds[2:])).all(1))


def hotspots(
    shown: DamageMap, count: int, among: Array | None = None, side_m: float = NEIGHBOURHOOD_M
) -> list[Hotspot]:
    """The neighbourhoods with most damaged buildings. No building counts in two."""
    verdicts = shown.verdicts()
    anchors = shown.buildings.anchors
    grid = shown.buildings.grid
    free = np.ones(len(shown), bool) if among is None else among.copy()
    damaged = anchors[free & (verdicts == Status.DAMAGED)]
    found = []
    for window in _heaviest(
        damaged, np.ones(len(damaged)), side_m / grid.resolution_m, 1, count, apart=1.5
    ):
        here = free & holds(window.padded(1), anchors)
        free &= ~here
        centre = grid.from_pixels(shapely.box(*window.bounds).centroid, LONLAT)
        lon, lat = wrapped(shapely.get_coordinates(centre))[0].tolist()
        versions = shown.imagery_version[here & (verdicts == Status.DAMAGED)]
        found.append(
            Hotspot(
                window,
                int((verdicts[here] == Status.DAMAGED).sum()),
                int((verdicts[here] != Status.NOT_ASSESSED).sum()),
                (lon, lat),
                int(np.bincount(versions, minlength=1).argmax()),
            )
        )
    return sorted(found, key=lambda spot: -spot.damaged)
