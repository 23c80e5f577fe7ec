"""probability.tif: each building's probability over the surface's, drawn cell by cell."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import shapely

from damagemap.outputs.metadata import metadata_of
from damagemap.results.damage_map import DamageMap
from damagemap.results.summary import Summary
from tiles.cog import NODATA, quantise, write_probability_cog
from tiles.drawing import fill_outline
from tiles.grid import LONLAT, Array, Cell, Window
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

    def draw(cell: Cell) -> Array:
        window, ground = Window.of_cell(cell), surface.get(cell, np.full((1, 1), NODATA, np.uint8))
        canvas: Array = cv2.resize(ground.clip(1), window.shape, interpolation=cv2.INTER_NEAREST)
        rows = buildings.index.query(shapely.box(*window.bounds))
        rows = rows[damage_map.is_building[rows]]
        # Where outlines overlap, the higher probability shows.
        for row in sorted(rows, key=lambda row: (values[row] != NODATA, values[row])):
            fill_outline(canvas, buildings.outlines[row], window, int(values[row]))
        return canvas

    bounds = shapely.bounds(buildings.outlines[values != NODATA])
    built = {cell for box in bounds.tolist() for cell in Window.covering(box).cells()}
    return {cell: partial(draw, cell) for cell in sorted(built | surface.keys())}
