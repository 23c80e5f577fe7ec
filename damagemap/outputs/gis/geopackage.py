"""damage.gpkg, with the styles that QGIS applies when a layer is opened on its own."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import shapely

from damagemap.core.status import Status
from damagemap.outputs.captions import Captions
from damagemap.outputs.gis.styles import layer_styles
from damagemap.outputs.metadata import metadata_of
from damagemap.outputs.pages import qgis_styles
from damagemap.outputs.place_captions import PlaceCaptions
from damagemap.results.damage_map import DamageMap
from damagemap.results.layers import evidence_layer, marks_layer
from damagemap.results.summary import Summary
from tiles.grid import LONLAT, reproject

OLDER_QGIS_READS = {"VERSION": "1.2"}
DENSITY_SQUARE_M = 200
PAGE_CELLS = {
    "name": "Area",
    "damaged": "Damaged or destroyed",
    "share": "Share",
    "uncertain": "To be checked",
    "not_assessed": "Not assessed",
}
LEAST_FILLED = 0.15
CHANGE_COLUMNS = ["building_id", "status", "previous_status", "change", "change_cause"]
# An empty layer must be told its kind of geometry.
KINDS = dict.fromkeys(("marks", "evidence", "changes", "context_places"), "Point") | {
    "context_lines": "LineString"
}

# Waiting for the disk after each layer is most of a small run's writing. Drafts are flushed once.
pyogrio.set_gdal_config_options({"OGR_SQLITE_SYNCHRONOUS": "OFF"})


def _optional_layers(summary: Summary) -> dict[str, gpd.GeoDataFrame]:
    layers = {"zones": summary.zones} if summary.shown.assessment.surface else {}
    if len(summary.facilities):
        layers["facilities"] = summary.facilities.reset_index(drop=True)
    if summary.shown.assessment.previous:
        changed = summary.buildings["change"].dropna().index
        points = shapely.points(summary.shown.buildings.lonlat[changed])
        table = summary.buildings.loc[changed, CHANGE_COLUMNS].reset_index(drop=True)
        layers["changes"] = gpd.GeoDataFrame(table, geometry=points, crs=LONLAT)
    if (context := summary.extras.context) is not None:
        is_place = context.geom_type == "Point"
        lines = context.geometry.where(context.geom_type != "Polygon", context.boundary)
        layers["context_lines"] = context.set_geometry(lines)[~is_place]
        layers["context_places"] = context[is_place]
    if summary.own_areas:
        layers["area_pages"] = _area_pages(summary)
    return layers


def _area_pages(summary: Summary) -> gpd.GeoDataFrame:
    """Return what the print layouts say about each area, on the ground that was mapped of it."""
    captions, geography, grid = Captions(summary), summary.geography, summary.shown.buildings.grid
    pages = []
    outlines: list[Any] = []
    is_damaged = summary.shown.verdicts == Status.DAMAGED
    for index, row in summary.areas.iterrows():
        texts = {
            "headline": captions.headline(index),
            "residents": f"{captions.grades(index)} {captions.people(index)}",
        }
        cells = PlaceCaptions(captions).area_cells(row)
        texts |= {key: cells[captions.words(heading)] for key, heading in PAGE_CELLS.items()}
        pages.append(texts | {"grounds": captions.grounds(index)})
        mapped = shapely.intersection(geography.area_outlines[index], geography.coverage_px)
        if not (mapped and mapped.area):
            outlines.append(None)
            continue
        if (
            mapped.area < LEAST_FILLED * mapped.envelope.area
        ):  # scattered scenes would print too small
            ruins = summary.shown.buildings.anchors[is_damaged & summary.among(index)].T
            parts = sorted(shapely.get_parts(mapped), key=lambda part: -part.area)
            mapped = max(parts, key=lambda part: shapely.contains_xy(part, *ruins).sum())
        outlines.append(grid.from_pixels(mapped.envelope, grid.crs))
    return gpd.GeoDataFrame(pages, geometry=outlines, crs=grid.crs)


def _density_layer(shown: DamageMap) -> gpd.GeoDataFrame:
    grid = shown.buildings.grid
    side = DENSITY_SQUARE_M / grid.resolution_m
    damaged = shown.buildings.anchors[shown.verdicts == Status.DAMAGED]
    squares, counts = np.unique(damaged // side, axis=0, return_counts=True)
    boxes = shapely.box(*(squares * side).T, *((squares + 1) * side).T)
    return gpd.GeoDataFrame(
        {"damaged": counts}, geometry=grid.from_pixels(boxes, grid.crs), crs=grid.crs
    )


def write_geopackage(path: Path, summary: Summary) -> None:
    """Write all layers, and their styles."""
    shown = summary.shown
    crs, buildings = shown.buildings.grid.crs, summary.buildings.reset_index(drop=True)
    layers = {
        "buildings": buildings.assign(
            published_grade=buildings["grade"], published_status=buildings["status"]
        ),
        "marks": marks_layer(shown),
        "evidence": evidence_layer(shown),
        "areas": summary.areas.reset_index(drop=True),
        "density": _density_layer(shown),
        "coverage": gpd.GeoDataFrame(geometry=[reproject(shown.coverage, LONLAT, crs)], crs=crs),
        **_optional_layers(summary),
    }
    styled = layer_styles(summary)
    if summary.kept_columns is not None:  # it is for the public; these say where teams have been
        layers = {
            name: layer for name, layer in layers.items() if name not in ("marks", "evidence")
        }
        del styled["marks"]
    write_layers(path, layers, styled, metadata_of(summary))


def write_layers(
    path: Path,
    layers: dict[str, gpd.GeoDataFrame],
    styled: dict[str, str],
    metadata: dict[str, str],
) -> None:
    """Write a GeoPackage of these layers, with their styles."""
    rows = [
        {
            "f_table_catalog": "",
            "f_table_schema": "",
            "f_table_name": name,
            "f_geometry_column": "geom",
            "styleName": name,
            "styleQML": str(qgis_styles().qml(style)),
            "styleSLD": "",
            "useAsDefault": True,
            "description": "",
            "owner": "",
            "ui": "",
            "update_time": pd.Timestamp(0),
        }
        for name, style in styled.items()
    ]
    # SQLite's locks fail on many network shares, so the file is made on this machine's own disk.
    with tempfile.TemporaryDirectory() as scratch:
        local = Path(scratch) / path.name
        for name, frame in layers.items():
            pyogrio.write_dataframe(
                frame,
                local,
                layer=name,
                geometry_type=None if frame.geom_type.notna().any() else KINDS.get(name, "Polygon"),
                promote_to_multi=frame.geom_type.nunique() > 1,  # QGIS takes one type to a layer
                dataset_options=OLDER_QGIS_READS,
                dataset_metadata=metadata,
            )
        if rows:
            pyogrio.write_dataframe(pd.DataFrame(rows), local, layer="layer_styles")
        shutil.copyfile(local, path)
