"""Zones: polygons of the ground that the surface calls damaged."""

import numpy as np
import pandas as pd
import rasterio.features
import scipy
import shapely
from affine import Affine

from damagemap.inputs.extras.population import PopulationGrid
from damagemap.results.store.assessment import Assessment
from tiles.cog import FULL_SCALE, NODATA
from tiles.grid import CELL_PX, LONLAT, Array, reproject

SMALLEST_M2 = 100  # about a house


def find_zones(assessment: Assessment, population: PopulationGrid | None) -> pd.DataFrame:
    """Return each zone's `outline` in pixels, `damage_prob`, `area_m2` and any `people`."""
    grid, (pieces, chances) = assessment.buildings.grid, _pieces(assessment)
    outlines = shapely.get_parts(shapely.union_all(pieces))
    outlines = outlines[shapely.area(outlines) * grid.resolution_m**2 >= SMALLEST_M2]
    piece, zone = shapely.STRtree(outlines).query(shapely.point_on_surface(pieces), "within")

    def summed(values: Array) -> Array:
        return np.bincount(zone, values[piece], len(outlines))

    areas = shapely.area(pieces)
    zones = pd.DataFrame({"outline": outlines})
    zones["damage_prob"] = (summed(chances * areas) / summed(areas)).round(3)
    zones["area_m2"] = summed(areas).round() * grid.resolution_m**2
    if population:
        zones["people"] = summed(_people_on(grid.from_pixels(pieces, LONLAT), population)).round(1)
    return zones.sort_values("area_m2", ascending=False, kind="stable", ignore_index=True)


def looks_damaged(values: Array) -> Array:
    """Return which of the surface's stored chances are above one half."""
    return np.asarray((values > FULL_SCALE / 2) & (values != NODATA))


def _pieces(assessment: Assessment) -> tuple[Array, Array]:
    """Return the zones' parts in each cell, and the mean chance in each part."""
    pieces, chances = [], []
    for (col, row), values in assessment.surface.items():
        labels, count = scipy.ndimage.label(looks_damaged(values))
        means = scipy.ndimage.mean(values, labels, range(1, count + 1)) / FULL_SCALE
        place = Affine.translation(col * CELL_PX, row * CELL_PX) * Affine.scale(
            CELL_PX / len(values)
        )
        for shape, label in rasterio.features.shapes(labels, labels > 0, transform=place):
            pieces.append(shapely.geometry.shape(shape))
            chances.append(means[int(label) - 1])
    return np.array(pieces, object), np.array(chances)


def _people_on(lonlat: Array, population: PopulationGrid) -> Array:
    """Return the people on each small shape, at the density of the cell under its middle."""
    shapes = reproject(lonlat, LONLAT, population.crs)
    in_cells = shapely.transform(shapes, lambda xy: np.column_stack(~population.transform * xy.T))
    cols, rows = shapely.get_coordinates(shapely.centroid(in_cells)).T
    density = scipy.ndimage.map_coordinates(
        np.nan_to_num(population.people), [rows // 1, cols // 1], order=0
    )
    return np.asarray(density * shapely.area(in_cells))
