"""Share the people of a population raster out over the buildings."""

from typing import Any, NamedTuple

import numpy as np
import rasterio.features
import scipy
import shapely

from damagemap.inputs.buildings import Buildings
from damagemap.inputs.extras.population import PopulationGrid
from tiles.grid import LONLAT, Array, reproject, reproject_xy

FEWEST_CELLS = 4


class Residents(NamedTuple):
    """Where a source's people live. Those who are in neither field live off the map."""

    of_building: Array  # NaN where the source has no value
    without_building: float  # on mapped ground, in cells with no building
    total: float


def share_out(grid: PopulationGrid, buildings: Buildings, coverage: Any) -> Residents:
    """Give each cell's people to its buildings, by their areas.

    A cell at the edge of the mapped ground keeps some people for buildings that are not listed.
    """

    def in_cells(xy: Array) -> Array:
        return np.column_stack(~grid.transform * xy.T)

    mapped = shapely.transform(reproject(coverage.segmentize(0.005), LONLAT, grid.crs), in_cells)
    mapped = shapely.make_valid(mapped)
    shapely.prepare(mapped)
    shares = _covered_shares(mapped, grid.people.shape)

    xy = in_cells(reproject_xy(buildings.lonlat, LONLAT, grid.crs))
    cols, rows = np.floor(xy).astype(int).T
    height, width = grid.people.shape
    has_cell = (cols >= 0) & (cols < width) & (rows >= 0) & (rows < height)
    is_mapped = shapely.intersects_xy(mapped, *xy.T).astype(int)
    part = is_mapped[has_cell], rows[has_cell], cols[has_cell]
    sizes, (built, listed) = buildings.area_m2[has_cell] + 1e-9, np.zeros((2, 2, height, width))
    np.add.at(built, part, sizes)
    np.add.at(listed, part, 1)
    shares = _mapped_shares_of_people(grid.people, shares, built, listed)
    of_part = np.stack([grid.people * (1 - shares), grid.people * shares])

    people = np.full(len(buildings), np.nan)
    people[has_cell] = of_part[part] * sizes / built[part]
    return Residents(people, float(of_part[1][built[1] == 0].sum()), grid.total)


def _mapped_shares_of_people(people: Array, covered: Array, built: Array, listed: Array) -> Array:
    """Return the share of each cell's people who live on its mapped part.

    `built` and `listed` are the area and the number of buildings off the mapped ground, and on it.
    A regression over the built cells tells how many people go with those, and with bare ground.
    """
    is_built = listed[1] > 0
    if is_built.sum() < FEWEST_CELLS:
        return covered
    terms = np.stack([built.sum(0), listed.sum(0), covered, 1 - covered], -1)
    rates = scipy.optimize.nnls(terms[is_built], people[is_built])[0]
    inside = np.stack([built[1], listed[1], covered], -1) @ rates[:3]
    return np.where(is_built & (inside > 0), inside / (terms @ rates).clip(1e-12), covered)


def _covered_shares(outline: Any, shape: tuple[int, ...]) -> Array:
    """Return how much of each cell lies within an outline that is given in cells."""
    shares: Array = rasterio.features.rasterize([outline], shape, all_touched=True).astype(float)
    rows, cols = np.nonzero(shares)
    cells = shapely.box(cols, rows, cols + 1, rows + 1)
    edge = ~shapely.contains(outline, cells)
    shares[rows[edge], cols[edge]] = shapely.area(shapely.intersection(cells[edge], outline))
    return shares
