"""Share the buildings to visit among teams, and put each team's in walking order."""

import numpy as np
import scipy

from tiles.grid import Array

MOST_STOPS = 2000  # of one team


def team_routes(xy: Array, teams: int) -> list[Array]:
    """Return each team's indices into `xy`. The teams get as many stops each, to within one."""
    return [part[walking_order(xy[part])] for part in _compact_parts(xy, np.arange(len(xy)), teams)]


def _compact_parts(xy: Array, rows: Array, parts: int) -> list[Array]:
    """Cut the places in two across their longest axis, again and again."""
    if parts == 1:
        return [rows]
    centred = xy[rows] - xy[rows].mean(0)
    along = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1]
    half = parts // 2
    first, rest = np.split(rows[np.argsort(along, kind="stable")], [len(rows) * half // parts])
    return _compact_parts(xy, first, half) + _compact_parts(xy, rest, parts - half)


def walking_order(xy: Array) -> Array:
    """Return a short path through all places: to the nearest each time, and then improved by 2-opt.

    Distances are straight lines. One more place, at no distance from any, leaves both ends free.
    """
    distances = np.pad(scipy.spatial.distance.cdist(xy, xy), (0, 1))
    path, is_left = [len(xy)], np.r_[np.ones(len(xy), bool), False]
    while is_left.any():
        path.append(int(np.where(is_left, distances[path[-1]], np.inf).argmin()))
        is_left[path[-1]] = False
    tour, is_shorter = np.r_[path, len(xy)], True
    while is_shorter:
        is_shorter = False
        for start in range(1, len(xy)):
            before, first, lasts, afters = (
                tour[start - 1],
                tour[start],
                tour[start:-1],
                tour[start + 1 :],
            )
            now = distances[before, first] + distances[lasts, afters]
            gains = now - distances[before, lasts] - distances[first, afters]
            if gains.max() > 1e-6:
                end = start + gains.argmax() + 1
                tour[start:end], is_shorter = tour[start:end][::-1].copy(), True
    return np.asarray(tour[1:-1])
