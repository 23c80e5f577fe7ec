"""People come as tiles, zips, hexagons or points. What cannot be people gives no figure."""

import zipfile

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from affine import Affine

from damagemap import InputError
from damagemap.inputs.extras.population import read_population
from tests.towns import write_image
from tiles.grid import LONLAT, reproject

CELL = 0.001
MAP = shapely.box(30, 10, 30.02, 10.02)


def raster(path, west=29.99, shape=(40, 40), value=5.0, cell=CELL, north=10.03, crs=LONLAT):
    people = np.full((*shape, 1), value, np.float32)
    return write_image(path, people, crs, Affine(cell, 0, west, 0, -cell, north), nodata=-200)


def people_on(ground, *files, column=None):
    grid, _ = read_population(list(map(str, files)), ground, column, None)
    rows, cols = np.nonzero(grid.people)
    return grid.people[rows, cols][
        shapely.contains_xy(ground, *grid.places(rows, cols, LONLAT).T)
    ].sum()


def tiles(folder):
    return [raster(folder / f"{west}.tif", west, (40, 20)) for west in (29.99, 30.01)]


def zipped(folder):
    with zipfile.ZipFile(folder / "people.zip", "w") as archive:
        for file in tiles(folder):
            archive.write(file, f"GHS/{file.name}")
        archive.writestr("about.pdf", "")
    return [folder / "people.zip"]


def polygons(folder):
    boxes = [shapely.box(x, y, x + 0.01, y + 0.01) for x in (30, 30.01) for y in (10, 10.01)]
    cells = gpd.GeoDataFrame({"rank": 1, "population": [500] * 4}, geometry=boxes, crs=LONLAT)
    cells.to_crs(3857).to_file(folder / "cells.gpkg")
    return [folder / "cells.gpkg"]


def points(folder, step=CELL / 4):
    x, y = np.mgrid[30 + step / 2 : 30.02 : step, 10 + step / 2 : 10.02 : step].reshape(2, -1)
    pd.DataFrame({"X": x, "Y": y, "xyz_2020": 2000 / len(x)}).to_csv(folder / "a.csv", index=False)
    return [folder / "a.csv"]


@pytest.mark.parametrize("files", [tiles, zipped, polygons, points])
def test_each_layout_gives_the_same_people(files, tmp_path):
    assert people_on(MAP, *files(tmp_path)) == pytest.approx(2000, rel=0.06)


@pytest.mark.parametrize("west", [179.99, 184.5])
def test_both_sides_of_180_degrees_count(west, tmp_path):
    ground = shapely.box(west, 10, west + 0.02, 10.02)
    world = raster(tmp_path / "world.tif", -180, (4, 36_000), 500, 0.01)
    assert people_on(ground, world) == pytest.approx(2000)


def test_a_projected_world_meets_itself_at_180_degrees(tmp_path):
    ground = shapely.box(179.97, 10, 180.03, 10.06)
    edge, north = reproject(shapely.Point(180, 10.1), LONLAT, "EPSG:3857").coords[0]
    files = [
        raster(tmp_path / f"{n}.tif", west, (150, 100), 5, 100, north, "EPSG:3857")
        for n, west in enumerate((edge - 10_000, -edge))
    ]
    assert people_on(ground, *files) == pytest.approx(5 * 66.8 * 67.8, rel=0.06)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("neighbour.tif", {"value": -200}, "no people on the map"),
        ("far.tif", {"west": 50}, "does not cover"),
        ("coarse.tif", {"cell": 1 / 6}, "cells of 18 km"),
        ("GHS_BUILT_S_E2025.tif", {}, "'built'"),
        ("renamed.tif", {"value": 3500}, "cannot be people"),
    ],
)
def test_what_is_no_count_of_the_people_here_is_refused(name, options, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        people_on(MAP, raster(tmp_path / name, **options))


def test_two_sources_or_columns_are_named(tmp_path):
    with pytest.raises(InputError, match=r"2020.tif, .*2025.tif: hold people on the same ground"):
        people_on(MAP, raster(tmp_path / "2020.tif"), raster(tmp_path / "2025.tif"))
    [file] = points(tmp_path)
    pd.read_csv(file).assign(women=0.1).to_csv(file, index=False)
    with pytest.raises(InputError, match=r"xyz_2020, women.*--population-column"):
        people_on(MAP, file)
    assert people_on(MAP.buffer(0.01), file, column="Women") == pytest.approx(640)
