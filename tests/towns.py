"""The synthetic town, saved in other ways."""

import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
from rasterio.transform import array_bounds
from rasterio.warp import Resampling, calculate_default_transform, reproject

import damagemap
from damagemap.commands.evaluate import average_precision
from damagemap.core.progress import silent
from damagemap.inputs.buildings import OutlineSource, no_buildings, with_outlines
from damagemap.inputs.synthetic_town import CRS, ORIGIN
from damagemap.learning.blocks.cache import BlockCache
from damagemap.outputs.record import run_record
from damagemap.results.snapshot import Snapshot
from damagemap.results.store.state import RunState
from damagemap.results.summary import Summary
from damagemap.run.first_map import open_job
from damagemap.run.pipeline import assess as pipeline
from damagemap.run.pipeline.new_run import start_run

QUICK = damagemap.Settings(learner="nsu")  # a closed form, so no training time


def changed(inputs, **changes):
    return damagemap.Inputs.model_validate(inputs.model_dump() | changes)


def quick_map(inputs, out, **changes):
    return damagemap.map_damage(changed(inputs, **changes), out, settings=QUICK)


class Unwritten(NamedTuple):
    """A map that reads like a Run, and has no files."""

    summary: Summary

    @property
    def shown(self):
        return self.summary.shown

    @property
    def record(self):
        return run_record(self.summary)

    @property
    def counts(self):
        return self.shown.figures.counts

    @property
    def warnings(self):
        return list(map(str, self.summary.notices))

    @property
    def codes(self):
        return [notice.code for notice in self.summary.notices]

    def buildings(self):
        return self.summary.buildings

    def average_precision(self, town):
        judged = self.shown.decided_by_model
        damaged = town.damaged[judged]
        return average_precision(self.shown.probability[judged], damaged, ~damaged, damaged.sum())


@cache
def shared_features():
    return tempfile.TemporaryDirectory()


def assess(inputs, settings=QUICK, model=None, **changes):
    """Map without writing a run. A scene that any test has read before is not read again."""
    state = RunState(Path(shared_features().name))
    job = open_job("learn", changed(inputs, **changes), settings, model, state.folder, silent)
    start_run(state, job)
    pipeline.assess(state, job, BlockCache(state.folder))
    return Unwritten(Snapshot.of(state).summary)


def truth_of(inputs):
    return Path(inputs.post).with_name("synthetic-truth.gpkg")


def agreement(run, other):
    statuses = [each.buildings()["status"].to_numpy(str) for each in (run, other)]
    return (statuses[0] == statuses[1]).mean()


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


def population_raster(town, path, crs=CRS, cell=100, nodata=None):
    """Forty people in every cell, in a raster that reaches beyond the town."""
    west, south, east, north = town.truth().buffer(350).to_crs(crs).total_bounds
    shape = (int((north - south) / cell), int((east - west) / cell), 1)
    people = np.full(shape, 40, np.float32)
    people[0] = -99999
    transform = rasterio.Affine(cell, 0, west, 0, -cell, north)
    return write_image(path, people, crs, transform, nodata=nodata)


def outlined(outlines_px, grid):
    return with_outlines(no_buildings(grid), outlines_px, OutlineSource.FOUND)
