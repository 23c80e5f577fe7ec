"""Views of the log, for other programs to read: the marks, the audit, and its squares."""

import json
from collections.abc import Sequence
from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely

from damagemap.core.status import Status
from damagemap.inputs.labels import Evidence
from damagemap.inputs.marks import as_properties
from damagemap.results.snapshot import Snapshot
from damagemap.results.store.folder import AUDIT_FILE, GROUND_SHEET, VIEWER_MARKS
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
    labels, words = (
        view.damage_map.labels,
        {Status.DAMAGED: "damaged", Status.NOT_DAMAGED: "intact"},
    )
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
