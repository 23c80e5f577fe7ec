"""The layers of damage.gpkg that hold a damage map, and the map read back from them."""

from pathlib import Path, PurePosixPath
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from damagemap.core.columns import BUILDING_COLUMNS
from damagemap.core.status import GRADES, Grade, Status, status_keys
from damagemap.inputs.buildings import (
    Buildings,
    as_outlines,
    with_storable_columns,
)
from damagemap.inputs.labels import Evidence, resolve
from damagemap.inputs.marks import OWN_PROPERTIES, as_properties, from_properties, points_of
from damagemap.inputs.vectors.layers import valid_lonlat
from damagemap.run.damage_map import REASONS, DamageMap
from damagemap.run.folder import GEOPACKAGE, open_run, read_output_layer, read_record
from damagemap.run.record import RunRecord
from tiles.errors import InputError
from tiles.grid import LONLAT, Array, crs_name, reproject
from tiles.masks import Quality

PUBLISHED_PROPERTIES = [name for name in OWN_PROPERTIES if name != "by"]


def _text(values: Any) -> Any:
    return pd.array(values, "string")


def buildings_layer(damage_map: DamageMap) -> gpd.GeoDataFrame:
    verdicts = damage_map.verdicts()
    labels = damage_map.labels
    previous = damage_map.previous
    unassessed = verdicts == Status.NOT_ASSESSED
    record = damage_map.record
    dates = np.array([None, *record.earlier_dates, record.acquired.post], object)
    of_person = np.where(
        (labels.sources == "field") | pd.notna(labels.observed),
        labels.observed,
        dates.take(damage_map.judged_on(), mode="clip"),
    )
    observed = np.where(labels.known, of_person, damage_map.observed)
    table = damage_map.buildings.frame.assign(
        building_id=np.arange(1, len(verdicts) + 1),
        damage_prob=damage_map.final_probability().astype(float),
        status=_text(status_keys(verdicts)),
        grade=_text(pd.Series(damage_map.grades()).map({g: key for key, g in GRADES.items()})),
        reason=_text(pd.Series(damage_map.quality).map(REASONS).where(unassessed)),
        source=_text(labels.sources),
        observed=_text(np.where(unassessed, np.array(None), observed)),
        change=_text(damage_map.changes()),
        area_m2=damage_map.buildings.area_m2.round(1),
        hazy=damage_map.quality == Quality.HAZY,
        model_prob=damage_map.probability,
    )
    if damage_map.calibrated is not None:
        table["calibrated_prob"] = table["damage_prob"]
    for name, values in (
        ("destroyed_prob", damage_map.destruction),
        ("change_score", damage_map.change_score),
    ):
        if not np.isnan(values).all():
            table[name] = values
    if previous is not None:
        table["previous_status"] = _text(status_keys(previous))
        table["imagery_version"] = damage_map.imagery_version
    return table


def marks_layer(damage_map: DamageMap) -> gpd.GeoDataFrame:
    """One point for each building that a person judged, and for each mark that lies on none."""
    labels = damage_map.labels
    rows = np.flatnonzero(labels.known)
    astray = [
        mark for row, mark in labels.evidence if row < 0 and mark.used and mark.status != "unsure"
    ]
    statuses = np.where(labels.values[rows] == Status.DAMAGED, "damaged", "intact")
    columns = {
        "building_id": pd.array([*(rows + 1), *[None] * len(astray)], "Int64"),
        "status": _text([*statuses, *(mark.status for mark in astray)]),
        "grade": _text([Grade(g).key for g in (*labels.grades[rows], *(m.grade for m in astray))]),
        "source": _text([*labels.sources[rows], *(mark.source for mark in astray)]),
        "looks_wrong": np.r_[np.isin(rows, damage_map.suspects), np.zeros(len(astray), bool)],
    }
    points = np.r_[shapely.points(damage_map.buildings.lonlat[rows]), points_of(astray)]
    return gpd.GeoDataFrame(columns, geometry=points, crs=LONLAT)


