"""A run's buildings in the formats that other tools and field crews use."""

import zipfile
from collections.abc import Callable
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pyogrio

from damagemap.auditing.book import SHEET
from damagemap.buildings import OWN_COLUMNS, with_storable_columns
from damagemap.outputs.spreadsheet import write_csv
from damagemap.outputs.xml_formats import write_gpx, write_kml
from damagemap.run_folder import (
    RECORD,
    RESULTS,
    VIEWER_MARKS,
    open_run,
    refuse_overwriting_inputs,
    stored_inputs,
)
from tiles.atomic import atomic_path, scratch_folder
from tiles.errors import InputError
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


def export(run: str | Path, format: str, out: str | Path, *, overwrite: bool = False) -> Path:  # noqa: A002
    """Write the buildings as geojson, shp (zipped), kml, gpx, csv or parquet. Returns the file."""
    finished, out = open_run(run), Path(out)
    if format not in WRITERS:
        raise InputError("--format", f"cannot be {format!r}", f"Choose one of {', '.join(WRITERS)}")
    if format == "shp" and out.suffix.lower() != ".zip":
        out = out.with_name(f"{out.name}.zip")
    refuse_overwriting_inputs([out], stored_inputs(finished.folder, finished.record))
    own = {(finished.folder / name).resolve() for name in (*RESULTS, RECORD, VIEWER_MARKS, SHEET)}
    if out.resolve() in own or out.is_dir():
        raise InputError(out, "is a folder, or one of the run's own files", "Choose another --out")
    if out.exists() and not overwrite:
        raise InputError(out, "already exists", "Give --overwrite, or another --out")
    with atomic_path(out) as draft:
        WRITERS[format](finished.buildings(), draft)
    return out
