"""A run's buildings in the formats that other tools and field crews use."""

import zipfile
from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import shapely

from damagemap.core.columns import BUILDING_COLUMNS
from damagemap.core.status import URGENT_FIRST
from damagemap.inputs.buildings import with_storable_columns
from damagemap.outputs.captions import Captions
from damagemap.outputs.gis.geopackage import write_layers
from damagemap.outputs.gis.styles import layer_styles
from damagemap.outputs.metadata import metadata_of, readme_text
from damagemap.outputs.pages import write_page
from damagemap.outputs.spreadsheet import write_csv
from damagemap.results.summary import Summary
from tiles.atomic import scratch_folder
from tiles.grid import LONLAT

SHAPEFILE_NAME_BYTES = 10
SHAPEFILE_NOTE = "The Shapefile cuts long names short; attributes.csv has them whole."
CREW_COLUMNS = (
    "status",
    "damage_prob",
    "building_id",
    "grade",
    "area_name",
    "area_code",
    "facility",
)


def crew_list(table: gpd.GeoDataFrame, summary: Summary) -> pd.DataFrame:
    """Order the buildings for crews: facilities first, and then area by area.

    The damaged lead, and then those to be checked, each from the likeliest. Those that a team has
    visited come last in their area.
    """
    ranked, _ = with_storable_columns(table, ("rank", "latitude", "longitude"))
    ranked = ranked.sort_values("damage_prob", ascending=False, kind="stable")
    ranked = ranked.sort_values(
        "status", key=lambda keys: keys.map(URGENT_FIRST.index), kind="stable"
    )
    is_visited = ranked.get("source", pd.Series(index=ranked.index)).isin(["field"])
    ranked = pd.concat([ranked[~is_visited[ranked.index]], ranked[is_visited[ranked.index]]])
    if summary.own_areas and "area_name" in ranked:
        areas = summary.areas["area"]
        place = pd.Series(range(len(areas)), areas)
        ranked = ranked.sort_values("area_name", key=lambda names: names.map(place), kind="stable")
    if "facility" in ranked:
        is_urgent = ranked["facility"].notna() & (ranked["status"] != "not_damaged")
        is_urgent &= ~is_visited[ranked.index]
        ranked = pd.concat([ranked[is_urgent], ranked[~is_urgent]])
    points = ranked.geometry.make_valid().representative_point().to_crs(LONLAT)
    leading = {
        "rank": range(1, len(ranked) + 1),
        "latitude": points.y.round(7),
        "longitude": points.x.round(7),
    }
    first = [name for name in CREW_COLUMNS if name in table]
    others = ranked.drop(columns=[*first, "geometry"])
    return pd.concat([pd.DataFrame(leading), ranked[first], others], axis=1)


def _write_csv(table: gpd.GeoDataFrame, path: Path, captions: Captions) -> None:
    rows = crew_list(table, captions.summary)
    if captions.words.lang != "en" and "grade" in rows:
        # the other columns are for programs, and stay as they are
        labels = rows["grade"].fillna(rows["status"]).map(captions.grade_labels())
        rows.insert(3, f"grade_{captions.words.lang}", labels, allow_duplicates=True)
    write_csv(rows, path)


def _filled_rows(table: pd.DataFrame) -> list[dict[Any, Any]]:
    return [{k: v for k, v in row.items() if not pd.isna(v)} for row in table.to_dict("records")]


def _write_gpx(table: gpd.GeoDataFrame, path: Path, captions: Captions) -> None:
    values = {"metadata": metadata_of(captions.summary), "labels": captions.grade_labels()}
    rows = _filled_rows(crew_list(table, captions.summary))
    write_page(path, "buildings.gpx", captions, rows=rows, **values)


def _write_kml(table: gpd.GeoDataFrame, path: Path, captions: Captions) -> None:
    """Write KML from a template, because GDAL's neither has styles nor keeps text as text."""
    rows = zip(
        _filled_rows(table.drop(columns="geometry")), table.geometry.to_crs(LONLAT), strict=True
    )
    write_page(path, "buildings.kml", captions, rows=rows, metadata=metadata_of(captions.summary))


def _write_printable(table: gpd.GeoDataFrame, path: Path, captions: Captions) -> None:
    """Write a crew list to print, with a new page for each area."""
    summary = captions.summary
    rows = crew_list(table, summary)
    groups, unassessed = [("", rows)], {"": summary.tally()["not_assessed"]}
    if summary.own_areas and len(rows):
        groups = list(rows.groupby("area_name", sort=False))
        unassessed = summary.areas.set_index("area")["not_assessed"].to_dict()
    listed = [(name, part.to_dict("records")) for name, part in groups]
    today = str(date.today())
    write_page(path, "crew-list.html", captions, groups=listed, unassessed=unassessed, today=today)


def _write_geopackage(table: gpd.GeoDataFrame, path: Path, captions: Captions) -> None:
    name, summary = _layer_name(table), captions.summary
    styled = {key: style for key, style in layer_styles(summary).items() if key == name}
    write_layers(path, {name: table}, styled, metadata_of(summary))


def _layer_name(table: gpd.GeoDataFrame) -> str:
    return "buildings" if "building_id" in table else "zones"


def _write_parquet(table: gpd.GeoDataFrame, path: Path, captions: Captions) -> None:
    table = table.copy()
    table.attrs = metadata_of(captions.summary)
    table.to_parquet(path)


def _write_geojson(table: gpd.GeoDataFrame, path: Path, captions: Captions) -> None:
    options = {"RFC7946": "YES", "COORDINATE_PRECISION": "9", "AUTODETECT_JSON_STRINGS": "NO"}
    options["DESCRIPTION"] = " | ".join(metadata_of(captions.summary).values())
    lonlat, name = table.to_crs(LONLAT), _layer_name(table)
    pyogrio.write_dataframe(lonlat, path, driver="GeoJSON", layer=name, layer_options=options)


def _write_shapefile(table: gpd.GeoDataFrame, path: Path, captions: Captions) -> None:
    """Write a zipped Shapefile. That cuts texts short, so the table goes in as CSV too."""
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
            is_main = kind == max(kinds, default=2)
            name = _layer_name(table) if is_main else f"buildings-{('points', 'lines')[kind]}"
            part = shaped[kinds == kind]
            file, is_mixed = folder / f"{name}.shp", part.geom_type.nunique() > 1
            pyogrio.write_dataframe(part, file, encoding="UTF-8", promote_to_multi=is_mixed)
        (folder / "README.txt").write_text(
            readme_text(captions, SHAPEFILE_NOTE), encoding="utf-8-sig"
        )
        write_csv(table.drop(columns="geometry"), folder / "attributes.csv")
        for file in sorted(folder.iterdir()):
            archive.write(file, file.name)


WRITERS: dict[str, Callable[[gpd.GeoDataFrame, Path, Captions], None]] = {
    "gpkg": _write_geopackage,
    "geojson": _write_geojson,
    "shp": _write_shapefile,
    "kml": _write_kml,
    "gpx": _write_gpx,
    "csv": _write_csv,
    "parquet": _write_parquet,
    "crew-list": _write_printable,
}