def evidence_layer(damage_map: DamageMap) -> gpd.GeoDataFrame:
    """Every mark and answer, with its source, date and attributes, but without who gave it."""
    evidence = damage_map.labels.evidence
    marks = [mark for _, mark in evidence]
    table = pd.DataFrame(map(as_properties, marks), columns=PUBLISHED_PROPERTIES)
    table = table.astype(
        dict.fromkeys(table, "string") | {"turn": int, "version": int, "used": bool}
    )
    table.insert(0, "building_id", pd.array([row + 1 or None for row, _ in evidence], "Int64"))
    return gpd.GeoDataFrame(table, geometry=points_of(marks), crs=LONLAT)


def load_map(folder: Path) -> DamageMap:
    """As it was before its audit was applied: that is read from its own file."""
    record = read_record(folder)
    table = read_output_layer(folder, "buildings")
    is_format_1 = open_run(folder).record["format_version"] == 1
    numbers = list(range(1, sum(record.counts.values()) + 1))
    if (
        not {"building_id", "model_prob", "reason", "hazy"} <= set(table)
        or table["building_id"].tolist() != numbers
    ):
        cause = "has had buildings or columns added or removed"
        raise InputError(folder / GEOPACKAGE, cause, "Run the map again, and edit a copy")
    own = table[
        [
            n
            for n, c in BUILDING_COLUMNS.items()
            if n in table and (c.since_format == 1 or not is_format_1)
        ]
    ]
    frame, _ = with_storable_columns(table.drop(columns=own.columns), BUILDING_COLUMNS)
    outlines = as_outlines(
        valid_lonlat(frame.geometry.to_numpy(), crs_name(frame.crs)), record.grid
    )

    def numeric(name: str, usual: float = np.nan) -> Array:
        values = (
            own[name].to_numpy(float, na_value=np.nan) if name in own else np.full(len(own), usual)
        )
        return np.asarray(values)

    probability = numeric("model_prob")
    change_score = numeric("change_score")
    reasons = (
        own["reason"]
        .map({text: code for code, text in REASONS.items()})
        .to_numpy(float, na_value=np.nan)
    )
    unseen = np.isnan(probability) & np.isnan(change_score)
    usual = np.where(unseen, Quality.NO_IMAGERY, own["hazy"].to_numpy(int))
    marks = read_output_layer(folder, "marks").dropna(subset="building_id")
    evidence = (
        _format_1_evidence(marks, record) if is_format_1 else _stored_evidence(folder, record)
    )
    observed = np.full(len(own), record.acquired.post, object)
    if "imagery_version" in own:
        carried = numeric("imagery_version") < record.imagery_version
        observed[carried] = own["observed"].to_numpy(object, na_value=None)[carried]
    previous = own.get("previous_status")
    warnings = [warning for warning in record.warnings if warning not in record.notices]
    return DamageMap(
        Buildings(frame, outlines, record.grid),
        probability,
        np.where(np.isnan(reasons), usual, reasons).astype(int),
        resolve(evidence, len(own)),
        record.hand_threshold or record.model_threshold or record.threshold,
        reproject(read_output_layer(folder, "coverage").geometry.iloc[0], record.grid.crs, LONLAT),
        record.model_copy(update={"warnings": warnings, "notices": []}),
        marks["building_id"].to_numpy(int)[marks["looks_wrong"].to_numpy(bool)] - 1,
        numeric("destroyed_prob"),
        change_score,
        observed,
        numeric("imagery_version", record.imagery_version).astype(int),
        None if previous is None else previous.map({s.key: s.value for s in Status}).to_numpy(int),
    )


def _evidence(layer: gpd.GeoDataFrame) -> list[Evidence]:
    rows = layer["building_id"].fillna(0).to_numpy(int) - 1
    return [
        Evidence(int(row), from_properties(each["geometry"].x, each["geometry"].y, each))
        for row, each in zip(rows, layer.to_dict("records"), strict=True)
    ]


def _stored_evidence(folder: Path, record: RunRecord) -> list[Evidence]:
    """The present audit's answers are left to its own file."""
    return [
        Evidence(row, mark)
        for row, mark in _evidence(read_output_layer(folder, "evidence"))
        if mark.source != "audit" or mark.version < record.imagery_version
    ]


def _format_1_evidence(marks: gpd.GeoDataFrame, record: RunRecord) -> list[Evidence]:
    return _evidence(
        marks.assign(
            file=PurePosixPath(record.inputs.get("marks", "").replace("\\", "/")).name or None
        )
    )
