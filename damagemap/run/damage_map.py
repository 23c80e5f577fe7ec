"""An assessment with people's verdicts on top: first as they gave them, then as published."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from damagemap.core.status import GRADES, Grade, Status
from damagemap.inputs.buildings import Buildings
from damagemap.inputs.labels import Labels
from damagemap.model.curve import log_odds
from damagemap.run.assessment import Assessment
from damagemap.run.record import RunRecord
from tiles.grid import Array
from tiles.masks import Quality

REASONS = {
    Quality.CLOUD: "cloud",
    Quality.NO_IMAGERY: "no_imagery",
    Quality.OUTSIDE_AREA: "outside_area",
}
DISAGREEMENT = 2.0  # in log-odds from the threshold


@dataclass(frozen=True)
class DamageMap:
    """Each building's verdict: a person's where there is one, and else the model's."""

    assessment: Assessment
    labels: Labels
    probability: Array  # the model's; NaN where the building is not assessed
    threshold: float
    destroyed_from: float = 0.5  # the threshold on the chance of being destroyed

    def __len__(self) -> int:
        return len(self.assessment)

    @property
    def buildings(self) -> Buildings:
        return self.assessment.buildings

    @property
    def record(self) -> RunRecord:
        return self.assessment.record

    @property
    def coverage(self) -> Any:
        return self.assessment.coverage

    @property
    def imagery_version(self) -> Array:
        """The scene from after that holds each building's latest clear view."""
        return self.assessment.findings.imagery_version

    @cached_property
    def quality(self) -> Array:
        assessment = self.assessment
        return np.where(assessment.outside, Quality.OUTSIDE_AREA, assessment.findings.quality)

    @cached_property
    def destruction(self) -> Array:
        return np.where(self.assessment.outside, np.nan, self.assessment.findings.destruction)

    @cached_property
    def change_score(self) -> Array:
        return np.where(self.assessment.outside, np.nan, self.assessment.findings.change_score)

    @property
    def judged(self) -> Array:
        """Where the model's word stands."""
        return np.asarray(~np.isnan(self.probability) & ~self.labels.known)

    def verdicts(self) -> Array:
        """Each building's Status. A person's word overrides the model's."""
        by_model = np.where(
            np.isnan(self.probability), Status.NOT_ASSESSED, self.probability >= self.threshold
        )
        return np.where(self.labels.known, self.labels.values, by_model)

    def grades(self) -> Array:
        """Each building's Grade. Without a person's grade or a grader, none is destroyed."""
        verdicts = self.verdicts()
        of_damaged = np.where(
            self.destruction >= self.destroyed_from, Grade.DESTROYED, Grade.DAMAGED
        )
        by_status = np.select(
            [verdicts == Status.DAMAGED, verdicts == Status.NOT_DAMAGED],
            [of_damaged, Grade.NO_VISIBLE_DAMAGE],
            Grade.UNKNOWN,
        )
        return np.where(self.labels.grades == Grade.UNKNOWN, by_status, self.labels.grades)

    def counts(self) -> dict[str, int]:
        verdicts = self.verdicts()
        return {status.key: int((verdicts == status).sum()) for status in Status}

    def grade_counts(self) -> dict[str, int]:
        grades = self.grades()
        return {key: int((grades == grade).sum()) for key, grade in GRADES.items()}

    def changes(self) -> Array:
        """Since the version before; None where there is none."""
        now, changes = self.verdicts(), np.full(len(self), None, object)
        if (before := self.assessment.previous) is not None:
            changes[(before == Status.NOT_ASSESSED) & (now != before)] = "newly_assessed"
            changes[(before == Status.NOT_DAMAGED) & (now == Status.DAMAGED)] = "newly_damaged"
            changes[(before == Status.DAMAGED) & (now == Status.NOT_DAMAGED)] = "no_longer_damaged"
        return changes

    def judged_on(self) -> Array:
        """The latest imagery version on which a person judged each building; 0 for none."""
        latest = np.zeros(len(self) + 1, int)
        for row, mark in self.labels.evidence:
            latest[row] = max(latest[row], mark.version)
        return latest[:-1]

    def to_recheck(self) -> Array:
        """The rows where a later image clearly disagrees with what a person saw on an earlier
        one.
        """
        lean = log_odds(self.probability) - log_odds(self.threshold)
        against = np.where(self.labels.values == Status.DAMAGED, -lean, lean) > DISAGREEMENT
        against[self.assessment.suspects] = (
            True  # the model was trained on these, and leans their way
        )
        return np.flatnonzero(
            self.labels.known & against & (self.judged_on() < self.imagery_version)
        )


@dataclass(frozen=True)
class PublishedMap(DamageMap):
    """A map as every output shows it: with the audit applied, and the figures in its record."""

    calibrated: Array | None = None  # the probabilities by an audit

    def final_probability(self) -> Array:
        """Return each building's chance of damage: 0 or 1 where a person judged it."""
        chance = self.probability if self.calibrated is None else self.calibrated
        return np.where(self.labels.known, self.labels.values, chance)


def judged_map(assessment: Assessment, labels: Labels) -> DamageMap:
    """Put people's verdicts on top of an assessment."""
    record = assessment.record
    probability = np.where(assessment.outside, np.nan, assessment.findings.probability)
    threshold = record.hand_threshold or record.model_threshold or record.threshold
    return DamageMap(assessment, labels, probability, threshold)
