"""One raster file of a scene: what it holds, checked once when it is opened."""

import hashlib
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
import rasterio
import rasterio.windows
import shapely
from affine import Affine
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from tiles.bands import Bands, choose_bands
from tiles.discovery import SceneFile
from tiles.errors import InputError
from tiles.grid import LONLAT, SEAM_LONGITUDE, Array, Window, area_km2, crs_name, reproject_xy
from tiles.remote import HTTP_RETRIES, HTTP_TIMEOUT_S, is_url, remote_stamp, without_secrets

warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)  # open_source says it better

COARSEST_PIXEL_M = 5.0
ORDER_TAG, GROUND_TAG = "MOSAIC_ORDER", "MOSAIC_GROUND"
SPECKLE_SAMPLE_PX = 256
SPECKLE = 0.2  # a pixel's usual distance from its neighbours; in photographs, 0.01 to 0.12
GDAL_OPTIONS = {
    "GDAL_CACHEMAX": 192 * 2**20,
    "GDAL_HTTP_TIMEOUT": HTTP_TIMEOUT_S,
    "GDAL_HTTP_CONNECTTIMEOUT": HTTP_TIMEOUT_S,
    "GDAL_HTTP_MAX_RETRY": HTTP_RETRIES,
    "GDAL_HTTP_RETRY_DELAY": 0.5,
    "GDAL_ERROR_ON_LIBJPEG_WARNING": True,
}
REMOTE_OPTIONS = {
    "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
    "CPL_VSIL_CURL_NON_CACHED": "/vsicurl/http",  # or GDAL would keep a replaced file's bytes
}
DATE_TAGS = (
    "ACQUISITIONDATETIME",
    "ACQUISITIONDATE",
    "NITFIDATIM",
    "ACQUISITIONTIME",
    "DATETIME",
    "TIFFTAGDATETIME",
)


@dataclass(frozen=True)
class Source:
    """The facts about one raster file."""

    path: str
    crs: str
    transform: Affine
    width: int
    height: int
    dtype: str
    bands: Bands
    outline: shapely.Polygon  # in longitude and latitude
    pixel_m: float
    acquired: str | None
    cloud_mask: str | None
    stamp: str
    synthetic: bool
    band_count: int
    has_overviews: bool
    credit: str | None
    licence: str | None
    sensor: str | None
    order: int | None = None  # in a mosaic that `fetch` made; the lowest shows

    @property
    def name(self) -> str:
        return without_secrets(self.path)

    @property
    def is_8_bit(self) -> bool:
        return self.dtype == "uint8" or self.bands.palette


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Apply GDAL's settings for a read, and turn its failures into one clear error."""
    remote = REMOTE_OPTIONS if is_url(path) else {}
    try:
        now = rasterio.env.getenv() if rasterio.env.hasenv() else {}
        is_set = (GDAL_OPTIONS | remote).items() <= now.items()
        with nullcontext() if is_set else rasterio.Env(**GDAL_OPTIONS, **remote):
            yield
    except RasterioError as error:
        name = without_secrets(path)
        detail = str(error.__cause__ or error).replace(path, name).rstrip(".")
        fix = "It may be cut short: copy or download it again"
        if "not recognized as" in detail:
            detail, fix = "it is no kind of image that GDAL knows", "Give a GeoTIFF"
        if is_url(path):
            fix = "Check the address and the connection, or download the file"
        raise InputError(name, f"cannot be read ({detail})", fix) from error


def open_raster(path: str) -> Any:
    return rasterio.open(path)


def parse_crs(text: str) -> str:
    """Read a coordinate system, as typed for --crs."""
    try:
        return crs_name(text)
    except pyproj.exceptions.CRSError as error:
        cause = f"{text!r} is not a coordinate system"
        raise InputError("--crs", cause, "Give a code such as EPSG:32610") from error


def parse_date(text: str) -> str | None:
    """Read a date that starts with its year, as YYYY-MM-DD; None if it is no such date."""
    match = re.match(r"\s*(\d{4})[-:/]?(\d\d)[-:/]?(\d\d)", text)
    try:
        return date(*map(int, match.groups())).isoformat() if match else None
    except ValueError:
        return None


