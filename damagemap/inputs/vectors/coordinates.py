"""Geometry from a table's columns: WKT, latitude and longitude, or x and y."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from damagemap.inputs.vectors.tables import plain, table_chunks
from tiles.errors import InputError
from tiles.grid import Array

WKT_NAMES = ("wkt", "geometry", "geom", "the geom", "wkt geom", "shape")
BOTH_NAMES = (
    "coordinates",
    "coords",
    "lat lon",
    "lat long",
    "latlon",
    "latlng",
    "lat lng",
    "gps",
    "geopoint",
)
AXIS_NAMES = (
    (
        ("lon", "long", "lng", "longitude", "longitud", "langengrad", "boylam"),
        ("lat", "latitude", "latitud", "breitengrad", "enlem"),
    ),
    (("x", "easting", "xcoord"), ("y", "northing", "ycoord")),
)
FILLER = re.compile(r"\b(gps|point|coord\w*|dd|deg\w*|decimal|wgs ?84|utm|m|n|e|location)\b")
BLANKS = ("", "na", "n a", "nan", "null", "none", "unknown", "tbd")
TOTAL_ROW = r"(?i)(grand |sub)?(totals?|sum|average|mean|count|summe|gesamt|toplam):?"
FEWEST_DECIMALS = 4  # of a degree; with three, a point can be 50 m off
_ANGLE = re.compile(r"""(\d+)\s*[°ºd: ]\s*([\d.,]+)\s*['′’m:]?\s*(?:([\d.,]+)\s*(?:["″”]|'')?)?""")


def coordinate_columns(header: list[str]) -> tuple[str, ...]:
    """Find the position's columns: one of WKT or of "lat, lon"; x and y; or none."""
    exact = {plain(name): name for name in reversed(header)}
    loose = {FILLER.sub("", plain(name)).strip(): name for name in reversed(header)} | exact
    if wkt := next((exact[name] for name in WKT_NAMES[:2] if name in exact), None):
        return (wkt,)
    for axes in AXIS_NAMES:
        found = tuple(loose[n] for names in axes for n in [n for n in names if n in loose][:1])
        if len(found) == 2:
            return found
    # Survey forms put the question first: "house-geopoint-Latitude".
    for words, name in exact.items():
        stem, _, last = words.rpartition(" ")
        if last == "latitude" and f"{stem} longitude" in exact:
            return exact[f"{stem} longitude"], name
    return tuple(exact[name] for name in (*WKT_NAMES, *BOTH_NAMES) if name in exact)[:1]


def parse_coordinate(text: str, *, may_be_angle: bool = True) -> float:
    """Read a number as people type it: decimal commas, grouped digits, N/S/E/W, or 38°29'43"N."""
    body = re.sub(r"\s", " ", text).replace("\u2212", "-").replace("\u2013", "-").strip(" '=")
    if body.startswith('"'):
        body = body.strip('"')
    letters = re.findall(r"^[NSEW]|[NSEW]$", body.upper())
    body = body.strip("NSEWnsew ")
    sign = -1 if body.startswith("-") or {"S", "W"} & set(letters) else 1
    body = body.lstrip("+- ").rstrip("°º ")
    grouped = re.fullmatch(r"\d{1,3}([ '’]\d{3})+([.,]\d+)?", body)
    if may_be_angle and not grouped and (angle := _ANGLE.fullmatch(body)):
        degrees, minutes, seconds = (float((p or "0").replace(",", ".")) for p in angle.groups())
        if minutes >= 60 or seconds > 60:
            raise ValueError(text)
        return sign * (degrees + minutes / 60 + seconds / 3600)
    if grouped:
        body = re.sub(r"[ '’]", "", body)
    separators = re.findall(r"[.,]", body)
    if len(separators) > 1:
        if not re.fullmatch(r"\d{1,3}([.,]\d{3})+([.,]\d+)?", body):
            raise ValueError(text)
        body = body.replace(separators[0], "")
    value = float(body.replace(",", "."))
    if not math.isfinite(value):
        raise ValueError(text)
    return sign * value


def _parse_geometry(cells: list[str]) -> shapely.Geometry:
    if len(cells) == 2:
        return shapely.Point([parse_coordinate(cell) for cell in cells])
    if "(" in cells[0].lstrip("(") or cells[0].upper().endswith("EMPTY"):
        return shapely.from_wkt(cells[0].rpartition(";")[2])
    return shapely.Point(parse_lat_lon(cells[0])[::-1])


def parse_lat_lon(text: str) -> tuple[float, float]:
    """Read a latitude and a longitude from one text."""
    if form := re.fullmatch(
        r"(-?\d+\.\d+) (-?\d+\.\d+) -?[\d.]+ [\d.]+", text
    ):  # with height and accuracy
        return float(form[1]), float(form[2])
    for separator in (";", r",\s+", ",", r"(?<=[NSns])\s+", r"\s+"):
        parts = re.split(separator, text.strip("()[] "))
        if len(parts) == 2:
            return parse_coordinate(parts[0]), parse_coordinate(parts[1])
    raise ValueError(text)


def located_chunks(path: Path, sheet: str | None) -> Iterator[gpd.GeoDataFrame]:
    """Yield a table's rows with their geometry, piece by piece.

    Rows without coordinates get no geometry. The CRS is set only where the names state it.
    """
    needs = "lat and lon, latitude and longitude, x and y, or WKT"
    for table in table_chunks(path, lambda row: bool(coordinate_columns(row)), needs, sheet):
        columns = list(coordinate_columns(list(table.columns)))
        geometries = _geometries(path, table[columns])
        # The sums in a spreadsheet's last row are no position.
        geometries[table.iloc[:, 0].str.fullmatch(TOTAL_ROW).to_numpy(bool)] = None
        in_degrees = len(columns) == 2 and any(n in plain(columns[0]) for n in AXIS_NAMES[0][0])
        _refuse_rounded(path, geometries)
        attributes = pd.DataFrame(table).rename(columns={"geometry": "geometry_text"})
        crs = "EPSG:4326" if in_degrees else None
        yield gpd.GeoDataFrame(attributes.reset_index(drop=True), geometry=geometries, crs=crs)


def _geometries(path: Path, cells: pd.DataFrame) -> Array:
    """Read each row's geometry: plain numbers and WKT at once, and what people typed by row."""
    if cells.shape[1] == 2:
        xy = cells.apply(pd.to_numeric, errors="coerce").to_numpy(float)
        geometries: Array = np.where(np.isfinite(xy).all(1), shapely.points(xy), np.array(None))
    else:
        geometries = shapely.from_wkt(cells.iloc[:, 0].to_numpy(), on_invalid="ignore")
    unread = np.flatnonzero(shapely.is_missing(geometries))
    for row, (line, *texts) in zip(unread, cells.iloc[unread].itertuples(), strict=True):
        if any(plain(text) in BLANKS for text in texts):  # also a footer, such as "Total: 20"
            continue
        try:
            geometries[row] = _parse_geometry(texts)
        except (ValueError, shapely.errors.ShapelyError) as error:
            cause = f"line {line}: {' / '.join(texts)[:80]!r} is not a position"
            raise InputError(path, cause, "Correct or delete that row") from error
    return geometries


def _refuse_rounded(path: Path, geometries: Array) -> None:
    """Stop at degrees with too few decimals."""
    xy = shapely.get_coordinates(geometries)
    if len(xy) > 2 and np.abs(xy).max() <= 180 and (xy == xy.round(FEWEST_DECIMALS - 1)).all():
        cause = "has coordinates rounded too far to tell one building from the next"
        raise InputError(path, cause, "Save them with at least five decimals")
