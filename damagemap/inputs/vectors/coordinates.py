"""Geometry from a table's columns: WKT, latitude and longitude, or x and y."""

import math
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from openlocationcode import openlocationcode as olc

from damagemap.inputs.vectors.tables import plain, table_chunks
from tiles.errors import InputError
from tiles.grid import Array

LINE = "line in the file"  # the name of a table's index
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
    "geoshape",
    "plus code",
    "plus codes",
    "pluscode",
    "olc",
)
AXIS_NAMES = (
    (
        ("lon", "long", "lng", "longitude", "longitud", "langengrad", "boylam"),
        ("lat", "latitude", "latitud", "breitengrad", "enlem"),
    ),
    (("x", "easting", "xcoord"), ("y", "northing", "ycoord")),
)
UNITS = re.compile(r"\b(coord\w*|dd|deg\w*|decimal|wgs ?84|utm|m|n|e)\b")
FILLER = re.compile(r"\b(gps|point|location)\b")
BLANKS = ("", "na", "n a", "nan", "null", "none", "unknown", "tbd")
TOTAL_ROW = r"(?i)(grand |sub)?(totals?|sum|average|mean|count|summe|gesamt|toplam):?"
ODK_POINT = r"(-?\d+\.\d+) (-?\d+\.\d+) -?[\d.]+ [\d.]+"  # with height and accuracy
FEWEST_DECIMALS = 4  # of a degree; with three, a point can be 50 m off
_ANGLE = re.compile(r"""(\d+)\s*[°ºd: ]\s*([\d.,]+)\s*['′’m:]?\s*(?:([\d.,]+)\s*(?:["″”]|'')?)?""")


def coordinate_columns(header: list[str]) -> list[tuple[str, ...]]:
    """Find the columns that may hold the position: one of WKT or of "lat, lon"; or x and y."""
    exact = {plain(name): name for name in reversed(header)}
    if wkt := next((exact[name] for name in WKT_NAMES[:2] if name in exact), None):
        return [(wkt,)]
    for xs, ys in AXIS_NAMES:
        # Survey forms put the question first, as in "house-geopoint-Latitude".
        of_x, of_y = (_by_other_words(header, names) for names in (xs, ys))
        pairs = {words: (of_x[words], of_y[words]) for words in of_x if words in of_y}
        found = [
            p for words, p in pairs.items() if "lat" in ys or not FILLER.sub("", words).strip()
        ]
        if found:
            return [*found]
    single = next((exact[name] for name in (*WKT_NAMES, *BOTH_NAMES) if name in exact), None)
    return [(single,)] if single else []


def _by_other_words(header: list[str], axis_names: tuple[str, ...]) -> dict[str, str]:
    """Return the columns that name an axis, by the rest of their names."""
    columns: dict[str, str] = {}
    for name in header:
        words = UNITS.sub("", plain(name)).split()
        if set(words) & set(axis_names):
            columns.setdefault(" ".join(word for word in words if word not in axis_names), name)
    return columns


def _chosen_columns(path: Path, table: pd.DataFrame, wanted: str | None) -> list[str]:
    """Return the position's columns. Stop if there are several positions, and they differ."""
    found = coordinate_columns(list(table.columns))
    if wanted:
        named = [each for each in found if plain(wanted) in map(plain, each)]
        named += [each for each in found if plain(wanted) in plain(each[-1])]
        named += [(name,) for name in table if plain(name) == plain(wanted)]
        found = named[:1] or found
    found = [each for each in found if table[each[0]].any()] or found[:1]
    first = table[list(found[0])].to_numpy()
    if not all(np.array_equal(table[list(each)].to_numpy(), first) for each in found):
        cause = f"has several positions: {', '.join(each[-1] for each in found)}"
        raise InputError(path, cause, "Name the building's with --position-column")
    return list(found[0])


