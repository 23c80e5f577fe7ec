"""probability.tif: each building's probability, drawn cell by cell."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import shapely

from damagemap.derive.damage_map import DamageMap
from damagemap.store.assessment import unpack_seen
from tiles.cog import NODATA, quantise, write_probability_cog
from tiles.drawing import fill_outline
from tiles.grid import LONLAT, Array, Cell, Window
from tiles.pair import cells_touching

EDGE_BLUR_PX = 3
MARGIN_PX = 4 * EDGE_BLUR_PX


def write_raster(path: Path, damage_map: DamageMap, tags: dict[str, str]) -> None:
    """Write the probability of damage as a COG, cell by cell."""
    grid, cells = damage_map.buildings.grid, drawn_cells(damage_map)
    # Half a pixel less, so that rounding adds no row of cells.
    mapped = shapely.make_valid(grid.to_pixels(damage_map.coverage, LONLAT))
    inner = mapped.buffer(-0.5)
    extent = [*cells_touching(mapped if inner.is_empty else inner), *cells]
    write_probability_cog(
        path, grid, extent, ((cell, draw()) for cell, draw in cells.items()), tags
    )


def drawn_cells(damage_map: DamageMap) -> dict[Cell, Callable[[], Array]]:
    """Return the cells that hold any value, each with the function that draws it."""
    buildings = damage_map.buildings
    values = quantise(damage_map.final_probability())

    def rows_in(window: Window) -> list[int]:
        """Return the buildings in drawing order, so that the higher probability shows."""
        rows = buildings.index.query(shapely.box(*window.bounds))
        rows = rows[damage_map.is_building[rows]]
        return sorted(rows, key=lambda row: (values[row] != NODATA, values[row]))

    def drawn(window: Window, background: int) -> Array:
        canvas = np.full(window.shape, background, np.uint8)
        for row in rows_in(window):
            if values[row] != NODATA:
                fill_outline(canvas, buildings.outlines[row], window, int(values[row]))
        return canvas

    def with_soft_edges(cell: Cell, seen: bytes) -> Array:
        """Blur the edges, because a found outline is only an estimate."""
        whole = Window.of_cell(cell)
        window = whole.padded(MARGIN_PX)
        soft = cv2.GaussianBlur(drawn(window, 0), (0, 0), EDGE_BLUR_PX)[whole.within(window)]
        hidden = (~unpack_seen(seen)).view(np.uint8) * np.uint8(NODATA)
        for row in rows_in(whole):  # a building has a value all over, or nowhere
            is_unknown = int(values[row] == NODATA)
            fill_outline(hidden, buildings.outlines[row], whole, is_unknown * NODATA)
        return np.asarray(np.maximum(soft, hidden))

    if ground := damage_map.assessment.ground:
        return {cell: partial(with_soft_edges, cell, seen) for cell, seen in ground.items()}
    bounds = shapely.bounds(buildings.outlines[values != NODATA])
    built = sorted({cell for box in bounds.tolist() for cell in Window.covering(box).cells()})
    return {cell: partial(drawn, Window.of_cell(cell), NODATA) for cell in built}
