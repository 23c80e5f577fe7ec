"""A made-up town, before and after a made-up disaster. It shows the workflow, not the accuracy."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import geopandas as gpd
import numpy as np
import rasterio
import shapely
import shapely.affinity
from affine import Affine

from damagemap.inputs.files import Inputs
from tiles.grid import LONLAT, Array

CRS = "EPSG:32631"
ORIGIN = Affine(0.5, 0, 300_032, 0, -0.5, 100_096)  # in the open Gulf of Guinea
PLOT_PX = 56
ROOFS = (
    (150, 82, 62),
    (112, 114, 120),
    (176, 172, 164),
    (84, 88, 98),
    (164, 118, 88),
    (96, 120, 140),
)
MARKS = 30
FILE_KINDS = {"pre": "tif", "post": "tif", "footprints": "gpkg", "marks": "geojson"}


@dataclass(frozen=True)
class Town:
    """Two images, and the truth about each house."""

    pre: Array
    post: Array
    outlines: Array  # in pixels
    damaged: Array

    def truth(self) -> gpd.GeoDataFrame:
        placed = shapely.transform(
            self.outlines, lambda xy: xy * (ORIGIN.a, ORIGIN.e) + (ORIGIN.c, ORIGIN.f)
        )
        names = [f"synthetic-{number}" for number in range(1, len(placed) + 1)]
        grades = np.where(self.damaged, "destroyed", "no-damage")
        return gpd.GeoDataFrame({"uid": names, "subtype": grades}, geometry=placed, crs=CRS)


def _noise(rng: np.random.Generator, size_px: int, grain_px: float) -> Array:
    coarse = rng.standard_normal((max(2, round(size_px / grain_px)),) * 2).astype(np.float32)
    return cv2.resize(coarse, (size_px, size_px), interpolation=cv2.INTER_CUBIC)[..., None]


def _landscape(rng: np.random.Generator, size_px: int) -> Array:
    ground = (92, 112, 72) + _noise(rng, size_px, 90) * (12, 7, 8) + _noise(rng, size_px, 5) * 4
    image: Array = ground.clip(0, 255).astype(np.uint8)
    for at in range(PLOT_PX // 4, size_px, 2 * PLOT_PX + 16):
        image[at - 6 : at + 6] = (126, 124, 120)
    for at in range(PLOT_PX // 4, size_px, 5 * PLOT_PX):
        image[:, at - 5 : at + 5] = (126, 124, 120)
    for col, row in rng.integers(size_px, size=(size_px**2 // 2200, 2)).tolist():
        if image[row, col, 2] != 120:
            radius = int(rng.integers(3, 8))
            green = int(rng.integers(70, 100))
            cv2.circle(image, (col + 2, row + 2), radius, (42, 54, 40), -1, cv2.LINE_AA)
            cv2.circle(image, (col, row), radius, (50, green, 48), -1, cv2.LINE_AA)
    return image


def _paint(image: Array, shape: shapely.Geometry, colour: Array) -> None:
    ring = np.round(shapely.get_coordinates(shape) * 16 - 8).astype(np.int32)
    cv2.fillPoly(image, [ring], np.clip(colour, 0, 255).tolist(), cv2.LINE_AA, 4)


def _paint_house(image: Array, outline: shapely.Geometry, colour: Array) -> None:
    a, b, c, d = shapely.get_coordinates(outline)[:4]
    _paint(image, shapely.transform(outline, lambda xy: xy + 2.5), np.array([40, 48, 42]))
    _paint(image, outline, colour)
    _paint(image, shapely.Polygon([a, (a + b) / 2, (c + d) / 2, d]), colour * 0.8)


def _paint_ruin(
    image: Array, outline: shapely.Geometry, colour: Array, rng: np.random.Generator
) -> None:
    _paint(image, outline, np.array([104, 96, 86]))
    left, top, right, bottom = outline.bounds
    for col, row in rng.uniform((left - 2, top - 2), (right + 2, bottom + 2), (110, 2)):
        piece = shapely.Polygon((col, row) + rng.normal(0, 1.6, (3, 2)))
        debris = colour if rng.random() < 0.3 else np.array([150, 142, 130])
        _paint(image, piece, debris * rng.uniform(0.3, 1.5))


def draw_town(size_px: int = 1280, seed: int = 0) -> Town:
    """Draw streets of houses, and a storm's track across them."""
    rng = np.random.default_rng(seed)
    pre = _landscape(rng, size_px)
    post = (pre * (1.06, 0.97, 0.95)).astype(np.uint8)
    streets = range(PLOT_PX // 4, size_px, 2 * PLOT_PX + 16)
    rows = [street + side for street in streets for side in (36, 92)]
    cols = range(PLOT_PX // 4 + 28, size_px - 24, PLOT_PX)
    outlines, damaged = [], []
    for row in (row for row in rows if row < size_px - 24):
        for col in (col for col in cols if rng.random() < 0.9):
            half = rng.uniform((9, 8), (17, 14))
            centre = (col, row) + rng.normal(0, 2, 2)
            outline = shapely.affinity.rotate(
                shapely.box(*(centre - half), *(centre + half)), rng.normal(0, 7)
            )
            colour = np.array(ROOFS[rng.integers(len(ROOFS))]) * rng.uniform(0.85, 1.15)
            on_track = abs(row - 0.15 * size_px - 0.7 * col) < 0.17 * size_px
            damaged.append(rng.random() < (0.7 if on_track else 0.03))
            outlines.append(outline)
            _paint_house(pre, outline, colour)
            if damaged[-1]:
                _paint_ruin(post, outline, colour, rng)
            else:
                _paint_house(post, outline, colour)
    pre = (pre + rng.normal(0, 3, pre.shape)).clip(1, 254).astype(np.uint8)
    post = (post + rng.normal(0, 3, post.shape)).clip(1, 254).astype(np.uint8)
    return Town(pre, post, np.array(outlines), np.array(damaged))


def with_cloud(town: Town, col: int, row: int, radius_px: int) -> Town:
    """Return the town with one opaque cloud on its post image."""
    size_px, rng = len(town.post), np.random.default_rng(0)
    distance = np.hypot(*np.ogrid[-row : size_px - row, -col : size_px - col])[..., None]
    opacity = np.clip((radius_px - distance + 10 * _noise(rng, size_px, 60)) / 14, 0, 1)
    cloud = 236 + 4 * _noise(rng, size_px, 50)
    post = (town.post * (1 - opacity) + cloud * opacity).clip(0, 250).astype(np.uint8)
    return Town(town.pre, post, town.outlines, town.damaged)


def save_town(town: Town, folder: Path) -> Inputs:
    """Write the town's scenes, footprints, marks and truth into a folder."""
    folder.mkdir(parents=True, exist_ok=True)
    files = {name: folder / f"synthetic-{name}.{kind}" for name, kind in FILE_KINDS.items()}
    for name, image, day in (("pre", town.pre, "2000-01-01"), ("post", town.post, "2000-02-01")):
        size = {"height": image.shape[0], "width": image.shape[1], "count": 3, "dtype": "uint8"}
        with rasterio.open(
            files[name], "w", "GTiff", crs=CRS, transform=ORIGIN, tiled=True, **size
        ) as raster:
            raster.write(image.transpose(2, 0, 1))
            raster.update_tags(ACQUISITION_DATE=day, SYNTHETIC="yes")
    truth = town.truth()
    truth.to_file(folder / "synthetic-truth.gpkg")
    truth[["uid", "geometry"]].to_file(files["footprints"])
    marked = np.random.default_rng(0).permutation(np.flatnonzero(town.damaged))[
        : min(MARKS, town.damaged.sum() // 2)
    ]
    truth.centroid[marked].to_crs(LONLAT).to_file(files["marks"], index=False)
    return Inputs.model_validate(files)
