"""What the imagery and the model say about each building, before people's verdicts are added."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from damagemap.inputs.buildings import Buildings
from damagemap.run.record import RunRecord
from tiles.grid import LONLAT, Array, reproject
from tiles.masks import Quality


@dataclass(frozen=True)
class Findings:
    """What one clear view told about each building. Every field has one row for each."""

    quality: Array
    probability: Array  # from the marks alone; NaN where there was no clear view, or no model
    destruction: Array  # the chance of being destroyed if damaged; NaN if the model cannot say
    change_score: Array
    imagery_version: Array

    @classmethod
    def unseen(cls, count: int, imagery_version: int) -> Self:
        """Return the findings for buildings that no image has shown."""
        return cls(
            quality=np.full(count, Quality.NO_IMAGERY),
            probability=np.full(count, np.nan),
            destruction=np.full(count, np.nan),
            change_score=np.full(count, np.nan),
            imagery_version=np.full(count, imagery_version),
        )

    def arrays(self) -> dict[str, Array]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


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
    previous: Array | None = None  # each building's Status in the version before

    def __len__(self) -> int:
        return len(self.buildings)

    def with_record(self, **changes: Any) -> Self:
        """Return a copy with these fields of the record changed."""
        return replace(self, record=self.record.model_copy(update=changes))


def carried_forward(new: Assessment, earlier: Assessment) -> Assessment:
    """Give each building that is hidden now its earlier findings. Those buildings come first."""
    now, before = new.findings, earlier.findings
    is_hidden = np.isnan(now.probability[: len(earlier)])
    rows = np.flatnonzero(is_hidden & ~np.isnan(before.probability))
    merged = {name: values.copy() for name, values in now.arrays().items()}
    for name, values in before.arrays().items():
        merged[name][rows] = values[rows]
    threshold = new.record.threshold
    kept = before.probability[rows]
    merged["probability"][rows] = np.where(
        kept >= (earlier.record.model_threshold or 0),
        np.maximum(kept, threshold),
        np.minimum(kept, 0.999 * threshold),
    )
    coverage = new.coverage
    if not new.record.drawn_area and not coverage.covers(earlier.coverage):
        coverage = coverage.union(earlier.coverage)
    area_km2 = reproject(coverage, LONLAT, new.buildings.grid.crs).area / 1e6
    carried = replace(new, findings=Findings(**merged), coverage=coverage)
    return carried.with_record(area_km2=round(area_km2, 3))
