"""What the map shows at one moment. It never changes, so any thread may draw from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import shapely

from damagemap.core.status import Grade
from damagemap.inputs.labels import MARK_TOLERANCE_M, Evidence, nearest_buildings, resolve
from damagemap.inputs.marks import Answer, Mark, Origin, points_of
from damagemap.outputs.publish import as_published
from damagemap.run.audit.store import AuditStore
from damagemap.run.damage_map import DamageMap
from damagemap.run.review import review_rows
from tiles.errors import InputError
from tiles.grid import LONLAT, Array


@dataclass(frozen=True)
class Snapshot:
    folder: Path
    base: DamageMap  # with the labels that it was last trained or saved with
    marks: list[Mark]
    version: int  # when it was taken, in microseconds

    @property
    def is_mapped(self) -> bool:
        return self.base.record.has_model

    @property
    def is_assessed(self) -> bool:
        """Mapped, or ranked by change."""
        return self.base.record.precision is not None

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

    def rows_in(self, box: Sequence[float]) -> Array:
        """The buildings inside west, south, east and north."""
        buildings = self.base.buildings
        return np.flatnonzero(
            shapely.contains_xy(
                buildings.grid.to_pixels(shapely.box(*box), LONLAT), *buildings.anchors.T
            )
        )

    def is_near(self, mark: Mark, other: Mark) -> bool:
        grid = self.base.buildings.grid
        first, second = grid.to_pixels(points_of([mark, other]), LONLAT)
        return bool(first.distance(second) * grid.resolution_m <= 2 * MARK_TOLERANCE_M)

    def mark_on(
        self, row: int, status: Answer, source: Origin = "mark", grade: Grade = Grade.UNKNOWN
    ) -> Mark:
        if not 0 <= row < len(self.base):
            raise InputError(f"Building {row + 1}", "is not in this map", "Reload the page")
        lon, lat = self.base.buildings.lonlat[row].tolist()
        return Mark(lon, lat, status, source, grade)

    def stamped(self, mark: Mark, row: int) -> Mark:
        """On its building, and with the imagery that it was judged on."""
        record = self.base.record
        mark = mark._replace(
            version=record.imagery_version, observed=mark.observed or record.acquired.post
        )
        if row < 0:
            return mark
        lon, lat = self.base.buildings.lonlat[row].tolist()
        return mark._replace(lon=lon, lat=lat)

    @cached_property
    def result(self) -> DamageMap:
        """With today's marks."""
        evidence = list(map(Evidence, self.rows_at(points_of(self.marks)).tolist(), self.marks))
        return replace(self.base, labels=resolve(evidence, len(self.base)))

    @cached_property
    def audit(self) -> AuditStore:
        return AuditStore(self.folder, self.result)

    @cached_property
    def sample(self) -> list[tuple[int, Answer | None]]:
        return self.audit.sample()

    @cached_property
    def shown(self) -> DamageMap:
        """As it is published: with the audit too."""
        return as_published(self.folder, self.result)

    @cached_property
    def grades(self) -> Array:
        return self.shown.grades()

    @cached_property
    def probability(self) -> Array:
        return self.shown.final_probability()

    @property
    def is_ahead_of_files(self) -> bool:
        """Whether the last answers came too late for the output files."""
        now, saved = self.shown.record.audit, self.base.record.audit
        answered = [audit and (audit.answered, audit.unsure) for audit in (now, saved)]
        return answered[0] != answered[1] or self._changed_labels > 0

    @property
    def _changed_labels(self) -> int:
        now, before = self.result.labels, self.base.labels
        return int(((now.values != before.values) | (now.grades != before.grades)).sum())

    @property
    def unlearned(self) -> int:
        """The marks and answers that the model has not learned from yet."""
        used = self.base.record.labels_used
        return max(
            self._changed_labels,
            0 if used is None else abs(int(self.result.labels.teaching.sum()) - used),
        )

    def to_review(self, count: int) -> list[int]:
        return review_rows(self.result, [row for row, _ in self.sample], count)

    def is_open_to_review(self, row: int) -> bool:
        version = self.base.record.imagery_version
        answered = any(
            r == row and mark.used and mark.version == version
            for r, mark in self.result.labels.evidence
        )
        return row < len(self.base) and not answered and row not in dict(self.sample)
