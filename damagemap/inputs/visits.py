"""Files that crews hand back: a field pack's table, GPX or GeoPackage, and the exports of forms."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import geopandas as gpd
import pandas as pd
import shapely

from damagemap.core.notices import notice, some
from damagemap.inputs.building_ids import BuildingIds, lies_elsewhere
from damagemap.inputs.buildings import Buildings
from damagemap.inputs.files import Reading
from damagemap.inputs.vectors.coordinates import coordinate_columns, row_positions
from damagemap.inputs.vectors.findings import ALLOWED
from damagemap.inputs.vectors.grades import as_text
from damagemap.inputs.vectors.layers import (
    ON_BUILDING,
    Layer,
    LocationHint,
    read_layer,
    valid_lonlat,
)
from damagemap.inputs.vectors.own_exports import UnfilledError
from damagemap.inputs.vectors.tables import (
    TABLE_SUFFIXES,
    NoHeaderError,
    column_named,
    plain,
    read_table,
)
from tiles.errors import InputError
from tiles.grid import LONLAT

NOT_LISTED = "not listed"  # a form's choice for a building that is not among its stops
GROUPED = re.compile(r"(?i).+[-/](building.id|found|map.key|notes|position)")
# What a pack writes on a waypoint: in its description, in that of release 0.4, and in its comment.
MAPS_OWN_WORDS = (
    r"map: .*map.key\W+map\w{8}",
    r"^.*map.key\W+map\w{8}",
    r"map\W+(\d+\W+)?no\W+\d+\W*",
)


def _ungrouped(name: str) -> str:
    """Drop a form's group from a column's name: "visit-found" is "found"."""
    return match[1] if (match := GROUPED.fullmatch(name)) else name


def table_by_id(path: Path) -> pd.DataFrame | None:
    """Return a table of visits, if it has no positions or is a field pack's. Else None."""

    def is_header(row: list[str]) -> bool:
        names = {plain(_ungrouped(name)) for name in row}
        return "building id" in names and ("map key" in names or not coordinate_columns(row))

    if path.suffix.lower() in TABLE_SUFFIXES and path.is_file():
        with suppress(NoHeaderError):
            return read_table(path, is_header, "building_id").rename(columns=_ungrouped)
    return None


def on_buildings(path: Path, table: pd.DataFrame, ids: BuildingIds, place: LocationHint) -> Layer:
    """Put each row on the building that it names; or else, at its own position."""
    cells = table.rename(columns=plain)
    stated = cells.get("map key", pd.Series("", table.index)).str.lower()
    keys = stated.where(stated != "").ffill().bfill().fillna(ids.key)
    positions = row_positions(path, table)
    is_named = (cells["building id"].map(plain) != "") & keys.isin(list(ids.places))
    is_named &= ~cells["building id"].map(plain).str.startswith(NOT_LISTED)
    for at, (line, row) in enumerate(cells.iterrows()):
        if is_named[line]:
            listed = ids.listed_row(path, line, row["building id"], keys[line])
            if not stated.any():
                _refuse_renumbered(path, listed, ids)
            if lies_elsewhere(row, lonlat := ids.places[keys[line]][listed]):
                cause = f"line {line}: building {listed + 1} does not lie at that row's position"
                raise InputError(path, cause, "Correct the id or the position, or leave one empty")
            positions[at] = shapely.Point(lonlat)
        elif positions[at] is None and keys[line] not in ids.places:
            fix = "Give it to that run"
            raise InputError(path, "belongs to the field pack of another run", fix)
        elif positions[at] is None and row.get("found"):
            cause = f"line {line} has a finding, but neither a building_id nor a position"
            raise InputError(path, cause, "Add one of them")
    lonlat = valid_lonlat(positions, LONLAT)
    if len(table) and not (is_named.any() or shapely.intersects(place.outline, lonlat).any()):
        raise InputError(path, "has no row on this run's scene", "Give it to its own run")
    frame = gpd.GeoDataFrame(
        table.assign(**{ON_BUILDING: is_named}), geometry=positions, crs=LONLAT
    )
    layer = Layer(path, frame, lonlat, lines=table.index.to_numpy())
    return layer.only(~shapely.is_missing(lonlat), "without a position")


def _refuse_renumbered(path: Path, listed: int, ids: BuildingIds) -> None:
    """Stop at an id that meant another building before the run was mapped again."""
    for key, places in ids.places.items():
        if listed < len(places) and ids.rows([listed], key)[0] != listed:
            cause = (
                f"names building {listed + 1}, which was another before the run was mapped again"
            )
            fix = (
                f"Add a column map_key that says {ids.key} for the present ids, or {key} for those"
            )
            raise InputError(path, cause, fix)


