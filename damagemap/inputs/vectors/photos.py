"""Geotagged photos as a layer: each is placed and dated by its EXIF."""

import io
from contextlib import suppress
from pathlib import Path
from typing import Any

import geopandas as gpd
import shapely
from PIL import ExifTags, Image, ImageOps

from damagemap.core.fingerprints import file_fingerprint
from tiles.errors import InputError
from tiles.grid import LONLAT
from tiles.source import parse_date

PHOTO_SUFFIXES = (".jpg", ".jpeg")
PHOTO_KEY = "damagemap_photo"
KEPT_PX = 640


def photos_in(path: Path) -> list[Path]:
    """Return the photos in a folder, or the photo that a path is."""
    files = sorted(path.rglob("[!.]*")) if path.is_dir() else [path]
    return [file for file in files if file.suffix.lower() in PHOTO_SUFFIXES]


def photo_layer(path: Path, photos: list[Path]) -> gpd.GeoDataFrame:
    """Return a row for each photo. One without a position has no geometry."""
    rows = []
    for file in photos:
        with _opened(file) as image:
            exif = image.getexif()
        taken = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal)
        day = parse_date(str(taken or exif.get(ExifTags.Base.DateTime)))
        rows.append(
            [file.name, file_fingerprint(file), day, _place(exif.get_ifd(ExifTags.IFD.GPSInfo))]
        )
    if not any(row[-1] for row in rows):
        fix = "Copy the photos from the phone itself: messaging apps remove their positions"
        raise InputError(path, "holds no photo with a position", fix)
    return gpd.GeoDataFrame(rows, columns=["photo", PHOTO_KEY, "observed", "geometry"], crs=LONLAT)


def is_geotagged(file: Path) -> bool:
    with suppress(InputError), _opened(file) as image:
        return bool(image.getexif().get_ifd(ExifTags.IFD.GPSInfo))
    return False


def small_copy(file: Path) -> bytes:
    """Return the photo as a small, upright JPEG without its EXIF."""
    with _opened(file) as image, io.BytesIO() as content:
        image.thumbnail((KEPT_PX, KEPT_PX))
        ImageOps.exif_transpose(image).convert("RGB").save(content, "JPEG")
        return content.getvalue()


def _opened(file: Path) -> Image.Image:
    try:
        return Image.open(file, formats=["JPEG"])
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(file, "is not a readable JPEG", "Copy it again, or remove it") from error


def _place(gps: dict[int, Any]) -> shapely.Point | None:
    tags, lonlat = ExifTags.GPS, []
    for angle, side in (
        (tags.GPSLongitude, tags.GPSLongitudeRef),
        (tags.GPSLatitude, tags.GPSLatitudeRef),
    ):
        if angle not in gps:
            return None
        degrees = sum(float(part) / 60**place for place, part in enumerate(gps[angle]))
        lonlat.append(-degrees if gps.get(side) in ("S", "W") else degrees)
    return (
        shapely.Point(lonlat) if all(abs(each) > 0 for each in lonlat) else None
    )  # no fix gives 0