def parse_coordinate(text: str, *, may_be_angle: bool = True) -> float:
    """Read a number as people type it: decimal commas, grouped digits, N/S/E/W, or 38°29'43"N."""
    text = re.sub("[！-～]", lambda wide: unicodedata.normalize("NFKC", wide[0]), text)
    body = re.sub(r"\s", " ", text).replace("\u2212", "-").replace("\u2013", "-").strip(" '=")
    if body.startswith('"'):
        body = body.strip('"')
    letters = re.findall(r"^[NSEWOL]|[NSEWOL]$", body.upper())  # oeste or ouest, and leste
    body = body.strip("NSEWOLnsewol ")
    sign = -1 if body.startswith("-") or {"S", "W", "O"} & set(letters) else 1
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
    if re.fullmatch(f"({ODK_POINT} *; *)+({ODK_POINT})?", cells[0]):  # a shape or a trace
        corners = [parse_lat_lon(each.strip())[::-1] for each in cells[0].strip("; ").split(";")]
        is_closed = len(corners) > 3 and corners[0] == corners[-1]
        return shapely.Polygon(corners) if is_closed else shapely.MultiPoint(corners).centroid
    if "(" in cells[0].lstrip("(") or cells[0].upper().endswith("EMPTY"):
        return shapely.from_wkt(cells[0].rpartition(";")[2])
    return shapely.Point(parse_lat_lon(cells[0])[::-1])


def parse_lat_lon(text: str) -> tuple[float, float]:
    """Read a latitude and a longitude from one text."""
    if form := re.fullmatch(ODK_POINT, text):
        return float(form[1]), float(form[2])
    if olc.isFull(code := text.strip()) and len(code) > len("12345678+1"):  # 14 m or finer
        return tuple(olc.decode(code).latlng())
    for separator in (";", r",\s+", ",", r"(?<=[NSns])\s+", r"\s+"):
        parts = re.split(separator, text.strip("()[] "))
        if len(parts) == 2:
            return parse_coordinate(parts[0]), parse_coordinate(parts[1])
    raise ValueError(text)


def located_chunks(
    path: Path, sheet: str | None, position: str | None = None
) -> Iterator[gpd.GeoDataFrame]:
    """Yield a table's rows with their geometry, piece by piece.

    Rows without coordinates get no geometry. The CRS is set only where the names state it.
    """
    needs = "lat and lon, latitude and longitude, x and y, WKT or plus codes"

    def is_header(row: list[str]) -> bool:
        return bool(coordinate_columns(row) or (position and plain(position) in map(plain, row)))

    fix = (
        "Rename the columns, or name one that holds both numbers with --position-column. Addresses "
        "must be turned into coordinates first, or joined to the footprints with --match-column"
    )
    for table in table_chunks(path, is_header, needs, sheet, fix):
        columns = _chosen_columns(path, table, position)
        cells = table[columns]
        if "langengrad" in plain(columns[0]):  # in German, O is east
            cells = cells.replace("^[Oo]|[Oo]$", "E", regex=True)
        geometries = _geometries(path, cells)
        # The sums in a spreadsheet's last row are no position.
        geometries[table.iloc[:, 0].str.fullmatch(TOTAL_ROW).to_numpy(bool)] = None
        in_degrees = len(columns) == 2 and any(n in plain(columns[0]) for n in AXIS_NAMES[0][0])
        _refuse_rounded(path, geometries)
        attributes = pd.DataFrame(table).rename(columns={"geometry": "geometry_text"})
        crs = "EPSG:4326" if in_degrees else None
        yield gpd.GeoDataFrame(attributes.rename_axis(LINE), geometry=geometries, crs=crs)


def row_positions(path: Path, table: pd.DataFrame) -> Array:
    """Return each row's geometry, or None. The table need not have positions at all."""
    if not (coordinate_columns(list(table.columns)) and len(table)):
        return np.full(len(table), None)
    return _geometries(path, table[_chosen_columns(path, table, None)])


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
            fix = (
                "Write a plus code in full" if "+" in texts[0][2:] else "Correct or delete that row"
            )
            raise InputError(path, cause, fix) from error
    return geometries


def _refuse_rounded(path: Path, geometries: Array) -> None:
    """Stop at degrees with too few decimals."""
    xy = shapely.get_coordinates(geometries)
    if len(xy) > 2 and np.abs(xy).max() <= 180 and (xy == xy.round(FEWEST_DECIMALS - 1)).all():
        cause = "has coordinates rounded too far to tell one building from the next"
        raise InputError(path, cause, "Save them with at least five decimals")
