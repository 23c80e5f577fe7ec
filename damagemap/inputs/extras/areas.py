"""The user's areas, with the names, codes and parents that administrative layers carry."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import geopandas as gpd
import pandas as pd
import shapely

from damagemap.core.notices import Notice
from damagemap.inputs.buildings import with_storable_columns
from damagemap.inputs.vectors.coordinates import WKT_NAMES
from damagemap.inputs.vectors.layers import LocationHint, every_layer, joined, read_layers
from damagemap.inputs.vectors.tables import column_named, plain
from tiles.errors import InputError

# As OCHA's Common Operational Datasets and GADM spell them. The number is the level.
LEVEL_NAME = re.compile(r"adm(?:in)? ?(\d) ?(?:name\w*(?: \w+)?|(?!id)[a-z]{2})|name (\d)")
LEVEL_CODE = re.compile(r"adm(?:in)? ?(\d) ?(?:p ?code?|code|id)|gid (\d)")
LEVEL_OF_LAYER = re.compile(r"adm(?:in)? ?(\d)\b|^gadm.* (\d)$")
ANY_NAME = re.compile(r"name|nom")
ANY_CODE = re.compile(r"(\w+ )?(p ?code|code|codigo|id)|shapeid|geoid\d*")


class AreaColumns(NamedTuple):
    """Which of the user's columns holds what; None where there is none."""

    area: str | None
    area_code: str | None
    parent: str | None = None
    parent_code: str | None = None


def read_areas(
    files: Sequence[str], place: LocationHint, layer_name: str | None, crs: str | None
) -> tuple[gpd.GeoDataFrame, list[Notice]]:
    """Read the polygons that lie near the map. Of several levels, the finest there is taken."""
    options: dict[str, Any] = {"flag": "--areas-layer", "crs": crs, "polygons": True}
    if layer_name:
        layer = read_layers(files, place, name=layer_name, clip=True, **options)
    else:
        layer = joined([next(every_layer(x, place, _finest_first, **options)) for x in files])
    polygons = layer.only(shapely.area(layer.lonlat) > 0).frame
    if not len(polygons):
        fix = "Give a layer of districts or other areas"
        raise InputError(layer.path, "holds no polygons", fix)
    return with_storable_columns(polygons, ())[0], layer.notices


def area_columns(frame: gpd.GeoDataFrame, name: str | None, code: str | None) -> AreaColumns:
    """Find the columns of names and codes. `name` and `code` are the user's own choice."""
    table = frame.drop(columns="geometry").dropna(axis=1, how="all")
    names, codes = _by_level(table, LEVEL_NAME), _by_level(table, LEVEL_CODE)
    name = name and column_named(table, name, "--area-name")
    code = code and column_named(table, code, "--area-code")
    levels = sorted(names.keys() | codes.keys())
    if not levels:
        parents = (column for column in table if plain(column) == "parent")
        return AreaColumns(name or _likely_name(table), code or _likely_code(table), *parents)
    chosen = _level_of(name or "", LEVEL_NAME) or _level_of(code or "", LEVEL_CODE)
    level = chosen or levels[-1]
    above = max((each for each in levels if each < level), default=-1)
    return AreaColumns(
        name or names.get(level), code or codes.get(level), names.get(above), codes.get(above)
    )


def named_areas(frame: gpd.GeoDataFrame, columns: AreaColumns) -> pd.DataFrame:
    """Return each polygon's area, area_code, parent and parent_code. No two areas share a name."""
    values = {key: frame[column] if column else None for key, column in columns._asdict().items()}
    table = pd.DataFrame(values, index=frame.index).astype("string")
    table = table.apply(lambda texts: texts.str.strip().replace("", None))
    numbered = pd.Series([f"Area {number}" for number in range(1, len(table) + 1)], frame.index)
    table["area"] = table["area"].fillna(table["area_code"]).fillna(numbered)
    table["parent"] = table["parent"].fillna(table["parent_code"])
    for name, code in (("parent", "parent_code"), ("area", "area_code")):
        names = table[name].copy()
        for detail in ("parent", code) if name == "area" else (code,):
            is_shared = table.groupby(name)[detail].transform("nunique").fillna(0) > 1
            told_apart = names + " (" + table[detail] + ")"
            table[name] = told_apart.where(is_shared & told_apart.notna(), table[name])
    return table


def _finest_first(layers: list[str]) -> list[str]:
    """Return the layers that are administrative levels, if there are several."""
    levels = {name: LEVEL_OF_LAYER.search(plain(name)) for name in layers}
    numbered = {name: match[1] or match[2] for name, match in levels.items() if match}
    names = [name for name in numbered if not re.search("line|point|bndl|bndp", plain(name))]
    return sorted(names, key=numbered.__getitem__, reverse=True) if len(names) > 1 else []


def _level_of(column: str, pattern: re.Pattern[str]) -> int | None:
    match = pattern.fullmatch(plain(column))
    return int(match[1] or match[2]) if match else None


def _by_level(table: pd.DataFrame, pattern: re.Pattern[str]) -> dict[int, str]:
    """Return the first column that fits the pattern, for each level. P-codes come first."""
    columns = sorted(table.columns, key=lambda column: "pcod" not in column.lower())
    levels = {column: _level_of(column, pattern) for column in reversed(columns)}
    return {level: column for column, level in levels.items() if level is not None}


def _likely_name(table: pd.DataFrame) -> str | None:
    """Return the name-like column that tells the areas apart best."""
    texts = [c for c in table if pd.api.types.is_string_dtype(table[c].dropna())]
    texts = [column for column in texts if plain(column) not in (*WKT_NAMES, "geometry text")]
    named = [column for column in texts if ANY_NAME.search(plain(column))]
    others = [column for column in texts if not ANY_CODE.fullmatch(plain(column))]
    return max(named or others, key=lambda column: table[column].nunique(), default=None)


def _likely_code(table: pd.DataFrame) -> str | None:
    """Return a column that is named like a code, and differs for each area."""
    named = (column for column in table if ANY_CODE.fullmatch(plain(column)))
    return next((column for column in named if table[column].is_unique), None)
