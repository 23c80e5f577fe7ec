"""The synthetic town, saved in other ways."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
from rasterio.transform import array_bounds
from rasterio.warp import Resampling, calculate_default_transform, reproject

import damagemap
from damagemap.inputs.synthetic_town import CRS, ORIGIN

QUICK = damagemap.Settings(learner="nsu")  # a closed form, so no training time


def changed(inputs, **changes):
    return damagemap.Inputs.model_validate(inputs.model_dump() | changes)


def quick_map(inputs, out, **changes):
    return damagemap.map_damage(changed(inputs, **changes), out, settings=QUICK)


def truth_of(inputs):
    return Path(inputs.post).with_name("synthetic-truth.gpkg")


def agreement(run, other):
    return (run.buildings()["status"] == other.buildings()["status"]).mean()


def write_image(path, pixels, crs=CRS, transform=ORIGIN, driver="GTiff", then=None, **options):
    """`pixels` is (rows, columns, bands); `then` may set tags on the open file."""
    height, width, count = pixels.shape
    path.parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(
        path, "w", driver, width, height, count, crs, transform, pixels.dtype, **options
    ) as raster:
        if then:
            then(raster)
        raster.write(pixels.transpose(2, 0, 1))
    return path


def write_warped(path, pixels, crs, source=ORIGIN, transform=None, shape=None, coarser=1):
    if transform is None:
        size = pixels.shape[1::-1]
        bounds = array_bounds(*pixels.shape[:2], source)
        transform, width, height = calculate_default_transform(CRS, crs, *size, *bounds)
        transform = transform * transform.scale(coarser)
        shape = (height // coarser, width // coarser)
    warped = np.zeros((3, *shape), np.uint8)
    reproject(
        pixels.transpose(2, 0, 1),
        warped,
        src_transform=source,
        src_crs=CRS,
        dst_transform=transform,
        dst_crs=crs,
        dst_nodata=0,
        resampling=Resampling.cubic,
    )
    return write_image(path, warped.transpose(1, 2, 0), crs, transform, nodata=0)


def probabilities(run):
    with rasterio.open(run.folder / "probability.tif") as raster:
        return raster.read().tobytes()


def fill_in(sheet, town, graded=False):
    """Answer a review's or an audit's sheet from the town's truth."""
    table = pd.read_csv(sheet)
    damaged = town.damaged[table["building_id"] - 1]
    table.assign(answer=np.where(damaged, "destroyed" if graded else "damaged", "intact")).to_csv(
        sheet, index=False
    )
    return sheet


def points_on(town, rows, path, **columns):
    points = town.truth().centroid.iloc[rows].to_crs(4326).reset_index(drop=True)
    gpd.GeoDataFrame(columns, geometry=points).to_file(path)
    return path


def wards(town, *names):
    """Strips from west to east. The last reaches far off the scene."""
    west, south, east, north = town.truth().total_bounds + (-20, -20, 20, 20)
    edges = np.linspace(west, east, len(names) + 1) + np.r_[np.zeros(len(names)), 1000]
    return gpd.GeoDataFrame(
        {"name": names}, geometry=shapely.box(edges[:-1], south, edges[1:], north), crs=CRS
    )
