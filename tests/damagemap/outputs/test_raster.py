from types import SimpleNamespace

import numpy as np
import shapely

from damagemap.outputs.gis.raster import drawn_cells
from tests.towns import outlined
from tiles.cog import FULL_SCALE, NODATA
from tiles.grid import Grid


def drawn(surface):
    """Draw three buildings: not assessed, cleared by the model, and cleared by a person."""
    outlines = shapely.box(180, [100, 200, 300], 260, [160, 260, 360])
    result = SimpleNamespace(
        buildings=outlined(outlines, Grid("EPSG:32631", 0.5)),
        is_building=np.ones(3, bool),
        labels=SimpleNamespace(known=np.array([False, False, True])),
        final_probability=lambda: np.array([np.nan, 1e-5, 0]),
        assessment=SimpleNamespace(surface=surface),
    )
    return drawn_cells(result)[0, 0]()


def test_ground_that_was_not_judged_has_no_value_and_only_a_person_gives_zero():
    assert drawn({})[[130, 230, 330, 430], 220].tolist() == [NODATA, 1, 0, NODATA]


def test_buildings_lie_over_the_surface():
    chances = np.full((64, 64), FULL_SCALE, np.uint8)
    chances[60], chances[62] = 0, NODATA
    rows = [130, 230, 330, 430, 60 * 8, 62 * 8]
    assert drawn({(0, 0): chances})[rows, 220].tolist() == [NODATA, 1, 0, FULL_SCALE, 1, NODATA]
