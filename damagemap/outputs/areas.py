"""Totals by the user's areas, or by a grid of squares."""

import re
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from damagemap.core.status import STATUSES, Grade, Status
from damagemap.inputs.buildings import with_storable_columns
from damagemap.inputs.files import Vectors, listed
from damagemap.inputs.vectors.layers import LocationHint, read_layers, valid_lonlat
from damagemap.inputs.vectors.tables import plain
from damagemap.run.assessment import Assessment
from damagemap.run.counting import estimates_by_area
from damagemap.run.damage_map import PublishedMap
from damagemap.run.folder import open_run, read_output_layer, read_record
from tiles.errors import InputError
from tiles.grid import LONLAT, Array, crs_name, reproject

SQUARE_SIDES_M = (250, 500, 1000, 2000, 5000, 10_000, 20_000)
MOST_SQUARES = 150
VERSION_1_TOTALS = (*STATUSES, "damaged_share", "counts_are")
GRADE_TOTALS = {
    "destroyed": Grade.DESTROYED,
    "possibly_damaged": Grade.POSSIBLY_DAMAGED,
}  # of the damaged, and of the rest
TOTALS = (*VERSION_1_TOTALS, *GRADE_TOTALS, "estimate", "low", "high", "imaged_share")
ELSEWHERE = "Outside all areas"


def read_areas(files: Vectors, damage_map: Assessment, crs: str | None = None) -> gpd.GeoDataFrame:
    place = LocationHint(damage_map.coverage, [damage_map.buildings.grid.crs])
    layer = read_layers(listed(files), place, crs=crs, polygons=True, clip=True)
    kept = (shapely.area(layer.lonlat) > 0) & shapely.intersects(
        layer.lonlat, damage_map.coverage.envelope
    )
    if not kept.any():
        raise InputError(
            layer.path, "holds no polygons", "Give a layer of districts or other areas"
        )
    frame, _ = with_storable_columns(layer.frame[kept].reset_index(drop=True), ("area", *TOTALS))
    frame.insert(0, "area", _names(frame.drop(columns="geometry")))
    return frame


def _names(attributes: pd.DataFrame) -> pd.Series:
    """The name-like column that tells the areas apart best."""
    texts = [
        column for column in attributes if pd.api.types.is_string_dtype(attributes[column].dropna())
    ]
    named = [c for c in texts if re.search(r"name|nom|^adm\d en", plain(c))] or texts
    numbered = pd.Series([f"Area {number}" for number in range(1, len(attributes) + 1)])
    return (
        attributes[max(named, key=lambda c: attributes[c].nunique())].fillna(numbered)
        if named
        else numbered
    )


def stored_areas(folder: Path) -> gpd.GeoDataFrame | None:
    """The areas that the user gave this folder earlier."""
    try:
        if not read_record(folder).own_areas:
            return None
        totals = read_output_layer(folder, "areas")
    except InputError:
        return None
    ours = TOTALS if open_run(folder).record["format_version"] > 1 else VERSION_1_TOTALS
    return with_storable_columns(totals[totals.geometry.notna()].drop(columns=list(ours)), TOTALS)[
        0
    ]


def _squares(damage_map: PublishedMap) -> tuple[gpd.GeoDataFrame, Array]:
    grid = damage_map.buildings.grid
    xy = damage_map.buildings.anchors * (grid.resolution_m, -grid.resolution_m)
    for side in SQUARE_SIDES_M:
        corners, square_of = np.unique(np.floor(xy / side) * side, axis=0, return_inverse=True)
        if len(corners) <= MOST_SQUARES:
            break
    shapes = gpd.GeoSeries(shapely.box(*corners.T, *(corners + side).T), crs=grid.crs)
    names = [f"{side:,} m square at {p.y:.4f}, {p.x:.4f}" for p in shapes.centroid.to_crs(LONLAT)]
    return gpd.GeoDataFrame({"area": pd.array(names, "string")}, geometry=shapes), square_of.ravel()


def total_by_area(
    damage_map: PublishedMap, areas: gpd.GeoDataFrame | None
) -> tuple[gpd.GeoDataFrame, Array]:
    """The totals, and each building's area by name. It counts once, in the smallest that holds
    it.
    """
    if areas is None:
        areas, area_of = _squares(damage_map)
    else:
        shapes = valid_lonlat(areas.geometry.to_numpy(), crs_name(areas.crs))
        area, row = shapely.STRtree(
            reproject(shapely.points(damage_map.buildings.lonlat), LONLAT, LONLAT)
        ).query(shapes, "intersects")
        area_of = np.full(len(damage_map.buildings), len(areas))
        order = np.argsort(-shapely.area(shapes)[area], kind="stable")
        area_of[row[order]] = area[order]
        if (area_of == len(areas)).any():
            areas = areas.reset_index(drop=True).reindex(range(len(areas) + 1))
            areas.loc[len(areas) - 1, "area"] = ELSEWHERE
    verdicts = damage_map.verdicts()
    counts = {s.key: np.bincount(area_of[verdicts == s], minlength=len(areas)) for s in Status}
    assessed = counts["damaged"] + counts["not_damaged"]
    share = np.where(assessed > 0, counts["damaged"] / np.maximum(assessed, 1), np.nan).round(4)
    grades = damage_map.grades()
    counts |= {
        key: np.bincount(area_of[grades == g], minlength=len(areas))
        for key, g in GRADE_TOTALS.items()
    }
    record, areas = damage_map.record, areas.reset_index(drop=True)
    totals = areas.assign(
        **counts,
        damaged_share=share,
        **estimates_by_area(damage_map, record.stated_estimate, area_of, len(areas)),
        imaged_share=_imaged_shares(areas, damage_map.coverage),
        counts_are=record.counts_are,
    )
    ranked = totals.sort_values(["estimate", "damaged"], ascending=False, kind="stable")
    return ranked.reset_index(drop=True), areas["area"].to_numpy()[area_of]


def _imaged_shares(areas: gpd.GeoDataFrame, coverage: Any) -> Array:
    """Buildings off the scene are in no count, not even as not assessed: this says how much that
    is.
    """
    shapes = valid_lonlat(areas.geometry.to_numpy(), crs_name(areas.crs))
    imaged = shapely.area(shapely.intersection(shapes, shapely.make_valid(coverage)))
    return np.asarray((imaged / np.maximum(shapely.area(shapes), 1e-18)).round(3))
