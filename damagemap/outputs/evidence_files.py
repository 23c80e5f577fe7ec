"""Views of the log: the marks, the audit and its squares, the conflicts, and the field's check."""

import json
from collections.abc import Sequence
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from damagemap.core.status import STATUSES, Grade, Status, status_keys
from damagemap.inputs.labels import Evidence, resolve
from damagemap.inputs.marks import as_properties
from damagemap.results.damage_map import DamageMap
from damagemap.results.snapshot import Snapshot
from damagemap.results.store.folder import (
    AUDIT_FILE,
    CONFLICTS,
    FIELD_CHECK,
    GROUND_SHEET,
    VIEWER_MARKS,
)
from tiles.grid import LONLAT

MARKS_FORMAT = 2
AUDIT_FORMAT = 3


def write_evidence_files(view: Snapshot, folder: Path) -> None:
    """Write each file that the run has something for."""
    texts = {VIEWER_MARKS: marks_text(view.damage_map.labels.evidence)}
    if view.state.audit:
        texts[AUDIT_FILE] = _audit_text(view)
    if view.ground:
        boxes = np.array([shapely.box(*window.bounds) for window in view.ground.sample.windows])
        outlines = view.buildings.grid.from_pixels(boxes, LONLAT)
        layer = gpd.GeoDataFrame(
            {"square": range(1, len(boxes) + 1)}, geometry=outlines, crs=LONLAT
        )
        texts[GROUND_SHEET] = layer.to_json(drop_id=True)
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")


def marks_text(evidence: Sequence[Evidence]) -> str:
    """Return the marks and answers as GeoJSON, which `--marks` reads."""
    features = [
        {
            "type": "Feature",
            "properties": {k: v for k, v in as_properties(mark).items() if v is not None},
            "geometry": {"type": "Point", "coordinates": [mark.lon, mark.lat]},
        }
        for _, mark in evidence
    ]
    collection = {"type": "FeatureCollection", "format_version": MARKS_FORMAT, "taken_in": []}
    return json.dumps(collection | {"features": features})


def _audit_text(view: Snapshot) -> str:
    """Return the audit's sample and its answers as JSON."""
    labels = view.damage_map.labels
    words = {Status.DAMAGED: "damaged", Status.NOT_DAMAGED: "intact"}
    sample = [
        {
            "building_id": row + 1,
            "chance": chance,
            "answer": words.get(labels.values[row], "unsure") if row in labels.answers else None,
            "answers": [as_properties(mark) for mark in labels.answers.get(row, ())],
        }
        for row, chance in view.state.audit.items()
    ]
    return json.dumps({"format_version": AUDIT_FORMAT, "sample": sample}, indent=1)


def evidence_tables(shown: DamageMap) -> dict[str, pd.DataFrame]:
    """Return both tables, by the names of their files."""
    return {CONFLICTS: _conflicts(shown), FIELD_CHECK: field_check_table(shown)}


def _conflicts(shown: DamageMap) -> pd.DataFrame:
    """List each mark on a building whose marks disagree."""
    verdicts, conflicts = shown.verdicts, shown.labels.conflicts
    rows = [
        {
            "building_id": row + 1,
            "latitude": round(mark.lat, 7),
            "longitude": round(mark.lon, 7),
            "says": Grade(mark.grade).key or mark.status,
            "source": mark.source,
            "observed": mark.observed,
            "file": as_properties(mark)["file"],
            "map_shows": Status(verdicts[row]).key,
            "decided_by": shown.labels.sources[row],
        }
        for row, mark in sorted(shown.labels.evidence, key=lambda each: each.row)
        if row >= 0 and conflicts[row] and mark.used
    ]
    return pd.DataFrame(rows)


def field_check_table(shown: DamageMap) -> pd.DataFrame:
    """Visited buildings by what the visit found, against what the map showed without it.

    That is the version before, where there is one: the present model has learned from the visits.
    """
    visited = shown.labels.sources == "field"
    if not visited.any():
        return pd.DataFrame()
    desk = [each for each in shown.labels.evidence if each.mark.source != "field"]
    if shown.assessment.previous:
        without = shown.assessment.previous.status
    else:
        without = DamageMap(shown.assessment, resolve(desk, len(shown))).verdicts
    labels = shown.labels
    plain = np.where(labels.values == Status.DAMAGED, Grade.DAMAGED, Grade.NO_VISIBLE_DAMAGE)
    grades = np.where(labels.grades == Grade.UNKNOWN, plain, labels.grades)
    found = pd.Series([Grade(grade).key for grade in grades[visited]], name="field")
    table = pd.crosstab(found, status_keys(without[visited])).reindex(
        columns=list(STATUSES), fill_value=0
    )
    return table.add_prefix("map_").rename_axis(columns=None).reset_index()
