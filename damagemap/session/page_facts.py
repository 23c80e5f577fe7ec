"""A snapshot as the plain values that the page shows."""

from typing import Any

import numpy as np
import shapely

from damagemap.core.settings import PUBLICATION_KEYS
from damagemap.core.status import Grade, Status
from damagemap.inputs.labels import Evidence
from damagemap.inputs.marks import Mark, as_properties
from damagemap.inputs.vectors.tables import plain
from damagemap.outputs.captions import CHANGE_TEXTS, headline, legend_of
from damagemap.run.damage_map import REASONS
from damagemap.session.snapshot import Snapshot
from tiles.grid import LONLAT
from tiles.masks import Quality

LISTED_ANSWERS = 300
LISTED_PATCHES = 500


def summary_of(view: Snapshot) -> dict[str, Any]:
    record, labels = view.shown.record, view.result.labels
    loose: list[str] = [mark.status for row, mark in labels.evidence if row < 0 and mark.used]
    marked = {"damaged": Status.DAMAGED, "intact": Status.NOT_DAMAGED}
    return {
        "version": view.version,
        "map_version": record.version,
        "mapped": view.is_mapped,
        "ranked": view.is_assessed and not view.is_mapped,
        "has_footprints": view.has_footprints,
        "counts": record.counts,
        "legend": [entry._asdict() for entry in legend_of(record)],
        "estimate": record.stated_estimate.model_dump(),
        "headline": headline(record),
        "grounds": record.stated_estimate.grounds,
        "changes": {CHANGE_TEXTS[key]: count for key, count in record.changes.items()},
        "marks": {
            key: int((labels.values == status).sum()) + loose.count(key)
            for key, status in marked.items()
        },
        "answers": len({row for row, mark in labels.evidence if mark.source == "review"}),
        "unlearned": view.unlearned,
        "disputed": int(view.shown.labels.disputed.sum()),
        "threshold": view.shown.threshold,
        "model_threshold": record.model_threshold,
        "left_out_recall": record.left_out_recall,
        "warnings": record.warnings,
        "audit": record.audit.model_dump() if record.audit else None,
        "publication": record.settings.model_dump(include=set(PUBLICATION_KEYS))
        | {"credit": record.credit, "licence": record.licence},
    }


def _said(mark: Mark) -> dict[str, Any]:
    return as_properties(mark) | {"attributes": None}


def blind_building(view: Snapshot, row: int) -> dict[str, Any]:
    """An auditor is not told what the model thinks."""
    lon, lat = view.base.buildings.lonlat[row].tolist()
    return {"id": row + 1, "lon": lon, "lat": lat}


def describe_building(view: Snapshot, row: int) -> dict[str, Any]:
    shown = view.shown
    attributes = shown.buildings.frame.iloc[row].drop("geometry").dropna()
    chance = (shown.probability if shown.calibrated is None else shown.calibrated)[row]
    return blind_building(view, row) | {
        "status": Status(shown.verdicts()[row]).key,
        "grade": Grade(view.grades[row]).key,
        "probability": None if np.isnan(chance) else float(chance),
        "by_person": bool(shown.labels.known[row]),
        "said": [_said(mark) for r, mark in shown.labels.evidence if r == row and mark.used],
        "observed": shown.observed[row],
        "reason": REASONS.get(shown.quality[row]) if view.is_assessed else None,
        "hazy": bool(shown.quality[row] == Quality.HAZY),
        "attributes": {str(name): str(value)[:200] for name, value in attributes.items()},
    }


def answer_history(view: Snapshot, text: str) -> list[dict[str, Any]]:
    """The answers with this name or building number: disagreements first, then the latest."""
    audit = view.audit.read()
    evidence = [
        each
        for each in view.result.labels.evidence
        if each.row >= 0 and each.mark.used and each.mark.source != "audit"
    ]
    evidence += [
        Evidence(item.row, mark) for item in (audit.items if audit else ()) for mark in item.marks
    ]
    disputed, wanted = view.shown.labels.disputed, plain(text)
    fitting = [
        (row, mark)
        for row, mark in evidence
        if wanted == str(row + 1) or wanted in plain(mark.by or "")
    ]
    fitting.sort(key=lambda each: (bool(disputed[each[0]]), each[1].at or ""), reverse=True)
    return [
        blind_building(view, row) | _said(mark) | {"disputed": bool(disputed[row])}
        for row, mark in fitting[:LISTED_ANSWERS]
    ]


def patches_of(view: Snapshot, imaged: Any) -> list[list[float]]:
    """The boxes of a scattered scene's parts, from the one with most damage or most buildings."""
    parts = shapely.get_parts(imaged)
    buildings = view.base.buildings
    part, row = buildings.index.query(buildings.grid.to_pixels(parts, LONLAT), "intersects")
    weights = np.bincount(part, 1 + 100 * (view.grades[row] >= Grade.DAMAGED), len(parts))
    return list(
        shapely.bounds(parts[np.argsort(-weights, kind="stable")[:LISTED_PATCHES]]).tolist()
    )
