from types import SimpleNamespace

import numpy as np
import shapely

from damagemap.outputs.raster import drawn_cells
from damagemap.store.assessment import pack_seen
from tests.towns import outlined
from tiles.cog import FULL_SCALE, NODATA
from tiles.grid import CELL_PX, Grid


def test_a_found_building_at_the_edge_of_cloud_has_a_value_all_over_or_nowhere():
    seen = np.indices((CELL_PX, CELL_PX))[1] < 200
    outlines = np.array([shapely.box(180, top, 260, top + 60) for top in (100, 300)])
    result = SimpleNamespace(
        buildings=outlined(outlines, Grid("EPSG:32631", 0.5)),
        is_building=np.ones(2, bool),
        final_probability=lambda: np.array([np.nan, 1.0]),
        assessment=SimpleNamespace(ground={(0, 0): pack_seen(seen)}),
    )
    values = drawn_cells(result)[0, 0]()
    assert (values[100:160, 180:260] == NODATA).all()
    assert (values[312:348, 192:248] == FULL_SCALE).all()
    assert values[230, [190, 230]].tolist() == [0, NODATA]
