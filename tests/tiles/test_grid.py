import numpy as np
import pytest
import shapely
from hypothesis import example, given
from hypothesis import strategies as st

from tiles.grid import (
    CELL_PX,
    LONLAT,
    Grid,
    Window,
    cell_at,
    group_into_blocks,
    metric_crs,
    wrapped,
)

places, sides = st.integers(-3000, 3000), st.integers(1, 1500)
windows = st.builds(Window, places, places, sides, sides)
cells = st.tuples(st.integers(-9, 9), st.integers(-9, 9))


@given(windows)
def test_a_windows_cells_tile_it_exactly(window):
    covered = np.zeros(window.shape, int)
    for cell in window.cells():
        covered[Window.of_cell(cell).intersection(window).within(window)] += 1
    assert (covered == 1).all()


@given(windows, windows)
def test_intersection_agrees_with_geometry(a, b):
    shared = shapely.box(*a.bounds).intersection(shapely.box(*b.bounds))
    part = a.intersection(b)
    assert (part.bounds if part else None) == (shared.bounds if shared.area else None)


@given(st.floats(-1e6, 1e6), st.floats(-1e6, 1e6), sides)
def test_a_window_around_a_point_is_centred_on_it(col, row, size):
    window = Window.around(col, row, size)
    assert abs(window.col + size / 2 - col) <= 0.5 + 1e-9
    assert abs(window.row + size / 2 - row) <= 0.5 + 1e-9


@given(places, places)
def test_a_point_lies_in_its_cell(col, row):
    assert Window.of_cell(cell_at(col + 0.5, row + 0.5)).intersection(Window(col, row, 1, 1))


@given(st.sets(cells), st.integers(1, 8))
def test_blocks_hold_each_cell_once_and_stay_within_their_size(wanted, side):
    blocks = group_into_blocks(wanted, side * CELL_PX)
    assert sorted(cell for block in blocks for cell in block) == sorted(wanted)
    assert all(np.ptp(block, axis=0).max() < side for block in blocks)


@given(st.floats(-179, 179), st.floats(-79, 83), st.sampled_from([0.3, 0.5, 2]))
@example(-170, -19, 0.5)  # Niue, whose longitude is held as 190
def test_pixels_and_degrees_convert_both_ways(lon, lat, resolution_m):
    grid = Grid(metric_crs(LONLAT, lon, lat), resolution_m)
    back = grid.from_pixels(grid.to_pixels(shapely.Point(lon, lat), LONLAT), LONLAT)
    assert wrapped(np.array([back.x, back.y])) == pytest.approx((lon, lat), abs=1e-7)


@pytest.mark.parametrize(
    ("crs", "expected"),
    [("EPSG:3857", "EPSG:32610"), ("EPSG:2226", "EPSG:32610"), ("EPSG:26910", "EPSG:26910")],
)
def test_only_true_metres_are_kept(crs, expected):
    assert metric_crs(crs, -122.7, 38.4) == expected
