"""damage.gpkg, with the styles that QGIS applies when a layer is opened on its own."""

import shutil
import tempfile
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import shapely

from damagemap.core.status import Status
from damagemap.outputs import styles
from damagemap.outputs.captions import legend_of
from damagemap.run.damage_map import DamageMap
from damagemap.run.layers import evidence_layer, marks_layer
from tiles.grid import LONLAT, reproject

OLDER_QGIS_READS = {"VERSION": "1.2"}
DENSITY_SQUARE_M = 200

# Waiting for the disk after each layer is most of a small run's writing. Drafts are flushed once.
pyogrio.set_gdal_config_options({"OGR_SQLITE_SYNCHRONOUS": "OFF"})


def layer_styles(shown: DamageMap) -> dict[str, str]:
    shapes = shown.buildings.frame.geometry
    points = len(shapes) > 0 and bool((shapely.get_dimensions(shapes) == 0).all())
    labels = {entry.key: entry.label for entry in legend_of(shown.record)}
    return {
        "buildings": styles.buildings_style(labels, points=points),
        "marks": styles.marks_style(),
        "areas": styles.areas_style(),
        "density": styles.density_style(),
        "coverage": styles.coverage_style(),
    }


def _density_layer(shown: DamageMap) -> gpd.GeoDataFrame:
    grid = shown.buildings.grid
    side = DENSITY_SQUARE_M / grid.resolution_m
    squares, counts = np.unique(
        shown.buildings.anchors[shown.verdicts() == Status.DAMAGED] // side,
        axis=0,
        return_counts=True,
    )
    boxes = shapely.box(*(squares * side).T, *((squares + 1) * side).T)
    return gpd.GeoDataFrame(
        {"damaged": counts}, geometry=grid.from_pixels(boxes, grid.crs), crs=grid.crs
    )


def write_geopackage(
    path: Path,
    shown: DamageMap,
    buildings: gpd.GeoDataFrame,
    areas: gpd.GeoDataFrame,
    metadata: dict[str, str],
) -> None:
    crs = shown.buildings.grid.crs
    layers = {
        "buildings": buildings,
        "marks": marks_layer(shown),
        "evidence": evidence_layer(shown),
        "areas": areas,
        "density": _density_layer(shown),
        "coverage": gpd.GeoDataFrame(geometry=[reproject(shown.coverage, LONLAT, crs)], crs=crs),
    }
    rows = [
        {
            "f_table_catalog": "",
            "f_table_schema": "",
            "f_table_name": name,
            "f_geometry_column": "geom",
            "styleName": name,
            "styleQML": styles.as_qml(style),
            "styleSLD": "",
            "useAsDefault": True,
            "description": "",
            "owner": "",
            "ui": "",
            "update_time": pd.Timestamp(0),
        }
        for name, style in layer_styles(shown).items()
    ]
    # SQLite's locks fail on many network shares, so the file is made on this machine's own disk.
    with tempfile.TemporaryDirectory() as scratch:
        local = Path(scratch) / path.name
        for name, frame in layers.items():
            kind = "Point" if name in ("marks", "evidence") else "Polygon"
            pyogrio.write_dataframe(
                frame,
                local,
                layer=name,
                geometry_type=None if len(frame) else kind,
                promote_to_multi=frame.geom_type.nunique() > 1,  # QGIS takes one type to a layer
                dataset_options=OLDER_QGIS_READS,
                dataset_metadata=metadata,
            )
        pyogrio.write_dataframe(pd.DataFrame(rows), local, layer="layer_styles")
        shutil.copyfile(local, path)
