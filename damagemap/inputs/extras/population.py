"""Where people live: rasters, hexagons or points with counts, or a column of the footprints."""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import rasterio.features
import rasterio.windows
import shapely
from affine import Affine

from damagemap.core.notices import Notice
from damagemap.inputs.vectors.coordinates import coordinate_columns
from damagemap.inputs.vectors.formats import SUFFIXES, scratch_for, unpack
from damagemap.inputs.vectors.grades import as_number
from damagemap.inputs.vectors.layers import Layer, LocationHint, read_layer
from damagemap.inputs.vectors.tables import column_named, plain
from tiles.errors import InputError
from tiles.grid import LONLAT, METRES_A_DEGREE, Array, Window, crs_name, reproject, reproject_xy
from tiles.source import open_raster, reading

AROUND_DEGREES = 0.1  # later imagery may reach farther
SMALLEST_CELL_M = 90  # a smaller cell often misses the building that its people live in
LARGEST_CELL_M = 2000  # in a larger one, the people may as well live in the next village
MOST_A_KM2 = 200_000  # few city blocks are denser
NO_COUNTS = re.compile(
    r"\b(pd|dens\w*|built|buildings|smod|land|km2|per (square )?(km|kilomet\w+|ha))\b"
)
PEOPLE_NAME = re.compile(r"\bpop|people|persons|inhabit|resident|poblac")
GIVE_COUNTS = "Give people in each cell, such as WorldPop's counts, GHS-POP or Kontur's hexagons"


class PopulationGrid(NamedTuple):
    """The cells of people round the map."""

    people: Array
    transform: Affine
    crs: str
    total: float

    @property
    def cell_m(self) -> float:
        return float(abs(self.transform.a) * (METRES_A_DEGREE if self.crs == LONLAT else 1))

    def places(self, rows: Array, cols: Array, crs: str) -> Array:
        """Return the middles of these cells, in a coordinate system."""
        middles: Any = np.array([cols, rows]) + 0.5
        return reproject_xy(np.column_stack(self.transform * middles), self.crs, crs)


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
        fix = "Give a file" + (f", or one of {', '.join(columns)}" if columns else "")
        raise InputError(name, "is neither a file nor a column of the footprints", fix)
    return None


def people_in(column: pd.Series) -> Array:
    """Read a column of people; NaN where it is blank, negative or no number."""
    numbers = column.map(as_number).to_numpy(float)
    return np.where(np.isfinite(numbers) & (numbers >= 0), numbers, np.nan)


def read_population(
    files: Sequence[str], coverage: Any, column: str | None, crs: str | None
) -> tuple[PopulationGrid, list[Notice]]:
    """Read the people round the map from all files, onto the cells of the first."""
    around, names = coverage.envelope.buffer(AROUND_DEGREES).envelope, ", ".join(files)
    grids, notices = [], []
    for path in map(Path, files):
        with scratch_for(path) as scratch:
            is_zip = path.suffix.lower() == ".zip"
            rasters = unpack(path, scratch, (".tif", ".tiff")) if is_zip else []
            if not rasters and path.suffix.lower() in SUFFIXES:
                layer = read_layer(path, LocationHint(around), crs=crs, clip=True)
                grids.append(_of_features(layer, _people_column(layer, column), around))
                notices += layer.notices
            else:
                grids += [each for x in rasters or [path] for each in _of_raster(x, around)]
    if not grids:
        raise InputError(names, "does not cover the map", "Give the file of this region")
    grid = _joined(names, grids)
    rows, cols = np.nonzero(grid.people)
    lonlat = shapely.points(grid.places(rows, cols, LONLAT))
    on_map = grid.people[rows, cols][
        shapely.dwithin(coverage, lonlat, grid.cell_m / METRES_A_DEGREE)
    ]
    if not len(on_map):
        raise InputError(names, "has no people on the map", "Give the file of this region")
    if (density := np.quantile(on_map, 0.9) / (grid.cell_m / 1000) ** 2) > MOST_A_KM2:
        cause = f"cannot be people in each cell, as that would be {density:,.0f} a km²"
        raise InputError(names, cause, GIVE_COUNTS)
    return grid, notices


def _of_raster(path: Path, around: Any) -> Iterator[PopulationGrid]:
    """Yield a raster's cells round the map: in two parts, where the map lies across 180°."""
    with reading(str(path)), open_raster(str(path)) as raster:
        if raster.count != 1:
            raise InputError(path, f"has {raster.count} bands", GIVE_COUNTS)
        _refuse_other_measure(path, f"{path.stem} {raster.units[0]} {raster.descriptions[0]}")
        if not raster.crs:
            raise InputError(path, "has no coordinate system", "Save it again with one")
        crs = LONLAT if raster.crs.is_geographic else crs_name(raster.crs)
        # Near 180°, damagemap counts on past it, and a raster may start again at -180°.
        transforms = [Affine.translation(x, 0) * raster.transform for x in (0, 360, -360)]
        for side in (shapely.box(-180, -90, 180 - 1e-9, 90), shapely.box(180 + 1e-9, -90, 360, 90)):
            if (part := around.intersection(side)).is_empty:
                continue
            xy = shapely.get_coordinates(reproject(part.segmentize(0.01), LONLAT, crs))
            for transform in transforms if crs == LONLAT else transforms[:1]:
                cols, rows = ~transform * xy.T
                wanted = Window.covering((cols.min(), rows.min(), cols.max(), rows.max()))
                if window := wanted.intersection(Window(0, 0, raster.width, raster.height)):
                    cells = raster.read(1, window=rasterio.windows.Window(*window), masked=True)
                    # Some rasters mark the sea with a negative number, and do not declare it.
                    values = cells.astype(float).filled(0) * raster.scales[0]
                    people = np.where(np.isfinite(values) & (values > 0), values, 0)
                    yield PopulationGrid(
                        people, transform * Affine.translation(*window[:2]), crs, 0
                    )


