"""What the imagery and the model say about each building, before people's verdicts are added."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from damagemap.core.parameters import DEFAULT_PARAMETERS, PosteriorParameters
from damagemap.core.status import Status
from damagemap.inputs.buildings import Buildings
from damagemap.run.record import RunRecord
from damagemap.training.posterior import COVARIATES, Basis
from tiles.grid import LONLAT, Array, reproject
from tiles.masks import Quality


@dataclass(frozen=True)
class Findings:
    """What one clear view told about each building. Every field has one row for each."""

    quality: Array
    probability: Array  # from the marks alone; NaN where there was no clear view, or no model
    left_out: Array  # the same, but by a learner that never saw this building's own label
    trust: Array  # from 0 to 1: how far that probability has proved itself, on a view like this
    covariates: Array  # the features that answers can teach about
    post_only: Array  # whether it was judged without the scene from before, which the run has
    destruction: Array  # the chance of being destroyed if damaged; NaN if the model cannot say
    change_score: Array
    imagery_version: Array
    day: Array  # of its own pass, where the scene is of several days; else ""

    @classmethod
    def unseen(cls, count: int, imagery_version: int) -> Self:
        """Return the findings for buildings that no image has shown."""
        return cls(
            quality=np.full(count, Quality.NO_IMAGERY),
            probability=np.full(count, np.nan),
            left_out=np.full(count, np.nan),
            trust=np.zeros(count),
            covariates=np.zeros((count, COVARIATES), np.float16),
            post_only=np.zeros(count, bool),
            destruction=np.full(count, np.nan),
            change_score=np.full(count, np.nan),
            imagery_version=np.full(count, imagery_version),
            day=np.full(count, "", "U10"),
        )

    def arrays(self) -> dict[str, Array]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def updated(self, rows: Array, other: "Findings") -> "Findings":
        """Return a copy in which these rows are the other's."""
        merged = {name: values.copy() for name, values in self.arrays().items()}
        for name, values in other.arrays().items():
            merged[name][rows] = values[rows]
        return Findings(**merged)


class Previous(NamedTuple):
    """What the version before showed for each building."""

    status: Array
    probability: Array  # the model's
    by_person: Array
    imagery_version: Array  # 0 where that is unknown

    @classmethod
    def unknown(cls, count: int) -> "Previous":
        """Return the entries for buildings that the version before did not list."""
        unassessed, zeros = np.full(count, Status.NOT_ASSESSED), np.zeros(count, int)
        return cls(unassessed, np.full(count, np.nan), zeros > 0, zeros)

    def extended(self, count: int) -> "Previous":
        """Add entries for new buildings, up to this many in all."""
        more = self.unknown(count - len(self.status))
        return Previous(*(np.r_[known, new] for known, new in zip(self, more, strict=True)))


@dataclass(frozen=True)
class Assessment:
    """The result of one pass of the pipeline. `record.stage` says whether it had a model."""

    buildings: Buildings
    findings: Findings  # also outside the area, so that a wider area gets them back
    outside: Array  # whether each building lies outside the chosen area
    taught: Array  # the Status that the learner was given for each building
    suspects: Array  # rows whose damage marks look wrong
    coverage: Any  # the mapped area, in longitude and latitude
    record: RunRecord
    previous: Previous | None = None
    # Only in a preview: the cell of each building that stands for the waiting ones; else -1.
    sampled_cell: Array | None = None

    def __len__(self) -> int:
        return len(self.buildings)

    @cached_property
    def basis(self) -> Basis:
        """The terms of the model of the answers."""
        return self.basis_with(DEFAULT_PARAMETERS.posterior)

    def basis_with(self, tuned: PosteriorParameters) -> Basis:
        found = self.findings
        xy_m = self.buildings.anchors * self.buildings.grid.resolution_m
        return Basis(found.probability, found.covariates, xy_m, found.imagery_version, tuned)

    def observed(self, row: int, imagery_version: int) -> str | None:
        """Return when this scene from after showed a building."""
        is_latest = imagery_version == self.findings.imagery_version[row]
        return (is_latest and str(self.findings.day[row])) or self.record.date_of(imagery_version)

    def with_record(self, **changes: Any) -> Self:
        """Return a copy with these fields of the record changed."""
        return replace(self, record=self.record.model_copy(update=changes))


def carried_forward(new: Assessment, earlier: Assessment) -> Assessment:
    """Give each building that is hidden now its earlier findings. Those buildings come first."""
    now, before = new.findings, earlier.findings
    is_hidden = np.isnan(now.probability[: len(earlier)])
    rows = np.flatnonzero(is_hidden & ~np.isnan(before.probability))
    merged = now.updated(rows, before)
    threshold = new.record.threshold
    kept = before.probability[rows]
    merged.probability[rows] = np.where(
        kept >= (earlier.record.model_threshold or 0),
        np.maximum(kept, threshold),
        np.minimum(kept, 0.999 * threshold),
    )
    accuracy = new.record.grade_accuracy
    if accuracy is None and new.record.imagery_version > 1:
        # The graded marks are hidden on this scene. What they taught still holds for known ruins.
        ruins = np.flatnonzero(before.probability >= (earlier.record.model_threshold or 0))
        merged.destruction[ruins] = before.destruction[ruins]
        accuracy = earlier.record.grade_accuracy
    coverage = new.coverage
    if not new.record.drawn_area and not coverage.covers(earlier.coverage):
        coverage = coverage.union(earlier.coverage)
    area_km2 = reproject(coverage, LONLAT, new.buildings.grid.crs).area / 1e6
    carried = replace(new, findings=merged, coverage=coverage)
    return carried.with_record(area_km2=round(area_km2, 3), grade_accuracy=accuracy)
