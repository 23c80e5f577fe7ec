"""probability.tif: each building's probability over the surface's, drawn cell by cell."""

from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import shapely

from damagemap.outputs.metadata import metadata_of
from damagemap.results.damage_map import DamageMap
from damagemap.results.summary import Summary
from tiles.cog import NODATA, quantise, write_probability_cog
from tiles.drawing import Polygons
from tiles.grid import CELL_PX, LONLAT, Array, Cell, Window
from tiles.pair import cells_touching


def write_raster(path: Path, summary: Summary) -> None:
    """Write the probability of damage as a COG, cell by cell."""
    damage_map, tags = summary.shown, metadata_of(summary)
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
    buildings, surface = damage_map.buildings, damage_map.assessment.surface
    # Only a person's word makes damage impossible.
    values = quantise(damage_map.final_probability()).clip(~damage_map.labels.known)

    polygons = Polygons(buildings.outlines)

    def draw(cell: Cell) -> Array:
        window, ground = Window.of_cell(cell), surface.get(cell, np.full((1, 1), NODATA, np.uint8))
        canvas: Array = cv2.resize(ground.clip(1), window.shape, interpolation=cv2.INTER_NEAREST)
        rows = buildings.index.query(shapely.box(*window.bounds))
        rows = rows[damage_map.is_building[rows]]
        # Where outlines overlap, the higher probability shows.
        rows = rows[np.argsort(values[rows] + 1, kind="stable")]  # no data, which is 255, first
        return polygons.fill(canvas, window, rows, values[rows])

    corners = shapely.bounds(buildings.outlines[values != NODATA]).reshape(-1, 2, 2) / CELL_PX
    spans = np.c_[np.floor(corners[:, 0]), np.ceil(corners[:, 1])].astype(int).tolist()
    built = {
        cell
        for left, top, right, bottom in set(map(tuple, spans))
        for cell in product(range(left, right), range(top, bottom))
    }
    return {cell: partial(draw, cell) for cell in sorted(built | surface.keys())}
