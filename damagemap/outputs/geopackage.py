"""damage.gpkg, with the styles that QGIS applies when a layer is opened on its own."""

from pathlib import Path

import geopandas as gpd
import pandas as pd
import pyogrio
import shapely

from damagemap.outputs import styles
from damagemap.run.damage_map import DamageMap
from tiles.grid import LONLAT, reproject

OLDER_QGIS_READS = {"VERSION": "1.2"}


def layer_styles(buildings: gpd.GeoDataFrame) -> dict[str, str]:
    points = len(buildings) > 0 and bool((shapely.get_dimensions(buildings.geometry) == 0).all())
    return {
        "buildings": styles.buildings_style(points=points),
        "marks": styles.marks_style(),
        "areas": styles.areas_style(),
        "coverage": styles.coverage_style(),
    }


def write_geopackage(
    path: Path,
    buildings: gpd.GeoDataFrame,
    marks: gpd.GeoDataFrame,
    areas: gpd.GeoDataFrame,
    damage_map: DamageMap,
) -> None:
    crs = damage_map.buildings.grid.crs
    coverage = gpd.GeoDataFrame(geometry=[reproject(damage_map.coverage, LONLAT, crs)], crs=crs)
    for name, frame in {
        "buildings": buildings,
        "marks": marks,
        "areas": areas,
        "coverage": coverage,
    }.items():
        kind = None if len(frame) else "Point" if name == "marks" else "Polygon"
        # QGIS takes one geometry type to a layer.
        mixed = frame.geom_type.nunique() > 1
        pyogrio.write_dataframe(
            frame,
            path,
            layer=name,
            geometry_type=kind,
            promote_to_multi=mixed,
            dataset_options=OLDER_QGIS_READS,
        )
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
        for name, style in layer_styles(buildings).items()
    ]
    pyogrio.write_dataframe(pd.DataFrame(rows), path, layer="layer_styles")
