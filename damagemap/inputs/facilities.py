"""Schools, clinics and the like: from a file of their own, or from the footprints' tags."""

from collections.abc import Sequence

import geopandas as gpd
import pandas as pd

from damagemap.inputs.vectors.layers import LocationHint, read_layer
from damagemap.inputs.vectors.tables import plain
from tiles.grid import LONLAT

NAME_COLUMNS = ("name", "nom", "nombre", "nome", "facility name", "name en", "facility", "title")
# OpenStreetMap's and Overture's keys, from the one that says most.
TAG_COLUMNS = ("amenity", "healthcare", "building", "class", "subtype")
KIND_COLUMNS = ("kind", "type", "facility type", "tipo", "category", *TAG_COLUMNS)
KIND_OF_TAG = {
    "hospital": "hospital",
    **dict.fromkeys(("clinic", "doctors", "health post", "medical"), "clinic"),
    **dict.fromkeys(("school", "kindergarten", "college", "university", "education"), "school"),
    "fire station": "fire station",
    "police": "police",
    "townhall": "town hall",
}


def read_facilities(files: Sequence[str], place: LocationHint, crs: str | None) -> gpd.GeoDataFrame:
    """Read the points or polygons near the map, as name, kind and geometry."""
    frames = []
    for file in files:
        layer = read_layer(file, place, crs=crs, clip=True)
        columns = {"name": names_of(layer.frame), "kind": _first_filled(layer.frame, KIND_COLUMNS)}
        frames.append(gpd.GeoDataFrame(columns, geometry=layer.lonlat, crs=LONLAT))
    return pd.concat(frames, ignore_index=True)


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
    return _first_filled(frame, NAME_COLUMNS)


def _columns(frame: pd.DataFrame, wanted: Sequence[str]) -> list[str]:
    return [column for name in wanted for column in frame if plain(column) == name]


def _first_filled(frame: pd.DataFrame, wanted: Sequence[str]) -> pd.Series:
    texts = pd.Series(None, frame.index, "string")
    for column in _columns(frame, wanted):
        texts = texts.fillna(frame[column].astype("string").str.strip().replace("", None))
    return texts
