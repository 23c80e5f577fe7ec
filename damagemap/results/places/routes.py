"""Choose each team's stops for a day, and the way that leads along them."""

import itertools

import numpy as np
import scipy
import shapely

from tiles.grid import Array

JUMP_M = 2000  # places farther apart than this are not one neighbourhood
HALF_WORTH_M = 500  # a stop that lies so far from a team's others is worth half
FACILITY = 1e6  # the worth of one, which puts it before any other building
ROAD_STEP_M, NEXT_DOOR_M, MOST_DETOUR = 25, 80, 6


def team_stops(xy_m: Array, worth: Array, teams: int, stops: int) -> list[Array]:
    """Return each team's indices into `xy_m`: its facilities, and the most worth near them.

    Each team first takes all that it can in one neighbourhood. Only what is left then makes one
    go to another.
    """
    is_free, routes = np.ones(len(xy_m), bool), [list[int]() for _ in range(teams)]

    def grow(route: list[int], reach_m: float) -> None:
        away_m = scipy.spatial.KDTree(xy_m[route]).query(xy_m)[0]
        while len(route) < stops and (is_near := is_free & (away_m <= reach_m)).any():
            route.append(
                best := int(np.where(is_near, worth / (HALF_WORTH_M + away_m), -1).argmax())
            )
            is_free[best] = False
            away_m = np.minimum(away_m, np.hypot(*(xy_m - xy_m[best]).T))

    square_of = np.unique(xy_m // HALF_WORTH_M @ (1, 1j), return_inverse=True)[1]
    for route in routes:
        if is_free.any():
            around = np.bincount(square_of, is_free * worth**2)[square_of]
            route.append(int(np.where(is_free, around + worth, -1).argmax()))
            is_free[route[0]] = False
            grow(route, JUMP_M)
    routes = [route for route in routes if route]
    for row in sorted(np.flatnonzero(is_free & (worth >= FACILITY)), key=lambda row: -worth[row]):
        # It goes to the nearest team, in place of that team's least worthy stop.
        have_room = [each for each in routes if len(each) < stops or worth[each].min() < FACILITY]
        if have_room:
            route = min(have_room, key=lambda each: np.hypot(*(xy_m[each] - xy_m[row]).T).min())
            if len(route) == stops:
                is_free[route.pop(worth[route].argmin())] = True
            route.append(int(row))
            is_free[row] = False
    for route in routes:
        grow(route, np.inf)
    while len(routes) < teams and len(longest := max(routes, key=len)) > 1:
        longest[:] = np.take(
            longest, xy_m[longest, np.ptp(xy_m[longest], axis=0).argmax()].argsort()
        )
        routes.append(longest[len(longest) // 2 :])
        del longest[len(longest) // 2 :]
    return list(map(np.array, routes))


class Roads:
    """A network of lines. Where it has no way between two places, the way is a straight line."""

    def __init__(self, lines_m: Array, stops_m: Array) -> None:
        around = shapely.multipoints(stops_m).envelope.buffer(JUMP_M).bounds
        crossing = shapely.union_all(shapely.clip_by_rect(lines_m, *around))
        xy, line = shapely.get_coordinates(
            shapely.get_parts(crossing.segmentize(ROAD_STEP_M)), return_index=True
        )
        self._stops = stops_m
        self.distances = straight = scipy.spatial.distance.cdist(stops_m, stops_m)
        self._is_by_road = np.zeros(straight.shape, bool)
        if not len(xy):
            return
        self._nodes, node = np.unique(xy.round(), axis=0, return_inverse=True)
        ends = np.unique(np.column_stack([node[:-1], node[1:]])[line[:-1] == line[1:]], axis=0).T
        lengths = np.hypot(*(self._nodes[ends[0]] - self._nodes[ends[1]]).T)
        graph = scipy.sparse.csr_array((lengths, tuple(ends)), (len(self._nodes),) * 2)
        to_road, self._gates = scipy.spatial.KDTree(self._nodes).query(stops_m)
        along, self._before = scipy.sparse.csgraph.dijkstra(graph, False, self._gates, True)
        by_road = along[:, self._gates] + to_road + to_road[:, None]
        self._is_by_road = (straight > NEXT_DOOR_M) & (by_road < MOST_DETOUR * straight)
        self.distances = np.where(self._is_by_road, by_road, straight)

    def way(self, order: Array) -> Array:
        """Return the line that leads along these stops."""
        points = [self._stops[order[0]]]
        for start, end in itertools.pairwise(order):
            node = self._gates[start] if self._is_by_road[start, end] else -1
            while node >= 0:
                points.append(self._nodes[node])
                node = self._before[end, node]
            points.append(self._stops[end])
        return np.array(points)


def walking_order(between: Array) -> Array:
    """Return a short path through all places: to the nearest each time, and then improved by 2-opt.

    `between` has their distances. One more place, at no distance from any, leaves both ends free.
    """
    distances, count = np.pad(between, (0, 1)), len(between)
    path, is_left = [count], np.r_[np.ones(count, bool), False]
    while is_left.any():
        path.append(int(np.where(is_left, distances[path[-1]], np.inf).argmin()))
        is_left[path[-1]] = False
    tour, is_shorter = np.r_[path, count], True
    while is_shorter:
        is_shorter = False
        for start in range(1, count):
            before = tour[start - 1]
            first = tour[start]
            lasts = tour[start:-1]
            afters = tour[start + 1 :]
            now = distances[before, first] + distances[lasts, afters]
            gains = now - distances[before, lasts] - distances[first, afters]
            if gains.max() > 1e-6:
                end = start + gains.argmax() + 1
                tour[start:end], is_shorter = tour[start:end][::-1].copy(), True
    return np.asarray(tour[1:-1])
