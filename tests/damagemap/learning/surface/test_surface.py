"""The surface and its zones, on made-up features."""

from types import SimpleNamespace

import numpy as np
import pytest
import shapely
from affine import Affine

from damagemap.inputs.extras.population import PopulationGrid
from damagemap.learning.surface.learning import Judged, learn_surface, score_ground
from damagemap.learning.surface.scan import Scan
from damagemap.results.places.zones import find_zones
from tiles.cog import FULL_SCALE, NODATA
from tiles.grid import Grid

CELL, RNG = (0, 0), np.random.default_rng
ROWS, COLS = np.indices((64, 64))
IS_BUILT, IS_FLOODED = (ROWS % 2 + COLS % 2) == 0, COLS < 12
PAIR = SimpleNamespace(mapped=shapely.box(0, 0, 512, 512), mapped_cells={CELL})


def chances_from(marked):
    """Houses differ from the ground in one feature, and flooded houses from others in a second."""
    features = RNG(0).normal(size=(64, 64, 8))
    features[..., 0] += 5 * IS_BUILT
    features[..., 1] += 5 * (IS_BUILT & IS_FLOODED)
    scan = SimpleNamespace(seen={CELL: ROWS < 60}, reduction=None, resolution_m=20)
    scan.features = lambda _: features
    scan.features_at = lambda xy: features[*(xy[:, ::-1] // 8).astype(int).T]
    places_px = np.argwhere(IS_BUILT)[:, ::-1] * 8 + 4
    rows = RNG(1).choice(np.flatnonzero(marked[IS_BUILT]), 20, replace=False)
    surface, has_skill = learn_surface(scan, Judged(places_px[rows], np.ones(20, bool)), places_px)
    return dict(score_ground(scan, surface, PAIR))[CELL], has_skill


def test_the_surface_finds_the_damage_and_not_merely_the_houses():
    chances, has_skill = chances_from(IS_FLOODED)
    assert has_skill
    assert (chances[60:] == NODATA).all()
    is_flagged, is_damaged = chances[:60] > FULL_SCALE / 2, (IS_BUILT & IS_FLOODED)[:60]
    assert is_flagged[is_damaged].mean() > 0.9
    assert is_flagged[IS_BUILT[:60] & ~is_damaged].mean() < 0.1
    assert is_flagged[~IS_BUILT[:60]].mean() < 0.05


def test_marks_on_arbitrary_houses_give_a_surface_that_is_known_to_be_weak():
    assert not chances_from(IS_BUILT)[1]


def test_ground_under_a_veil_is_not_judged(tmp_path):
    measures = np.tile([8.0, 16, 150, 80], (7, 8, 1))
    measures[:2, :, :2] /= 10
    np.savez(tmp_path / "a.npz", **{"seen 0 0": ROWS < 60, "measures 0 0": measures.reshape(-1, 4)})
    seen = Scan({CELL: tmp_path / "a.npz"}, None, 0.5).seen[CELL]
    assert np.flatnonzero(seen.any(1))[[0, -1]].tolist() == [16, 55]


def test_a_zone_is_whole_across_cells_and_has_its_people():
    west, east = np.zeros((2, 64, 64), np.uint8)
    west[10:20, 54:], east[10:20, :10], east[40, 40], east[50:] = 150, 250, 250, NODATA
    grid = Grid("EPSG:32631", 0.5)
    surface = {(2000, -400): west, (2001, -400): east}
    assessment = SimpleNamespace(surface=surface, buildings=SimpleNamespace(grid=grid))
    people = PopulationGrid(
        np.full((9, 9), 50.0), Affine(100, 0, 512e3, 0, -100, 102.5e3), grid.crs, 0
    )
    (zone,) = find_zones(assessment, people).itertuples()
    assert (zone.area_m2, zone.damage_prob) == (80 * 40, 0.8)
    assert zone.people == pytest.approx(50 * 0.32, abs=0.1)
