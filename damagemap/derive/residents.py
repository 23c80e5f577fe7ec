"""Share the people of a population raster out over the buildings."""

from typing import Any, NamedTuple

import numpy as np
import rasterio.features
import shapely

from damagemap.inputs.buildings import Buildings
from damagemap.inputs.population import PopulationGrid
from tiles.grid import LONLAT, Array, reproject, reproject_xy


class Residents(NamedTuple):
    """Where a source's people live. Those who are in neither field live off the map."""

    of_building: Array  # NaN where the source has no value
    without_building: float  # on mapped ground, in cells with no building
    total: float


def share_out(grid: PopulationGrid, buildings: Buildings, coverage: Any) -> Residents:
    """Give each cell's people to its buildings, by their areas.

    The mapped part of a cell and the rest of it each keep their share of its people.
    """

    def in_cells(xy: Array) -> Array:
        return np.column_stack(~grid.transform * xy.T)

    mapped = shapely.transform(reproject(coverage.segmentize(0.005), LONLAT, grid.crs), in_cells)
    mapped = shapely.make_valid(mapped)
    shapely.prepare(mapped)
    shares = _covered_shares(mapped, grid.people.shape)
    of_part = np.stack([grid.people * (1 - shares), grid.people * shares])

    xy = in_cells(reproject_xy(buildings.lonlat, LONLAT, grid.crs))
    cols, rows = np.floor(xy).astype(int).T
    height, width = grid.people.shape
    has_cell = (cols >= 0) & (cols < width) & (rows >= 0) & (rows < height)
    is_mapped = shapely.intersects_xy(mapped, *xy.T).astype(int)
    part = is_mapped[has_cell], rows[has_cell], cols[has_cell]
    sizes, built = buildings.area_m2[has_cell] + 1e-9, np.zeros_like(of_part)
    np.add.at(built, part, sizes)

    people = np.full(len(buildings), np.nan)
    people[has_cell] = of_part[part] * sizes / built[part]
    return Residents(people, float(of_part[1][built[1] == 0].sum()), grid.total)


def _covered_shares(outline: Any, shape: tuple[int, ...]) -> Array:
    """Return how much of each cell lies within an outline that is given in cells."""
    shares: Array = rasterio.features.rasterize([outline], shape, all_touched=True).astype(float)
    rows, cols = np.nonzero(shares)
    cells = shapely.box(cols, rows, cols + 1, rows + 1)
    edge = ~shapely.contains(outline, cells)
    shares[rows[edge], cols[edge]] = shapely.area(shapely.intersection(cells[edge], outline))
    return shares