def open_source(
    file: SceneFile, bands: tuple[int, ...] | None = None, fallback_crs: str | None = None
) -> Source:
    """Open a file, check that it can be placed and read, and describe it."""
    name = without_secrets(file.path)
    with reading(file.path), open_raster(file.path) as dataset:
        _refuse_other_products(dataset, name)
        if dataset.transform.is_identity or dataset.transform.is_degenerate:
            fix = "Use an orthorectified GeoTIFF, or put its world file beside it and give --crs"
            raise InputError(name, "has no georeference", fix)
        located = dataset.crs and (dataset.crs.is_projected or dataset.crs.is_geographic)
        if not located and not fallback_crs:
            raise InputError(name, "has no coordinate system", "Give it, such as --crs EPSG:32610")
        crs = crs_name(dataset.crs) if located else parse_crs(fallback_crs or "")
        width, height = dataset.width, dataset.height
        # A file that was cut short fails here, before any long work.
        corner = dataset.read(window=((height - 1, height), (width - 1, width)))
        transform = dataset.transform
        if crs == LONLAT and -180 <= transform.c < SEAM_LONGITUDE:
            transform = Affine.translation(360, 0) * transform
        outline = _outline(crs, transform, width, height)
        if outline is None and fallback_crs:
            crs, transform = parse_crs(fallback_crs), dataset.transform
            outline = _outline(crs, transform, width, height)
        if outline is None:
            cause = f"has coordinates that do not fit {crs[:40]}"
            raise InputError(name, cause, "Give its true coordinate system with --crs")
        area_m2, order = 1e6 * area_km2(outline), dataset.tags().get(ORDER_TAG, "")
        ground = shapely.from_wkt(dataset.tags().get(GROUND_TAG), on_invalid="ignore")
        stamps = (
            [remote_stamp(file.path)] if is_url(file.path) else list(map(file_stamp, dataset.files))
        )
        return Source(
            path=file.path,
            crs=crs,
            transform=transform,
            width=width,
            height=height,
            dtype=dataset.dtypes[0],
            bands=choose_bands(dataset, name, bands, file.band_names),
            outline=ground or outline,
            pixel_m=math.sqrt(area_m2 / (width * height)),
            acquired=parse_date(file.acquired or "") or _tagged_date(dataset),
            cloud_mask=file.cloud_mask,
            stamp=f"{stamps}{corner.tolist()}",
            synthetic="SYNTHETIC" in dataset.tags(),
            band_count=dataset.count,
            has_overviews=bool(dataset.overviews(1)),
            credit=file.credit or dataset.tags().get("IMAGERY_CREDIT"),
            licence=file.licence or dataset.tags().get("IMAGERY_LICENCE"),
            sensor=file.sensor or dataset.tags().get("IMAGERY_SENSOR"),
            order=int(order) if order.isdecimal() else None,
        )


def _refuse_other_products(dataset: Any, name: str) -> None:
    """Stop at what a file's header shows to be no orthophoto."""
    if dataset.dtypes and dataset.dtypes[0].startswith("complex"):
        fix = "Give an optical image"
        raise InputError(name, "has complex pixels, so it is a radar image", fix)
    if not dataset.crs and (dataset.rpcs or dataset.gcps[0]) and _is_in_pixels(dataset.transform):
        fix = "Ask for the ortho product, or orthorectify it with a height model (gdalwarp -rpc)"
        raise InputError(name, "is not orthorectified: it only has a sensor model", fix)


def _is_in_pixels(transform: Affine) -> bool:
    return bool(transform.a == abs(transform.e) == 1)


def refuse_speckle(source: Source) -> None:
    """Stop at a grey image whose pixels scatter as radar's do."""
    if len(set(source.bands.rgb)) > 1 or source.bands.palette:
        return
    middle = Window.around(source.width / 2, source.height / 2, SPECKLE_SAMPLE_PX)
    window = middle.intersection(Window(0, 0, source.width, source.height)) or middle
    with reading(source.path), open_raster(source.path) as dataset:
        values = dataset.read(source.bands.rgb[0], window=rasterio.windows.Window(*window)).astype(
            float
        )
    around = (values[:-2, 1:-1] + values[2:, 1:-1] + values[1:-1, :-2] + values[1:-1, 2:]) / 4
    scatter = np.abs(values[1:-1, 1:-1][around > 0] / around[around > 0] - 1)
    if len(scatter) and np.median(scatter) > SPECKLE:
        cause = "is speckled as a radar image is, and only photographs can be mapped"
        raise InputError(source.name, cause, "Give an optical image")


def require_fine_pixels(source: Source) -> None:
    """Stop at imagery that is too coarse to show buildings."""
    if source.pixel_m > COARSEST_PIXEL_M:
        cause = f"has pixels of {source.pixel_m:.1f} m, too coarse to show buildings"
        raise InputError(source.name, cause, "Use imagery of 1 m or finer")


def file_stamp(path: str) -> str:
    """Return a text that changes when the file does: its size, time and first bytes."""
    file = Path(path)
    if is_url(path) or not file.is_file():
        return without_secrets(path.removeprefix("/vsicurl/"))
    status = file.stat()
    with file.open("rb") as stream:
        head = hashlib.sha256(stream.read(2**16)).hexdigest()[:16]
    return f"{status.st_size}-{status.st_mtime_ns}-{head}"


def content_stamp(path: str) -> str:
    """Return a text that is the same for a copy. Of a large file, it reads only parts."""
    size = Path(path).stat().st_size
    part = 2**16
    digest = hashlib.sha256()
    with Path(path).open("rb") as stream:
        for start in range(0, size, max(part, size // 32)):
            stream.seek(start)
            digest.update(stream.read(part))
    return f"{size}-{digest.hexdigest()[:16]}"


def apply_affine(transform: Affine, xy: Array) -> Array:
    """Transform (points, 2) coordinates."""
    a, b, c, d, e, f = transform[:6]
    moved: Array = xy @ np.array([[a, d], [b, e]]) + (c, f)
    return moved


def _outline(crs: str, transform: Affine, width: int, height: int) -> shapely.Polygon | None:
    """Return a raster's outline in longitude and latitude; None if it is not on the Earth."""
    ring = shapely.box(0, 0, width, height).segmentize(max(width, height) / 4)
    lonlat = reproject_xy(apply_affine(transform, shapely.get_coordinates(ring)), crs, LONLAT)
    if not np.isfinite(lonlat).all() or np.abs(lonlat[:, 1]).max() > 90:
        return None
    return shapely.Polygon(lonlat)


def _tagged_date(dataset: Any) -> str | None:
    """Return the date in a file's tags."""
    tags = {**dataset.tags(), **dataset.tags(ns="IMAGERY")}
    plain = {key.upper().replace("_", ""): value for key, value in tags.items()}
    return next((day for key in DATE_TAGS if (day := parse_date(plain.get(key, "")))), None)
