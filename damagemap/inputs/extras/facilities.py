"""Schools, clinics and the like: from a file of their own, or from the footprints' tags."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import geopandas as gpd
import pandas as pd

from damagemap.core.notices import Notice, notice
from damagemap.inputs.vectors.coordinates import TOTAL_ROW
from damagemap.inputs.vectors.layers import LocationHint, every_layer
from damagemap.inputs.vectors.tables import column_named, plain
from tiles.errors import InputError
from tiles.grid import LONLAT

NAME_COLUMNS = ("name", "nom", "nombre", "nome", "facility name", "name en", "facility", "title")
_SITE = r"(health )?(fac(ility)?|school|hospital|clinic|shelter|site|hf|etablissement|ecole)"
FACILITY_NAME = re.compile(rf"{_SITE} ?n(a|am|ame)?|(name of|nom( de l)?|nombre|nome) {_SITE}")
# OpenStreetMap's and Overture's keys, from the one that says most.
TAG_COLUMNS = ("amenity", "healthcare", "building", "class", "subtype")
KIND_COLUMNS = ("kind", "type", "facility type", "facility t", "tipo", "category", *TAG_COLUMNS)
KIND_OF_TAG = {
    "hospital": "hospital",
    **dict.fromkeys(("clinic", "doctors", "health post", "medical"), "clinic"),
    **dict.fromkeys(("school", "kindergarten", "college", "university", "education"), "school"),
    "fire station": "fire station",
    "police": "police",
    "townhall": "town hall",
}


def read_facilities(
    files: Sequence[str], place: LocationHint, name_column: str | None, **options: Any
) -> tuple[gpd.GeoDataFrame, list[Notice]]:
    """Read the facilities near the map as name, kind and geometry. That is None if it is unknown.

    The options are `read_layer`'s.
    """
    frames, notices = [], []
    for layer in (each for file in files for each in every_layer(file, place, **options)):
        rows = pd.concat([layer.frame, layer.unplaced], ignore_index=True)
        names = _facility_names(layer.path, rows, name_column)
        shapes = [*layer.lonlat, *[None] * len(layer.unplaced)]
        columns = {"name": names, "kind": _first_filled(rows, _columns(rows, KIND_COLUMNS))}
        frame = gpd.GeoDataFrame(columns, geometry=shapes, crs=LONLAT)
        label = frame["name"].fillna(frame["kind"]).fillna("total")
        is_footer = frame.geometry.isna() & label.str.fullmatch(TOTAL_ROW)  # or a row of units
        frames.append(frame[~is_footer])
        notices += [each for each in layer.notices if each.code != "rows_without_position"]
        if count := int(is_footer.sum()):
            notices.append(notice("rows_without_position", file=layer.path.name, count=count))
        if names.isna().all():
            notices.append(notice("facilities_unnamed", file=layer.path.name))
    return pd.concat(frames, ignore_index=True), notices


def _facility_names(path: Path, rows: pd.DataFrame, wanted: str | None) -> pd.Series:
    if wanted:
        return _first_filled(rows, [column_named(rows, wanted, "--facility-name")])
    if _columns(rows, NAME_COLUMNS):
        return names_of(rows)
    likely = [column for column in rows if FACILITY_NAME.fullmatch(plain(column))]
    if len(likely) > 1:
        cause = f"has several columns with names: {', '.join(likely)}"
        raise InputError(path, cause, "Choose one with --facility-name")
    return _first_filled(rows, likely)


def tagged_facilities(footprints: pd.DataFrame) -> pd.DataFrame:
    """Return the name and kind of each footprint whose tags make it a facility, by its row."""
    kinds = pd.Series(None, footprints.index, "string")
    for column in _columns(footprints, TAG_COLUMNS):
        tags = footprints[column].astype("string")
        kind_of = {tag: KIND_OF_TAG.get(plain(tag)) for tag in tags.dropna().unique()}
        kinds = kinds.fillna(tags.map(kind_of).astype("string"))
    table = pd.DataFrame({"name": names_of(footprints), "kind": kinds})
    return table.reset_index(drop=True).dropna(subset="kind")


def names_of(frame: pd.DataFrame) -> pd.Series:
    """Return each feature's name, where it has one."""
    return _first_filled(frame, _columns(frame, NAME_COLUMNS))


def _columns(frame: pd.DataFrame, wanted: Sequence[str]) -> list[str]:
    return [column for name in wanted for column in frame if plain(column) == name]


def _first_filled(frame: pd.DataFrame, columns: Sequence[str]) -> pd.Series:
    texts = pd.Series(None, frame.index, "string")
    for column in columns:
        texts = texts.fillna(
            frame[column].astype("string").str.replace("\xa0", " ").str.strip().replace("", None)
        )
    return texts
