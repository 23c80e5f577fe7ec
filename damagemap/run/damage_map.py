"""A map in memory, from which every output is written."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from damagemap.core.status import GRADES, Grade, Status
from damagemap.inputs.buildings import Buildings
from damagemap.inputs.labels import Evidence, Labels, resolve
from damagemap.model.curve import log_odds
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
    buildings: Buildings
    probability: Array  # the model's; NaN where it could not see
    quality: Array
    labels: Labels
    threshold: float
    coverage: Any  # the mapped area, in longitude and latitude
    record: RunRecord
    suspects: Array  # rows whose damage marks look wrong
    destruction: Array  # the chance of being destroyed if damaged; NaN if the model cannot say
    change_score: Array
    observed: Array  # the day of each building's latest clear view
    imagery_version: Array  # and which imagery that was
    previous: Array | None = None  # each Status in the version before
    calibrated: Array | None = None  # the probabilities by an audit
    destroyed_from: float = 0.5

    def __len__(self) -> int:
        return len(self.buildings)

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

    def final_probability(self) -> Array:
        chance = self.probability if self.calibrated is None else self.calibrated
        return np.where(self.labels.known, self.labels.values, chance)

    def changes(self) -> Array:
        """Since the version before; None where there is none."""
        now, changes = self.verdicts(), np.full(len(self), None, object)
        if (before := self.previous) is not None:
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
        against[self.suspects] = True  # the model was trained on these, and leans their way
        return np.flatnonzero(
            self.labels.known & against & (self.judged_on() < self.imagery_version)
        )

    def with_evidence(self, more: Sequence[Evidence]) -> "DamageMap":
        held = {(row, mark.source, mark.status, mark.version) for row, mark in self.labels.evidence}
        new = [
            each
            for each in more
            if (each.row, each.mark.source, each.mark.status, each.mark.version) not in held
        ]
        return (
            replace(self, labels=resolve([*self.labels.evidence, *new], len(self))) if new else self
        )
