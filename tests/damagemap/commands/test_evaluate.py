from types import SimpleNamespace

import numpy as np
import pytest
import shapely

from damagemap.commands.evaluate import _score_found
from damagemap.inputs.vectors.schemes import Role
from tests.towns import outlined
from tiles.grid import Grid


def test_each_building_is_matched_by_one_polygon_only(monkeypatch):
    monkeypatch.setattr("damagemap.commands.evaluate._pixel_ap", lambda *_: 0)
    grid = Grid("EPSG:32631", 0.5)
    houses = np.array([shapely.box(x, 0, x + 20, 20) for x in (0, 100, 124)])
    # Two halves of the first house, and one polygon over both of the others.
    polygons = np.array([shapely.box(a, 0, b, 20) for a, b in ((0, 9), (11, 20), (100, 144))])
    found = SimpleNamespace(
        buildings=outlined(polygons, grid),
        probability=np.array([0.9, 0.8, 0.7]),
        threshold=0.5,
        verdicts=np.array([1, 1, 2]),
    )
    roles = np.full(3, Role.DAMAGED, object)
    scores = _score_found(found, np.zeros(3, bool), outlined(houses, grid), roles)
    assert (scores["precision"], scores["recall"]) == pytest.approx((2 / 3, 2 / 3))
    assert (scores["wrongly_damaged"], scores["uncertain"]) == (1, 1)
