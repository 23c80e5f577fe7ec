"""An assessment with people's verdicts on top."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from damagemap.core.status import GRADES, Grade, Status, Symbol
from damagemap.inputs.buildings import Buildings
from damagemap.inputs.labels import MOST_LOOKS, Labels
from damagemap.learning.model.curve import best_threshold, log_odds
from damagemap.learning.training.posterior import Basis, Looks, Posterior
from damagemap.learning.training.verdicts import log_odds_variances, model_verdicts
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
DISAGREEMENT = 2.0  # in log-odds from the threshold


@dataclass(frozen=True)
class DamageMap:
    """Each building's verdict: a person's where there is one, and else the model's."""

    assessment: Assessment
    labels: Labels
    posterior: Posterior
    threshold: float
    is_by_hand: bool = False  # a person has set the threshold, and so asked for two classes
    calibrated: Array | None = None  # the probabilities by an audit
    destroyed_from: float = 0.5  # the threshold on the chance of being destroyed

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
    def probability(self) -> Array:
        """The model's chance of damage; NaN where the building is not assessed."""
        return np.where(
            self.assessment.outside | self.is_unconfirmed, np.nan, self.posterior.probability
        )

    @cached_property
    def is_unconfirmed(self) -> Array:
        return self.labels.is_unconfirmed(self.buildings)

    @cached_property
    def is_building(self) -> Array:
        """Which outlines are buildings. The others keep their ids, but are in no output."""
        return np.asarray(~self.labels.no_building & ~self.is_unconfirmed)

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
    def decided_by_model(self) -> Array:
        """Where the model's word stands."""
        return np.asarray(~np.isnan(self.probability) & ~self.labels.known)

    @property
    def is_known_damaged(self) -> Array:
        """Which buildings of the area a person has called damaged."""
        return np.asarray((self.labels.values == Status.DAMAGED) & self.in_area)

    @property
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

    @property
    def chances(self) -> Array:
        """The model's chance of damage, corrected by any audit."""
        return self.probability if self.calibrated is None else self.calibrated

    def final_probability(self) -> Array:
        """Return each building's chance of damage: 0 or 1 where a person judged it."""
        return np.where(self.labels.known, self.labels.values, self.chances)

    def best_threshold(self) -> float:
        """Return the model's own threshold, which follows the answers."""
        if len(self.posterior.looks.rows) and self.decided_by_model.any():
            return best_threshold(self.probability[self.decided_by_model])
        return self.diagnostics.model_threshold or 0.5

    @cached_property
    def verdicts(self) -> Array:
        """Each building's Status. A person's verdict overrules the model's."""
        verdicts, judged = self.labels.values.copy(), self.decided_by_model
        is_flagged = self.probability[judged] >= self.threshold
        if self.is_by_hand:
            verdicts[judged] = is_flagged
        else:
            trust = self.assessment.findings.trust
            variances = log_odds_variances(self.posterior, trust, self.diagnostics.spread)[judged]
            chances = self.chances[judged]
            verdicts[judged] = model_verdicts(chances, variances, is_flagged, self.known_damaged)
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
        """Each building's Grade. Without a person's grade or a grader, none is destroyed."""
        verdicts = self.verdicts
        of_damaged = np.where(
            self.destruction >= self.destroyed_from, Grade.DESTROYED, Grade.DAMAGED
        )
        by_status = np.select(
            [verdicts == Status.DAMAGED, verdicts == Status.NOT_DAMAGED],
            [of_damaged, Grade.NO_VISIBLE_DAMAGE],
            Grade.UNKNOWN,
        )
        return np.where(self.labels.grades == Grade.UNKNOWN, by_status, self.labels.grades)

    @cached_property
    def grade_sources(self) -> Array:
        """Who gave each building's grade: "model", or an Origin. None where it has no grade."""
        labels, grades = self.labels, self.grades
        is_told_apart = (grades >= Grade.DAMAGED) & ~np.isnan(self.destruction)
        is_models = (labels.grades == Grade.UNKNOWN) & is_told_apart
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

    def to_ask_again(self) -> list[int]:
        """Return the rows whose answers are surprising or tied, from the first answered."""
        looks, answers = self.posterior.looks, self.labels.answers
        is_doubted = self.labels.disputed.copy()
        is_doubted[looks.rows[self.posterior.surprising]] = True
        is_doubted &= ~np.isnan(self.probability) & (self.judged_on >= self.imagery_version)
        return [
            row
            for row, marks in answers.items()
            if is_doubted[row] and len(marks) < MOST_LOOKS and marks[-1].status != "unsure"
        ]


def judged_map(
    assessment: Assessment,
    labels: Labels,
    threshold: float | None = None,
    basis: Basis | None = None,
) -> DamageMap:
    """Put people's verdicts on top of an assessment, and let their answers teach the model."""
    prior = assessment.findings.left_out
    rows = np.flatnonzero((labels.votes != 0) & ~np.isnan(prior))
    looks = Looks(rows, prior[rows], labels.votes[rows], labels.sources[rows] == "field")
    damage_map = DamageMap(assessment, labels, Posterior(basis or assessment.basis, looks), 0.5)
    best = threshold or damage_map.best_threshold()
    return replace(damage_map, threshold=best, is_by_hand=bool(threshold))
