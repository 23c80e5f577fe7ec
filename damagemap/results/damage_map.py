"""An assessment with people's verdicts on top."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from damagemap.core.status import GRADES, Grade, Status, Symbol
from damagemap.inputs.buildings import Buildings
from damagemap.inputs.labels import MOST_LOOKS, Labels
from damagemap.learning.model.curve import best_threshold, log_odds
from damagemap.results.grade_model import GradeModel
from damagemap.results.store.assessment import Assessment, Diagnostics, Previous
from tiles.grid import Array
from tiles.masks import Quality

REASONS = {
    Quality.CLOUD: "cloud",
    Quality.SMOKE: "smoke",
    Quality.SHADOW: "shadow",
    Quality.SNOW: "snow",
    Quality.BLUR: "blur",
    Quality.NO_IMAGERY: "no_imagery",
    Quality.OUTSIDE_AREA: "outside_area",
    Quality.WAITING: "waiting",
}
POOR_VIEW = 0.25  # a building's clarity, up to which marks alone give it no verdict
DISAGREEMENT = 2.0  # in log-odds from the threshold


@dataclass(frozen=True)
class DamageMap:
    """Each building's verdict: a person's where there is one, and else the model's."""

    assessment: Assessment
    labels: Labels
    hand_threshold: float | None = None
    decides_all: bool = False  # a person has asked for two classes, with or without grounds
    kept_count: Sequence[int] | None = None  # and its range, from an earlier release's audit
    retired: Sequence[int] = ()  # the rows of outlines that people have split, joined or redrawn

    def __len__(self) -> int:
        return len(self.assessment)

    @property
    def buildings(self) -> Buildings:
        return self.assessment.buildings

    @property
    def diagnostics(self) -> Diagnostics:
        return self.assessment.diagnostics

    @property
    def coverage(self) -> Any:
        return self.assessment.coverage

    @property
    def imagery_version(self) -> Array:
        """The scene from after that holds each building's latest clear view."""
        return self.assessment.findings.imagery_version

    @cached_property
    def model(self) -> GradeModel:
        return GradeModel(self.assessment, self.labels, self.in_area, self.kept_count)

    @cached_property
    def probability(self) -> Array:
        """The model's chance of damage; NaN where the building is not assessed."""
        is_off = self.assessment.outside | self.is_unused
        return np.asarray(np.where(is_off, np.nan, self.model.probability))

    @cached_property
    def is_unused(self) -> Array:
        """Which outlines are not in use: nobody's word stands on them, or they were replaced."""
        is_unused = self.labels.is_unconfirmed(self.buildings)
        is_unused[[row for row in self.retired if row < len(self)]] = True
        return is_unused

    @cached_property
    def is_building(self) -> Array:
        """Which outlines are buildings. The others keep their ids, but are in no output."""
        return np.asarray(~self.labels.no_building & ~self.is_unused)

    @cached_property
    def quality(self) -> Array:
        assessment = self.assessment
        return np.where(assessment.outside, Quality.OUTSIDE_AREA, assessment.findings.quality)

    @cached_property
    def destruction(self) -> Array:
        """The chance of being destroyed, if damaged; NaN where the model cannot say."""
        share = self.model.grade_shares.get(Grade.DESTROYED, np.nan)
        return np.asarray(np.where(np.isnan(self.probability), np.nan, share))

    @cached_property
    def minor_probability(self) -> Array:
        """The chance of minor damage; NaN where answers have not taught it."""
        share = self.model.grade_shares.get(Grade.POSSIBLY_DAMAGED, np.nan)
        said = self.labels.grades
        by_model = (1 - self.final_probability()) * share
        by_person = (said == Grade.POSSIBLY_DAMAGED) + 0 * share  # which stays NaN, if untaught
        return np.asarray(np.where(said == Grade.UNKNOWN, by_model, by_person))

    @cached_property
    def is_unasked(self) -> Array:
        """Which buildings of the area nobody has said anything about."""
        is_unasked = ~self.assessment.outside & self.is_building
        is_unasked[[row for row, mark in self.labels.evidence if row >= 0 and mark.used]] = False
        return np.asarray(is_unasked)

    def is_in_audit(self, row: int) -> bool:
        """Whether a drawn building is part of this map. A smaller area may leave it out."""
        return row < len(self) and bool(self.in_area[row] or self.labels.no_building[row])

    @cached_property
    def change_score(self) -> Array:
        return np.where(self.assessment.outside, np.nan, self.assessment.findings.change_score)

    @cached_property
    def decided_by_model(self) -> Array:
        """Where the model's word stands."""
        return np.asarray(~np.isnan(self.probability) & ~self.labels.known)

    @cached_property
    def is_known_damaged(self) -> Array:
        """Which buildings of the area a person has called damaged."""
        return np.asarray((self.labels.values == Status.DAMAGED) & self.in_area)

    @cached_property
    def known_damaged(self) -> int:
        return int(self.is_known_damaged.sum())

    @cached_property
    def in_area(self) -> Array:
        """Which buildings the estimate is about. Verdicts on the others stay on the map."""
        return np.asarray((self.quality != Quality.OUTSIDE_AREA) & self.is_building)

    @property
    def is_shown_damaged(self) -> Array:
        """Which buildings of the area the map shows as damaged."""
        return np.asarray((self.verdicts == Status.DAMAGED) & self.in_area)

    @property
    def is_flagged(self) -> Array:
        """Which buildings of the area are damaged, if the model must choose between two classes."""
        return np.asarray(
            self.is_known_damaged | self.decided_by_model & (self.probability >= self.threshold)
        )

    def final_probability(self) -> Array:
        """Return each building's chance of damage: 0 or 1 where a person judged it."""
        return np.where(self.labels.known, self.labels.values, self.probability)

    @property
    def found_share(self) -> float:
        """The share of the expected damage that the map shows as damaged."""
        chances = np.nan_to_num(self.final_probability()) * self.in_area
        return float(chances[self.is_shown_damaged].sum() / max(chances.sum(), 1e-9))

    @cached_property
    def best_threshold(self) -> float:
        """The model's own cut between two classes, which follows the answers."""
        if len(self.model.damage.looks.rows) and self.decided_by_model.any():
            return best_threshold(self.probability[self.decided_by_model])
        return self.diagnostics.model_threshold or 0.5

    @property
    def threshold(self) -> float:
        return self.hand_threshold or self.best_threshold

    @cached_property
    def verdicts(self) -> Array:
        """Each building's Status. A person's verdict overrules the model's."""
        verdicts, rows = self.labels.values.copy(), self.model.open_rows
        if self.decides_all:
            verdicts[rows] = self.probability[rows] >= self.threshold
        elif len(rows):
            is_flagged = self.probability[rows] >= self.best_threshold
            verdicts[rows] = self.model.verdicts(self.model.sure_probability[rows], is_flagged)
            # Where a person could not tell, or the view is too dim, the model must not either.
            is_unclear = ~self.is_unasked[rows] | (self.quality[rows] > Quality.HAZY)
            if self.model.basis == "marks":
                least_trust = POOR_VIEW * (self.diagnostics.trust or 0)
                is_unclear |= self.assessment.findings.trust[rows] <= least_trust
            verdicts[rows[is_unclear]] = Status.UNCERTAIN
        return np.where(self.is_building, verdicts, Status.NOT_ASSESSED)

    @cached_property
    def symbols(self) -> Array:
        """Each building's Symbol."""
        grades = self.grades
        conditions = [self.verdicts == Status.UNCERTAIN, *(grades == g for g in GRADES.values())]
        choices = [Symbol.UNCERTAIN, *(Symbol[grade.name] for grade in GRADES.values())]
        return np.select(conditions, choices, Symbol.NOT_ASSESSED)

    @cached_property
    def grades(self) -> Array:
        """Each building's Grade. The model gives the worse of two only with grounds."""
        grades, chances = np.full(len(self), Grade.UNKNOWN), self.final_probability()
        for status, worse in (
            (Status.DAMAGED, Grade.DESTROYED),
            (Status.NOT_DAMAGED, Grade.POSSIBLY_DAMAGED),
        ):
            has_grounds = self.model.has_grounds_for(worse, chances) & ~np.isnan(self.probability)
            grades = np.where(self.verdicts == status, worse - 1 + has_grounds, grades)
        return np.where(self.labels.grades == Grade.UNKNOWN, grades, self.labels.grades)

    @cached_property
    def grade_sources(self) -> Array:
        """Who gave each building's grade: "model", or an Origin. None where it has no grade."""
        labels, grades = self.labels, self.grades
        is_worse = np.isin(grades, (Grade.DESTROYED, Grade.POSSIBLY_DAMAGED))
        is_models = (labels.grades == Grade.UNKNOWN) & is_worse
        sources = np.where(is_models, "model", labels.sources)
        return np.where(grades == Grade.UNKNOWN, np.array(None), sources)

    def changes(self) -> Array:
        """Return what changed for each building since the version before; None for nothing."""
        now, changes = self.verdicts, np.full(len(self), None, object)
        if self.assessment.previous:
            before = self.assessment.previous.status
            changes[now == Status.DAMAGED] = "newly_damaged"
            changes[now == Status.UNCERTAIN] = "newly_uncertain"
            changes[now == Status.NOT_DAMAGED] = "newly_cleared"
            changes[(now == Status.NOT_DAMAGED) & (before == Status.DAMAGED)] = "no_longer_damaged"
            changes[before == Status.NOT_ASSESSED] = "newly_assessed"
            changes[now == before] = None
        return changes

    def change_causes(self) -> Array:
        """Return why each building's status changed; None if it did not, or if that is unknown."""
        causes, before = np.full(len(self), None, object), self.assessment.previous
        if not before:
            return causes
        # A small step across the threshold is the model's doing, also on a new image.
        step = np.abs(log_odds(self.probability) - log_odds(before.probability))
        is_seen_anew = (self.imagery_version > before.imagery_version) & (step > 2 * DISAGREEMENT)
        causes[before.imagery_version > 0] = "model"
        causes[is_seen_anew] = "ground"
        causes[self.labels.known | before.by_person] = "person"
        causes[before.status == Status.NOT_ASSESSED] = "first_view"
        causes[np.equal(self.changes(), np.array(None))] = None
        return causes

    def as_previous(self) -> Previous:
        """Return what the next version is to be compared with."""
        return Previous(self.verdicts, self.probability, self.labels.known, self.imagery_version)

    @cached_property
    def judged_on(self) -> Array:
        """The latest imagery version on which a person judged each building; 0 for none."""
        latest = np.zeros(len(self) + 1, int)
        for row, mark in self.labels.evidence:
            latest[row] = max(latest[row], mark.version)
        return latest[:-1]

    def to_recheck(self) -> Array:
        """Return the rows where a later image clearly disagrees with what a person saw earlier."""
        rows = np.flatnonzero(self.labels.known & (self.judged_on < self.imagery_version))
        from_marks = self.assessment.findings.probability[rows]
        lean = log_odds(from_marks) - log_odds(self.diagnostics.model_threshold or 0.5)
        against = np.where(self.labels.values[rows] == Status.DAMAGED, -lean, lean) > DISAGREEMENT
        # The learner was trained on the suspect marks, and so leans their way.
        against |= np.isin(rows, self.assessment.suspects)
        return np.asarray(rows[against & ~self.assessment.outside[rows]])

    @cached_property
    def second_looks(self) -> list[int]:
        """The rows whose answers are surprising or tied, from the first answered."""
        is_doubted, answers = self.labels.disputed.copy(), self.labels.answers
        is_doubted[self.model.surprising] = True
        is_doubted &= ~np.isnan(self.probability) & (self.judged_on >= self.imagery_version)
        rows = (row for row in answers if is_doubted[row] and len(answers[row]) < MOST_LOOKS)
        return [row for row in rows if answers[row][-1].status != "unsure"]
