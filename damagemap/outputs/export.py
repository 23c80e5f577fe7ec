"""A run's buildings in the formats that other tools and field crews use."""

import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import shapely

from damagemap.core.columns import BUILDING_COLUMNS
from damagemap.inputs.buildings import with_storable_columns
from damagemap.outputs.spreadsheet import write_csv
from damagemap.outputs.xml_formats import write_gpx, write_kml
from tiles.atomic import scratch_folder
from tiles.grid import LONLAT

SHAPEFILE_NAME_BYTES = 10


def crew_list(table: gpd.GeoDataFrame) -> pd.DataFrame:
    """The likeliest damage first; buildings that were not assessed come last, and say so."""
    ranked, _ = with_storable_columns(table, ("rank", "latitude", "longitude"))
    ranked = ranked.sort_values("damage_prob", ascending=False, kind="stable")
    points = ranked.geometry.make_valid().representative_point().to_crs(LONLAT)
    leading = {
        "rank": range(1, len(ranked) + 1),
        "latitude": points.y.round(7),
        "longitude": points.x.round(7),
    }
    verdict = [
        name
        for name in ("status", "damage_prob", "building_id", "grade", "area_name")
        if name in table
    ]
    return pd.concat(
        [pd.DataFrame(leading), ranked[verdict], ranked.drop(columns=[*verdict, "geometry"])],
        axis=1,
    )


class Described(NamedTuple):
    """What an exported file says about itself."""

    metadata: dict[str, str]
    readme: str
    by_area: bool  # whether a crew list goes area by area


def _for_crews(table: gpd.GeoDataFrame, described: Described) -> pd.DataFrame:
    """By area, the one with the likeliest damage comes first."""
    ranked = crew_list(table)
    if not described.by_area:
        return ranked
    return ranked.iloc[np.argsort(pd.factorize(ranked["area_name"])[0], kind="stable")]


def _write_parquet(table: gpd.GeoDataFrame, path: Path, described: Described) -> None:
    table = table.copy()
    table.attrs = described.metadata
    table.to_parquet(path)


def _write_geojson(table: gpd.GeoDataFrame, path: Path, described: Described) -> None:
    options = {"RFC7946": "YES", "COORDINATE_PRECISION": "9", "AUTODETECT_JSON_STRINGS": "NO"}
    options["DESCRIPTION"] = " | ".join(described.metadata.values())
    pyogrio.write_dataframe(
        table.to_crs(LONLAT), path, driver="GeoJSON", layer="buildings", layer_options=options
    )


def _write_shapefile(table: gpd.GeoDataFrame, path: Path, described: Described) -> None:
    """The format cuts names and long texts short, so the whole table goes beside it as CSV."""
    short: dict[str, str] = {}
    for name in sorted(
        table.columns.drop("geometry"), key=lambda name: name not in BUILDING_COLUMNS
    ):
        endings = ("", *(f"_{number}" for number in range(1, len(table.columns))))
        candidates = (
            name.encode()[: SHAPEFILE_NAME_BYTES - len(e)].decode(errors="ignore") + e
            for e in endings
        )
        short[name] = next(c for c in candidates if c.lower() not in map(str.lower, short.values()))
    dates = table.select_dtypes(["datetime", "datetimetz"]).columns
    shaped = table.astype(dict.fromkeys(dates, "string")).rename(columns=short)
    with (
        scratch_folder(path.parent) as folder,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        # A Shapefile holds one kind of geometry.
        shapes = shaped.geometry.to_numpy().copy()
        for row in np.flatnonzero(
            shapely.get_type_id(shapes) == shapely.GeometryType.GEOMETRYCOLLECTION
        ):
            shapes[row] = shapes[row].convex_hull
        shaped = shaped.set_geometry(shapes, crs=shaped.crs)
        kinds = shapely.get_dimensions(shapes)
        for kind in np.unique(kinds) if len(kinds) else [2]:
            name = (
                "buildings"
                if kind == max(kinds, default=2)
                else f"buildings-{('points', 'lines')[kind]}"
            )
            part = shaped[kinds == kind]
            pyogrio.write_dataframe(
                part,
                folder / f"{name}.shp",
                encoding="UTF-8",
                promote_to_multi=part.geom_type.nunique() > 1,
            )
        (folder / "README.txt").write_text(described.readme, encoding="utf-8-sig")
        write_csv(table.drop(columns="geometry"), folder / "attributes.csv")
        for file in sorted(folder.iterdir()):
            archive.write(file, file.name)


WRITERS: dict[str, Callable[[gpd.GeoDataFrame, Path, Described], None]] = {
    "geojson": _write_geojson,
    "shp": _write_shapefile,
    "kml": lambda table, path, about: write_kml(table.to_crs(LONLAT), path, about.metadata),
    "gpx": lambda table, path, about: write_gpx(_for_crews(table, about), path, about.metadata),
    "csv": lambda table, path, about: write_csv(_for_crews(table, about), path),
    "parquet": _write_parquet,
}
