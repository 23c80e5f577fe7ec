"""A run's buildings in the formats that other tools and field crews use."""

import zipfile
from collections.abc import Callable
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pyogrio

from damagemap.inputs.buildings import OWN_COLUMNS, with_storable_columns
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
    verdict = ["status", "damage_prob"]
    return pd.concat(
        [pd.DataFrame(leading), ranked[verdict], ranked.drop(columns=[*verdict, "geometry"])],
        axis=1,
    )


def _write_geojson(table: gpd.GeoDataFrame, path: Path) -> None:
    options = {"RFC7946": "YES", "COORDINATE_PRECISION": "9", "AUTODETECT_JSON_STRINGS": "NO"}
    pyogrio.write_dataframe(
        table.to_crs(LONLAT), path, driver="GeoJSON", layer="buildings", layer_options=options
    )


def _write_shapefile(table: gpd.GeoDataFrame, path: Path) -> None:
    """The format cuts names and long texts short, so the whole table goes beside it as CSV."""
    short: dict[str, str] = {}
    for name in sorted(table.columns.drop("geometry"), key=lambda name: name not in OWN_COLUMNS):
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
        pyogrio.write_dataframe(shaped, folder / "buildings.shp", encoding="UTF-8")
        write_csv(table.drop(columns="geometry"), folder / "attributes.csv")
        for file in sorted(folder.iterdir()):
            archive.write(file, file.name)


WRITERS: dict[str, Callable[[gpd.GeoDataFrame, Path], None]] = {
    "geojson": _write_geojson,
    "shp": _write_shapefile,
    "kml": lambda table, path: write_kml(table.to_crs(LONLAT), path),
    "gpx": lambda table, path: write_gpx(crew_list(table), path),
    "csv": lambda table, path: write_csv(crew_list(table), path),
    "parquet": lambda table, path: table.to_parquet(path),
}
