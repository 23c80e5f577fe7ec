"""One dense, unbroken city in a COG for each date, made of santa-rosa's most built-up ground."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import rasterio
import rasterio.shutil
import shapely

from benchmarks.command import WORK
from benchmarks.study import event_inputs, truth_file
from damagemap import Inputs
from damagemap.inputs.event import open_event
from tiles.grid import LONLAT, Array, Grid, Window
from tiles.pair import PairReader

PIECE_PX, PIECES = 496, 16  # a piece is no whole cell, so that cells differ from each other
MARKS = 20


def dense_city(data: Path, buildings: int) -> Inputs:
    """Return the files of a city with about this many buildings. They are made once."""
    folder = WORK / f"dense-city-{buildings}"
    names = {
        "pre": "pre.tif",
        "post": "post.tif",
        "footprints": "truth.gpkg",
        "marks": "marks.gpkg",
    }
    if not (folder / names["marks"]).exists():
        folder.mkdir(parents=True, exist_ok=True)
        _build(data, buildings, folder)
    return Inputs.model_validate({key: folder / name for key, name in names.items()})


def _build(data: Path, buildings: int, folder: Path) -> None:
    pair = open_event(event_inputs(data, "santa-rosa"), 0.5).pair
    truth = gpd.read_file(truth_file(data, "santa-rosa"))
    outlines = pair.grid.to_pixels(truth.geometry.to_numpy(), LONLAT)
    pieces = _densest(outlines, pair.region)
    across = round((buildings / np.mean([len(rows) for _, rows in pieces])) ** 0.5)
    layout = np.random.default_rng(0).integers(len(pieces), size=(across, across))
    city = pieces[0][0]._replace(width=across * PIECE_PX, height=across * PIECE_PX)
    with PairReader(pair) as reader:
        for date, scene in (("pre", reader.pre), ("post", reader.post)):
            assert scene
            images = np.stack([scene.read(window).rgb for window, _ in pieces])
            _write_cog(folder / f"{date}.tif", images, layout, pair.grid, city)
    shapes, grades = [], []
    for (row, col), piece in np.ndenumerate(layout):
        window, rows = pieces[piece]
        step = np.array(city[:2]) + (col * PIECE_PX, row * PIECE_PX) - window[:2]
        shapes.extend(shapely.transform(outlines[rows], step.__add__))
        grades.extend(truth["subtype"].iloc[rows])
    geometry = pair.grid.from_pixels(np.array(shapes), LONLAT)
    table = gpd.GeoDataFrame({"subtype": grades}, geometry=geometry, crs=LONLAT)
    table.to_file(folder / "truth.gpkg")
    ruins = table[table["subtype"] == "destroyed"].sample(MARKS, random_state=0)
    ruins.representative_point().to_file(folder / "marks.gpkg")


def _densest(outlines: Array, imaged: shapely.Geometry) -> list[tuple[Window, Array]]:
    """Return the squares with most buildings, each with the rows of those."""
    index = shapely.STRtree(outlines)
    pieces: list[tuple[Window, Array]] = []
    centres = shapely.get_coordinates(shapely.centroid(outlines))
    windows = [Window.around(x, y, PIECE_PX) for x, y in centres.tolist()]
    held = [(w, index.query(shapely.box(*w.bounds), "contains")) for w in windows]
    for window, rows in sorted(held, key=lambda piece: -len(piece[1])):
        is_free = not any(window.padded(-PIECE_PX // 4).intersection(w) for w, _ in pieces)
        if is_free and len(pieces) < PIECES and imaged.contains(shapely.box(*window.bounds)):
            pieces.append((window, rows))
    return pieces


def _write_cog(path: Path, images: Array, layout: Array, grid: Grid, city: Window) -> None:
    plain = path.with_suffix(".plain.tif")
    shape = {"width": city.width, "height": city.height, "count": 3, "dtype": "uint8"}
    with rasterio.open(plain, "w", crs=grid.crs, transform=grid.transform(city), **shape) as raster:
        for row, pieces in enumerate(layout):
            place = ((row * PIECE_PX, (row + 1) * PIECE_PX), (0, city.width))
            raster.write(np.hstack(images[pieces]).transpose(2, 0, 1), window=place)
    options = {"compress": "JPEG", "quality": 90, "overview_resampling": "nearest"}
    rasterio.shutil.copy(plain, path, driver="COG", **options)
    plain.unlink()
