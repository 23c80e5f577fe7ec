"""What the map shows at one moment. It never changes, so any thread may draw from it."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from damagemap.core.status import Status
from damagemap.inputs.labels import MARK_TOLERANCE_M, label_buildings, nearest_buildings
from damagemap.run.audit.store import AuditStore
from damagemap.run.damage_map import REASONS, DamageMap
from damagemap.run.mark_store import Mark, for_learning, points_of
from damagemap.training.review_queue import review_order
from tiles.grid import LONLAT, Array
from tiles.masks import Quality


@dataclass(frozen=True)
class Snapshot:
    folder: Path
    base: DamageMap  # with the labels that it was last trained or saved with
    marks: list[Mark]
    version: int

    @property
    def is_mapped(self) -> bool:
        return self.base.record.has_model

    @property
    def has_footprints(self) -> bool:
        return self.base.record.has_footprints

    def rows_at(self, lonlat_points: Array) -> Array:
        """Each point's building, or -1. Off a found outline, it is one that the finder missed."""
        buildings = self.base.buildings
        points = buildings.grid.to_pixels(lonlat_points, LONLAT)
        rows = nearest_buildings(points, buildings)
        if not self.has_footprints:
            distance = shapely.distance(points, np.r_[buildings.outlines, None][rows])
            rows[distance * buildings.grid.resolution_m > MARK_TOLERANCE_M] = -1
        return rows

    @cached_property
    def mark_rows(self) -> Array:
        return self.rows_at(points_of(self.marks))

    @cached_property
    def result(self) -> DamageMap:
        """With today's marks."""
        marks = [m for m, row in zip(self.marks, self.mark_rows, strict=True) if row >= 0]
        return replace(self.base, labels=label_buildings(for_learning(marks), self.base.buildings))

    @cached_property
    def audit(self) -> AuditStore:
        return AuditStore(self.folder, self.base.buildings.anchors, self.base.probability)

    @cached_property
    def shown(self) -> DamageMap:
        """With the audit's answers too."""
        return self.result.with_audit_answers(self.audit)

    @cached_property
    def verdicts(self) -> Array:
        return self.shown.verdicts()

    @cached_property
    def probability(self) -> Array:
        return self.shown.final_probability()

    @cached_property
    def summary(self) -> dict[str, Any]:
        record, statuses = self.base.record, [mark.status for mark in self.marks]
        audit = self.audit.summary(self.base.threshold)
        return {
            "version": self.version,
            "mapped": self.is_mapped,
            "has_footprints": self.has_footprints,
            "counts": self.shown.counts(),
            "marks": {status: statuses.count(status) for status in ("damaged", "intact")},
            "threshold": self.base.threshold,
            "model_threshold": record.model_threshold,
            "left_out_recall": record.left_out_recall,
            "warnings": record.warnings,
            "audit": audit.model_dump() if audit else None,
        }

    def describe(self, row: int) -> dict[str, Any]:
        result, (lon, lat) = self.shown, self.base.buildings.lonlat[row].tolist()
        attributes = result.buildings.frame.iloc[row].drop("geometry").dropna()
        return {
            "id": row + 1,
            "lon": lon,
            "lat": lat,
            "status": Status(self.verdicts[row]).key,
            "probability": None if np.isnan(p := result.probability[row]) else float(p),
            "by_person": bool(result.labels.values[row] != Status.NOT_ASSESSED),
            "reason": REASONS.get(result.quality[row]) if self.is_mapped else None,
            "hazy": bool(result.quality[row] == Quality.HAZY),
            "attributes": {str(name): str(value)[:200] for name, value in attributes.items()},
        }

    def next_to_review(self) -> int | None:
        waiting = np.ones(len(self.base.buildings), bool)
        # An audit's buildings stay out: their answers must not train the model that they judge.
        waiting[self.mark_rows[self.mark_rows >= 0]] = False
        waiting[[row for row, _ in self.audit.sample()]] = False
        order = review_order(self.base.probability, self.base.threshold, waiting)
        return int(order[0]) if len(order) else None

    def next_to_audit(self) -> int | None:
        return next((row for row, answer in self.audit.sample() if not answer), None)