def _refuse_other_measure(path: Path, label: str) -> None:
    if word := NO_COUNTS.search(plain(label)):
        cause = f"is named as a density or another measure ({word[0]!r}), and not as people"
        raise InputError(path, cause, GIVE_COUNTS)


def _people_column(layer: Layer, wanted: str | None) -> Array:
    """Return each feature's people: from a column named so, or the only one of numbers."""
    table = pd.DataFrame(layer.frame.drop(columns=layer.frame.geometry.name))
    if wanted:
        return people_in(table[column_named(table, wanted, "--population-column")])
    positions = [name for each in coordinate_columns(list(table)) for name in each]
    numbers = [n for n in table if n not in positions and np.isfinite(people_in(table[n])).any()]
    likely = [name for name in numbers if PEOPLE_NAME.search(plain(name))] or numbers
    if len(likely) != 1:
        cause = f"may have its people in any of these columns: {', '.join(likely) or 'none'}"
        raise InputError(layer.path, cause, "Name the one with --population-column")
    _refuse_other_measure(layer.path, f"{layer.path.stem} {likely[0]}")
    return people_in(table[likely[0]])


def _of_features(layer: Layer, people: Array, around: Any) -> PopulationGrid:
    """Put points into cells as far apart as they are. Spread polygons' people evenly."""
    people, areas = np.nan_to_num(people), shapely.area(layer.lonlat)
    side = SMALLEST_CELL_M / METRES_A_DEGREE
    if is_points := not areas.all():
        points = shapely.centroid(layer.lonlat)
        _, gaps = shapely.STRtree(points).query_nearest(
            points, exclusive=True, return_distance=True
        )
        gap = np.median(gaps) if len(gaps) else side
        side = gap * math.ceil(side / gap)
    _refuse_coarse(layer.path, (side if is_points else np.median(areas) ** 0.5) * METRES_A_DEGREE)
    west, south, east, north = around.bounds
    shape = math.ceil((north - south) / side), math.ceil((east - west) / side)
    grid = PopulationGrid(np.zeros(shape), Affine(side, 0, west, 0, -side, north), LONLAT, 0)
    if is_points:
        return _with_people(grid, shapely.get_coordinates(points), people)
    densities = zip(layer.lonlat, people / areas * side**2, strict=True)
    rasterio.features.rasterize(densities, out=grid.people, transform=grid.transform)
    return grid


def _refuse_coarse(source: str | Path, cell_m: float) -> None:
    if cell_m > LARGEST_CELL_M:
        cause = f"has cells of {cell_m / 1000:.0f} km, which are too coarse to place people"
        raise InputError(source, cause, f"{GIVE_COUNTS}, at 1 km or finer")


def _with_people(grid: PopulationGrid, xy: Array, people: Array) -> PopulationGrid:
    """Return the grid's cells with the people of these places."""
    cols, rows = ~grid.transform * xy.T
    edges = [np.arange(size + 1) for size in grid.people.shape]
    return grid._replace(people=np.histogram2d(rows, cols, edges, weights=people)[0])


def _joined(names: str, grids: list[PopulationGrid]) -> PopulationGrid:
    """Put tiles together, in cells that are large enough."""
    first = grids[0]
    _refuse_coarse(names, first.cell_m)
    if any(not math.isclose(each.cell_m, first.cell_m, rel_tol=0.05) for each in grids):
        raise InputError(names, "have cells of different sizes", "Give the tiles of one source")
    crs = first.crs
    transform = first.transform * Affine.scale(math.ceil(SMALLEST_CELL_M / first.cell_m))

    def corners(crs: str) -> Array:
        ends = [np.meshgrid(*[(0, size - 1) for size in each.people.shape]) for each in grids]
        return np.vstack(
            [g.places(r.ravel(), c.ravel(), crs) for g, (r, c) in zip(grids, ends, strict=True)]
        )

    if np.ptp(corners(crs)[:, 0]) > 1e7:  # the two edges of a world map, which meet at 180°
        side = 3 * max(first.cell_m, SMALLEST_CELL_M) / METRES_A_DEGREE
        crs, transform = LONLAT, Affine.scale(side, -side)
    cols, rows = ~transform * corners(crs).T
    window = Window.covering((cols.min(), rows.min(), cols.max(), rows.max()))
    empty = PopulationGrid(
        np.zeros(window.shape), transform * Affine.translation(*window[:2]), crs, 0
    )
    people, holders = np.zeros((2, *window.shape))
    for each in grids:
        rows, cols = np.nonzero(each.people)
        own = _with_people(empty, each.places(rows, cols, crs), each.people[rows, cols]).people
        people, holders = people + own, holders + (own > 0)
    if (holders > 1).sum() > (holders > 0).sum() / 5:  # neighbours share only a border
        cause = "hold people on the same ground, who would count twice"
        raise InputError(names, cause, "Give one source: its whole population, for one year")
    return empty._replace(people=people, total=float(people.sum()))
