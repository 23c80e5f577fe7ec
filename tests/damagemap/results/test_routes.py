"""Which stops each team gets, and the way along them."""

import numpy as np
import shapely
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist

from damagemap.results.places.routes import FACILITY, Roads, team_stops, walking_order

RNG = np.random.default_rng(0)
VILLAGE = np.arange(300) // 100
XY_M = 20_000 * VILLAGE[:, None] + RNG.normal(0, 150, (300, 2))
WORTH = RNG.random(300)


def test_each_team_stays_in_one_village_and_takes_its_worthiest_stops():
    routes = team_stops(XY_M, WORTH, 3, 40)
    assert len(set(np.concatenate(routes))) == 120
    assert [len(set(VILLAGE[route])) for route in routes] == [1, 1, 1]
    assert WORTH[np.concatenate(routes)].mean() > 0.7


def test_every_facility_is_visited_first_wherever_it_lies():
    worth = WORTH + FACILITY * np.isin(np.arange(300), (5, 205))
    (route,) = team_stops(XY_M, worth, 1, 10)
    assert len(route) == 10
    assert {5, 205} <= set(route)


def test_a_route_is_little_longer_than_the_shortest_tree_through_its_stops():
    between = cdist(XY_M[::3], XY_M[::3])
    order = walking_order(between)
    assert sorted(order) == list(range(100))
    assert between[order[:-1], order[1:]].sum() < 1.3 * minimum_spanning_tree(between).sum()


def test_the_way_across_a_river_leads_over_the_bridge():
    road = shapely.LineString([(0, 0), (0, 500), (300, 500), (300, 0)])
    roads = Roads(np.array([road]), np.array([(-5.0, 0), (305, 0)]))
    assert round(roads.distances[0, 1]) == 1310
    assert road.buffer(6).contains(shapely.LineString(roads.way(np.array([0, 1]))))
