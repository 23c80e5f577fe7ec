"""Visits that name their buildings by `building_id`: a field pack's files, or a typed table."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from damagemap.core.fingerprints import fingerprint
from damagemap.core.notices import notice
from damagemap.inputs.buildings import Buildings
from damagemap.inputs.vectors.coordinates import coordinate_columns
from damagemap.inputs.vectors.layers import Layer
from damagemap.inputs.vectors.tables import TABLE_SUFFIXES, NoHeaderError, plain, read_table
from tiles.errors import InputError
from tiles.grid import LONLAT

BETWEEN_LANGUAGES = " – "  # in the label of a finding
REVIEW_COLUMN = re.compile(r"review ?stat(e|us)$|validation status")
REJECTED = re.compile(r"rejected|not approved")


def map_key(numbering: str | None) -> str:
    """Return a word that tells this run's building ids from another run's."""
    return f"map{fingerprint(numbering)[:8]}"


def table_by_id(path: Path) -> pd.DataFrame | None:
    """Return a table of visits, if it has no positions or is a field pack's. Else None."""

    def is_header(row: list[str]) -> bool:
        names = set(map(plain, row))
        return "building id" in names and ("map key" in names or not coordinate_columns(row))

    if path.suffix.lower() in TABLE_SUFFIXES and path.is_file():
        with suppress(NoHeaderError):
            return read_table(path, is_header, "building_id")
    return None


def on_buildings(path: Path, table: pd.DataFrame, buildings: Buildings, key: str) -> Layer:
    """Put each row on the building that it names. `key` is the run's `map_key`."""
    named = {plain(name): name for name in table}
    if "map key" in named and not table[named["map key"]].isin([key, ""]).all():
        raise InputError(path, "belongs to the field pack of another run", "Give it to that run")
    ids = table[named["building id"]].astype("string").fillna("").str.strip()
    # A spreadsheet may group the digits, and Kobo exports the label, which starts with the id.
    digits = ids.str.replace(r"(?<=\d)[,. '’\u00a0\u202f](?=\d{3}\b)", "", regex=True)
    numbers = pd.to_numeric(digits.str.extract(r"^(\d+)(?:[.,]0+)?(?: ·.*)?$")[0])
    if len(wrong := ids[(ids != "") & ~numbers.fillna(0).between(1, len(buildings))]):
        cause = f"line {wrong.index[0]}: this run has no building {wrong.iloc[0]!r}"
        raise InputError(path, cause, "Correct the id, or give the file latitude and longitude")
    points = shapely.points(buildings.lonlat[numbers.dropna().to_numpy(int) - 1])
    frame = gpd.GeoDataFrame(table[ids != ""].reset_index(drop=True), geometry=points, crs=LONLAT)
    dropped = int((ids == "").sum())
    notices = [notice("rows_without_position", file=path.name, count=dropped)] if dropped else []
    return Layer(path, frame, np.asarray(points), notices)


def without_rejected(layer: Layer) -> Layer:
    """Leave out the submissions that a supervisor rejected in ODK Central or KoboToolbox."""
    states = layer.frame[[name for name in layer.frame if REVIEW_COLUMN.search(plain(name))]]
    is_rejected = states.map(lambda state: bool(REJECTED.search(plain(state)))).any(axis=1)
    if count := int(is_rejected.sum()):
        layer.notices.append(notice("rows_rejected", file=layer.path.name, count=count))
    return layer.only(~is_rejected.to_numpy(bool))


def with_findings_only(layer: Layer) -> Layer:
    """Keep the rows of a field pack's file that a team has filled in. Other layers stay whole."""
    if "desc" in layer.frame and layer.frame["desc"].astype(str).str.contains("map_key: ").any():
        waypoints = layer.frame[["time", "geometry"]]  # a GPS keeps what is typed as `cmt`
        layer = replace(layer, frame=waypoints.assign(found=layer.frame["cmt"], map_key=""))
    named = {plain(name): name for name in layer.frame}
    if "map key" not in named:
        return layer
    if "found" not in named:
        raise InputError(
            layer.path, "is a field pack's list without `found`", "Put that column back"
        )
    words = layer.frame[named["found"]].astype("string").fillna("")
    words = words.str.split(BETWEEN_LANGUAGES).str[0].str.strip()
    if (words == "").all():
        fix = "Write destroyed, damaged, minor or intact in its column `found`"
        raise InputError(layer.path, "is a field pack's list, and nobody has filled it in", fix)
    ours = [named[name] for name in ("on the map", "map key", "found") if name in named]
    frame = layer.frame.drop(columns=ours).assign(found=words)
    return replace(layer, frame=frame).only((words != "").to_numpy())
