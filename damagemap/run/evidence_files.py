"""viewer-marks.geojson and audit.json: two views of the log, for other programs to read."""

import json
from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from damagemap.core.fingerprints import fingerprint
from damagemap.core.status import Status
from damagemap.inputs.labels import Evidence
from damagemap.inputs.marks import as_properties
from damagemap.run.audit.sample import Audit
from damagemap.run.damage_map import DamageMap

MARKS_FORMAT = 2
AUDIT_FORMAT = 2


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


def audit_text(audit: Audit, damage_map: DamageMap) -> str:
    """Return the audit's design, sample and answers as JSON."""
    places = damage_map.buildings.anchors.round().astype(np.int64)
    outside = damage_map.labels.values[~audit.in_frame]
    sample = [
        {
            "building_id": item.row + 1,
            "stratum": item.stratum,
            "answer": item.answer,
            "answers": [as_properties(mark) for mark in item.marks],
        }
        for item in audit.items
    ]
    described = {
        "format_version": AUDIT_FORMAT,
        "population": fingerprint(places, np.isnan(damage_map.probability)),
        "imagery": damage_map.record.imagery_id,
        "marked_damaged": int((outside == Status.DAMAGED).sum()),
        "marked": audit.judged_outside,
        "design": asdict(audit.design),
        "sample": sample,
    }
    return json.dumps(described, indent=1)
