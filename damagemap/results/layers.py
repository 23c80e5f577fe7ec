"""The layers of damage.gpkg that show the buildings and what people said about them."""

from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from damagemap.core.status import GRADES, Grade, Status, status_keys
from damagemap.inputs.marks import PUBLIC_PROPERTIES, as_properties, points_of
from damagemap.inputs.vectors.findings import finding_key
from damagemap.results.damage_map import REASONS, DamageMap
from tiles.grid import LONLAT
from tiles.masks import Quality


def _text(values: Any) -> Any:
    return pd.array(values, "string")


def buildings_layer(damage_map: DamageMap, scene_dates: list[str | None]) -> gpd.GeoDataFrame:
    """Return the user's footprints, with damagemap's columns added."""
    verdicts = damage_map.verdicts
    labels = damage_map.labels
    previous = damage_map.assessment.previous
    unassessed = verdicts == Status.NOT_ASSESSED
    dates = np.array([None, *scene_dates], object)
    is_dated = (labels.sources == "field") | pd.notna(labels.observed)
    of_person = np.where(is_dated, labels.observed, dates.take(damage_map.judged_on, mode="clip"))
    observed = np.where(labels.known, of_person, dates[damage_map.imagery_version])
    own_day = damage_map.assessment.findings.day
    is_of_scene = (own_day != "") & (observed == dates[damage_map.imagery_version])
    observed = np.where(is_of_scene, own_day, observed)
    table = damage_map.buildings.frame.assign(
        building_id=np.arange(1, len(verdicts) + 1),
        damage_prob=damage_map.final_probability().astype(float),
        status=_text(status_keys(verdicts)),
        grade=_text(pd.Series(damage_map.grades).map({g: key for key, g in GRADES.items()})),
        reason=_text(pd.Series(damage_map.quality).map(REASONS).where(unassessed)),
        source=_text(labels.sources),
        grade_source=_text(damage_map.grade_sources),
        observed=_text(np.where(unassessed, np.array(None), observed)),
        change=_text(damage_map.changes()),
        area_m2=damage_map.buildings.area_m2.round(1),
        hazy=damage_map.quality == Quality.HAZY,
        model_prob=damage_map.probability,
    )
    if labels.visits:
        found = {row: finding_key(mark.status, mark.grade) for row, mark in labels.visits.items()}
        table["visit"] = _text(pd.Series(found).reindex(range(len(table))))
    if (post_only := damage_map.assessment.findings.post_only).any():
        table["post_only"] = post_only
    if damage_map.model.basis == "audit":
        table["calibrated_prob"] = table["damage_prob"]
    for name, values in (
        ("destroyed_prob", damage_map.destruction),
        ("minor_prob", damage_map.minor_probability),
        ("change_score", damage_map.change_score),
    ):
        if not np.isnan(values).all():
            table[name] = values
    if previous is not None:
        table["previous_status"] = _text(status_keys(previous.status))
        table["change_cause"] = _text(damage_map.change_causes())
        table["imagery_version"] = damage_map.imagery_version
    return table


def marks_layer(damage_map: DamageMap) -> gpd.GeoDataFrame:
    """Return one point for each building that a person judged, and for each mark on none."""
    labels = damage_map.labels
    rows = np.flatnonzero(labels.known & damage_map.is_building)
    astray = labels.loose_marks
    statuses = np.where(labels.values[rows] == Status.DAMAGED, "damaged", "intact")
    columns = {
        "building_id": pd.array([*(rows + 1), *[None] * len(astray)], "Int64"),
        "status": _text([*statuses, *(mark.status for mark in astray)]),
        "grade": _text([Grade(g).key for g in (*labels.grades[rows], *(m.grade for m in astray))]),
        "source": _text([*labels.sources[rows], *(mark.source for mark in astray)]),
        "looks_wrong": np.r_[
            np.isin(rows, damage_map.assessment.suspects), np.zeros(len(astray), bool)
        ],
    }
    points = np.r_[shapely.points(damage_map.buildings.lonlat[rows]), points_of(astray)]
    return gpd.GeoDataFrame(columns, geometry=points, crs=LONLAT)


def evidence_layer(damage_map: DamageMap) -> gpd.GeoDataFrame:
    """Return every mark and answer with its source and date, but not who gave it."""
    evidence = damage_map.labels.evidence
    marks = [mark for _, mark in evidence]
    table = pd.DataFrame(map(as_properties, marks), columns=list(PUBLIC_PROPERTIES))
    table = table.astype(
        dict.fromkeys(table, "string") | {"turn": int, "version": int, "used": bool}
    )
    table.insert(0, "building_id", pd.array([row + 1 or None for row, _ in evidence], "Int64"))
    return gpd.GeoDataFrame(table, geometry=points_of(marks), crs=LONLAT)
