"""Where people live: a raster of people in each cell, or a column of the footprints."""

import math
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import rasterio.windows
from affine import Affine

from damagemap.inputs.vectors.grades import as_number
from damagemap.inputs.vectors.tables import plain
from tiles.errors import InputError
from tiles.grid import LONLAT, METRES_A_DEGREE, Array, Window, crs_name, reproject
from tiles.source import open_raster, reading

AROUND_DEGREES = 0.1  # later imagery may reach farther
SMALLEST_CELL_M = 90  # a smaller cell often misses the building that its people live in
DENSITY_NAME = re.compile(r"\b(pd|density)\b")


class PopulationGrid(NamedTuple):
    """The cells of a population raster round the map."""

    people: Array
    transform: Affine
    crs: str
    total: float  # of the whole raster


def population_column(footprints: pd.DataFrame, name: str) -> str | None:
    """Return the footprints' column of this name; None if it names a file instead."""
    columns = [column for column in footprints if column != "geometry"]
    for column in columns:
        if plain(column) == plain(name):
            if np.isnan(people_in(footprints[column])).all():
                cause = f"the column {column!r} holds no numbers"
                raise InputError("--population", cause, "Name the column with the people")
            return str(column)
    if not Path(name).is_file():
        fix = "Give a raster" + (f", or one of {', '.join(columns)}" if columns else "")
        raise InputError(name, "is neither a file nor a column of the footprints", fix)
    return None


def people_in(column: pd.Series) -> Array:
    """Read a column of people; NaN where it is blank, negative or no number."""
    numbers = column.map(as_number).to_numpy(float)
    return np.where(np.isfinite(numbers) & (numbers >= 0), numbers, np.nan)


def read_population(path: Path, coverage: Any) -> PopulationGrid:
    """Read the cells round the map, and add up the whole raster block by block."""
    with reading(str(path)), open_raster(str(path)) as raster:
        _require_counts(path, raster)
        crs = crs_name(raster.crs)
        whole = Window(0, 0, raster.width, raster.height)
        if not _window_on(raster, coverage).intersection(whole):
            raise InputError(path, "does not cover the map", "Give the raster of this region")
        around = _window_on(raster, coverage.envelope.buffer(AROUND_DEGREES)).intersection(whole)
        assert around is not None
        window = rasterio.windows.Window(*around)
        people, transform = _counts(raster, window), raster.window_transform(window)
        total = sum(_counts(raster, block).sum() for _, block in raster.block_windows(1))
        cell_m = abs(transform.a) * (METRES_A_DEGREE if raster.crs.is_geographic else 1)

    factor = math.ceil(SMALLEST_CELL_M / cell_m)
    for axis in (0, 1):
        people = np.add.reduceat(people, np.arange(0, people.shape[axis], factor), axis)
    return PopulationGrid(people, transform * Affine.scale(factor), crs, float(total))


def _require_counts(path: Path, raster: Any) -> None:
    fix = "Give a raster of people in each cell, such as WorldPop's counts or GHS-POP"
    if raster.count != 1:
        raise InputError(path, f"has {raster.count} bands", fix)
    if DENSITY_NAME.search(plain(path.stem)):
        raise InputError(path, "is named as a density, in people a square kilometre", fix)
    if not raster.crs:
        raise InputError(path, "has no coordinate system", "Save it again with one")


def _window_on(raster: Any, lonlat: Any) -> Window:
    outline = reproject(lonlat.envelope.segmentize(0.01), LONLAT, crs_name(raster.crs))
    cols, rows = ~raster.transform * np.array(outline.exterior.coords).T
    return Window.covering((cols.min(), rows.min(), cols.max(), rows.max()))


def _counts(raster: Any, window: rasterio.windows.Window) -> Array:
    """Read people. Some rasters mark the sea with a negative number, and do not declare it."""
    values = raster.read(1, window=window, masked=True).astype(float).filled(0)
    return np.where(np.isfinite(values) & (values > 0), values * raster.scales[0], 0)