def matched_by_column(path: Path, column: str, buildings: Buildings | None) -> Layer:
    """Put each row on the footprint with the same value. `column` is NAME, or NAME=THEIRS."""
    if buildings is None:
        raise InputError("--match-column", "needs footprints", "Give them too")
    own, _, theirs = column.partition("=")
    if path.suffix.lower() in TABLE_SUFFIXES:
        table = read_table(path, lambda row: plain(own) in map(plain, row), repr(own))
    else:
        table = pd.DataFrame(read_layer(path).frame.drop(columns="geometry"))
    values = as_text(table[column_named(table, own, "--match-column")])
    known = as_text(buildings.frame[column_named(buildings.frame, theirs or own, "--match-column")])
    known = known.map(plain).reset_index(drop=True)
    known = known[(known != "") & known.isin(values.map(plain))]
    if known.duplicated().any():
        cause = f"several footprints have the value {known[known.duplicated()].iloc[0]!r}"
        raise InputError("--match-column", cause, "Name a column that is unique")
    rows = values.map(plain).map(pd.Series(known.index, known)).fillna(-1).to_numpy(int)
    if (rows < 0).all():
        raise InputError(path, f"has no {own!r} that a footprint has", "Check that they are alike")
    points = shapely.points(buildings.lonlat[rows])
    frame = gpd.GeoDataFrame(table.assign(**{ON_BUILDING: True}), geometry=points, crs=LONLAT)
    layer = Layer(path, frame, valid_lonlat(points, LONLAT), lines=table.index.to_numpy())
    if unmatched := [f"line {line} ({value})" for line, value in values[rows < 0].items()]:
        layer.notices.append(notice("rows_unmatched", file=path.name, rows=some(unmatched, 50)))
    return layer.only(rows >= 0, "matching no footprint")


def filled_in_stops(layer: Layer, reading: Reading) -> Layer:
    """Keep the rows of a field pack's file that a team has filled in. Other layers stay whole."""
    frame = layer.frame.rename(columns=_ungrouped)
    if _is_route(layer, reading):
        frame = frame[["time", "geometry"]].assign(found=_typed_on_waypoints(layer), map_key="")
    named = {plain(name): name for name in frame}
    if "map key" not in named and "on the map" not in named:
        return replace(layer, frame=frame)
    column = named.get(plain(reading.grade_column or "found")) or named.get("found")
    if column is None:
        fix = "Put that column back"
        raise InputError(layer.path, "is a field pack's list without `found`", fix)
    words = as_text(frame[column])
    if len(words) and (words == "").all():
        where = "each waypoint's comment" if layer.path.suffix == ".gpx" else "its column `found`"
        cause = "is a field pack's list, and nobody has filled it in"
        raise UnfilledError(layer.path, cause, f"Write one of {ALLOWED} in {where}")
    if ON_BUILDING not in frame and "building id" in named:
        frame[ON_BUILDING] = as_text(frame[named["building id"]]) != ""
    ours = [named[name] for name in ("on the map", "map key", "found") if name in named]
    layer = replace(layer, frame=frame.drop(columns=ours).assign(found=words), is_pack=True)
    return layer.only((words != "").to_numpy(), "not filled in")


def _is_route(layer: Layer, reading: Reading) -> bool:
    """Whether it is a pack's GPX. A GPS may have kept no more of that than the stops' numbers."""
    if layer.path.suffix.lower() != ".gpx" or not {"name", "desc", "cmt"} <= set(layer.frame):
        return False
    texts = as_text(layer.frame["desc"]) + " " + as_text(layer.frame["cmt"])
    is_numbered = as_text(layer.frame["name"]).str.fullmatch(r"[1-9]\d*").mean() > 0.5
    has_own_words = texts.map(lambda text: _without_own_words(text) != text.strip(" ;.,")).any()
    return bool(has_own_words or (is_numbered and not reading.grade_column))


def _typed_on_waypoints(layer: Layer) -> pd.Series:
    """Return what a team typed. A Garmin keeps that as `cmt`, and OsmAnd as `desc`."""
    comments, descriptions = (
        as_text(layer.frame[name]).map(_without_own_words) for name in ("cmt", "desc")
    )
    is_same = comments.map(plain) == descriptions.map(plain)
    # Two different words stay together, and are then refused as no finding.
    return (comments + " " + descriptions.where(~is_same, "")).str.strip()


def _without_own_words(text: str) -> str:
    for pattern in MAPS_OWN_WORDS:
        text = re.sub(pattern, "", text, flags=re.IGNORECASE | re.DOTALL)
    return text.strip(" ;.,\r\n")
