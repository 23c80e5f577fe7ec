"""Real scenes, spoiled in the ways that they arrive. docs/inputs.md holds the results."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import geopandas as gpd
import numpy as np
import rasterio
from affine import Affine
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT
from rasterio.warp import calculate_default_transform

import damagemap
from benchmarks.command import WORK, print_table, run_parts
from benchmarks.study import EVENTS, event_inputs, open_study, truth_file
from tiles.grid import Array
from tiles.masks import Quality

EVENT, MARKS, UTM = "santa-rosa", "random-100-a", "EPSG:32610"
DEGREE_M = 111_320
Image = tuple[Array, Any, Affine]  # pixels with 0 for NoData, their CRS and their transform


def _rewritten(scene: Path, name: str, change: Callable[[Any], Image]) -> Path:
    folder = WORK / "spoiled" / name
    folder.mkdir(parents=True, exist_ok=True)
    for file in sorted(scene.glob("*.tif")):
        with rasterio.open(file) as source:
            pixels, crs, transform = change(source)
        count, height, width = pixels.shape
        place = {"crs": crs, "transform": transform, "dtype": pixels.dtype, "nodata": 0}
        with rasterio.open(folder / file.name, "w", "GTiff", width, height, count, **place) as copy:
            copy.write(pixels)
    return folder


def _as_is(source: Any) -> Image:
    return np.maximum(source.read(), 1) * (source.dataset_mask() > 0), source.crs, source.transform


def _warped(source: Any, crs: str, size: float, resampling: Resampling) -> Image:
    transform, width, height = calculate_default_transform(
        source.crs, crs, source.width, source.height, *source.bounds, resolution=size
    )
    grid = {"crs": crs, "transform": transform, "width": width, "height": height}
    with WarpedVRT(source, resampling=resampling, add_alpha=True, **grid) as view:
        *colours, alpha = view.read()
    return np.maximum(colours, 1) * (alpha > 0), crs, transform


def _sensor_like(source: Any) -> Image:
    """Linear 11-bit radiance with an offset, blue first, and a fourth band."""
    (red, green, blue), crs, transform = _warped(source, UTM, 0.5, Resampling.cubic)
    gains, offsets = (1500, 1900, 1700, 1800), (260, 200, 120, 90)
    bands = zip((blue, green, red, green), gains, offsets, strict=True)
    radiance = np.array([offset + gain * (band / 255) ** 1.5 for band, gain, offset in bands])
    return (radiance * (red > 0)).astype(np.uint16), crs, transform


def _shifted_10_m(source: Any) -> Image:
    pixels, crs, transform = _as_is(source)
    east = 8 / DEGREE_M / np.cos(np.radians(transform.f))
    return pixels, crs, Affine.translation(east, 6 / DEGREE_M) * transform


def _clouded(source: Any) -> Image:
    """An opaque cloud with soft billows over the top left quarter."""
    pixels, crs, transform = _as_is(source)
    billows = cv2.resize(
        np.random.default_rng(0).normal(228, 9, (8, 8)), (512, 512), interpolation=cv2.INTER_CUBIC
    )
    quarter = pixels[:, :512, :512]
    quarter[:] = np.clip(billows + np.reshape([-3, 0, 4], (3, 1, 1)), 1, 255) * (quarter > 0)
    return pixels, crs, transform


def _map(data: Path, **changes: Any) -> damagemap.Run:
    inputs = event_inputs(data, EVENT, MARKS, **changes)
    return damagemap.map_damage(inputs, WORK / "spoiled" / "run", overwrite=True)


def spoil_inputs(data: Path) -> None:
    folder = data / "xbd" / EVENT
    footprints = gpd.read_file(folder / "footprints.gpkg").to_crs(UTM)
    footprints.set_geometry(footprints.translate(-4.8, 3.6)).to_file(WORK / "shifted.gpkg")
    metre = 1 / np.cos(np.radians(38.5))  # in Web Mercator's units, here
    coarse = _rewritten(
        folder / "pre", "coarse", lambda s: _warped(s, "EPSG:3857", metre, Resampling.average)
    )
    cases: dict[str, dict[str, Any]] = {
        "clean": {},
        "post as 16-bit, four-band, blue-first UTM": {
            "post": _rewritten(folder / "post", "deep", _sensor_like),
            "bands": "3,2,1",
        },
        "pre at 1 m in Web Mercator": {"pre": coarse},
        "pre shifted 10 m": {"pre": _rewritten(folder / "pre", "shifted", _shifted_10_m)},
        "footprints shifted 6 m": {"footprints": WORK / "shifted.gpkg"},
    }
    rows, statuses = [], []
    for name, changes in cases.items():
        run = _map(data, **changes)
        statuses.append(run.buildings()["status"])
        f1 = damagemap.evaluate(run.folder, truth_file(data, EVENT))["f1"]
        rows.append([name, f1, f"{(statuses[-1] == statuses[0]).mean():.1%}"])
    print_table([EVENT, "F1", "same status as clean"], rows)


def cover_with_cloud(data: Path) -> None:
    post = data / "xbd" / EVENT / "post"
    buildings = _map(data, post=_rewritten(post, "cloud", _clouded)).buildings()
    points = buildings.representative_point().to_crs("EPSG:4326")
    beneath, settled = np.zeros((2, len(points)), bool)
    for file in sorted(post.glob("*.tif")):  # where tiles overlap, the first one shows
        with rasterio.open(file) as source:
            cols, rows = ~source.transform * (points.x.to_numpy(), points.y.to_numpy())
            shown = (np.minimum(cols, rows) >= 0) & (np.maximum(cols, rows) < 1024) & ~settled
            shown[shown] = (
                source.dataset_mask()[rows[shown].astype(int), cols[shown].astype(int)] > 0
            )
        beneath |= shown & (np.maximum(cols, rows) < 512)
        settled |= shown
    hidden = buildings["status"] == "not_assessed"
    print(
        f"Not assessed: {hidden[beneath].mean():.1%} of the {beneath.sum()} buildings under cloud,"
    )
    print(f"and {hidden[~beneath].mean():.1%} of the others.")
    for event in (*EVENTS, "midwest-flood"):
        study = open_study(data, event)
        taken = study.store.quality == Quality.CLOUD
        print(f"{event} as it is: cloud takes {taken.sum()} of {len(taken):,} buildings.")


if __name__ == "__main__":
    run_parts(__doc__, {"spoiled": spoil_inputs, "cloud": cover_with_cloud})
