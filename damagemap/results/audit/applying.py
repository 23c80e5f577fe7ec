"""One number: once an audit has enough answers, the map's probabilities and threshold follow it."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from damagemap.core.status import Grade, Status
from damagemap.learning.model.curve import shift_to_sum, shifted, threshold_for
from damagemap.results.audit.estimates import Answers, AuditEstimate
from damagemap.results.audit.sample import FEWEST_ANSWERS, Audit
from damagemap.results.counting import model_count, within_whole
from damagemap.results.damage_map import DamageMap
from damagemap.results.figures import AuditSummary, Figure
from tiles.grid import Array

ANSWER_VALUES = {"damaged": 1.0, "intact": 0.0, "unsure": np.nan}


def with_audit(damage_map: DamageMap, audit: Audit | None) -> tuple[DamageMap, AuditSummary | None]:
    """Apply the audit's count to the map, and sum the audit up."""
    labels, judged, known = damage_map.labels, damage_map.decided_by_model, damage_map.known_damaged
    shown = damage_map
    if audit is None:
        return shown, None
    rows, answers = _answers(damage_map, audit)
    summary = AuditSummary(
        size=len(audit.items),
        answered=len(rows),
        unsure=sum(
            item.answer == "unsure" and not labels.disputed[item.row] for item in audit.items
        ),
        disputed=int(labels.disputed[rows].sum()),
        to_ask_again=int(np.isin(damage_map.to_ask_again(), rows).sum()),
    )
    if len(rows) < min(FEWEST_ANSWERS, len(audit.items)):
        return shown, summary

    found = AuditEstimate(audit.design, answers, audit.judged_outside)
    # People may have marked more since the draw than the sample had foreseen.
    audited = np.round(list(found.damaged().model_dump().values())).astype(int)
    audited = audited.clip(known, known + (judged & audit.in_frame).sum())
    count, low, high = (audited + model_count(damage_map, judged & ~audit.in_frame)).tolist()

    probability = damage_map.probability
    calibrated = shifted(probability, shift_to_sum(probability[judged], max(count - known, 0.25)))
    flagged = int(shown.is_flagged.sum())
    if not low <= flagged <= high:
        wanted = int(np.clip(flagged, low, high)) - known
        shown = replace(shown, threshold=threshold_for(probability[judged], wanted))
    shown = replace(shown, calibrated=calibrated)
    precision, recall = found.precision_and_recall(answers.chances >= shown.threshold)
    damaged = Figure(estimate=count, low=low, high=high)
    grades = within_whole(found.grades(), damaged)
    if destroyed := grades.get("destroyed"):
        shown = _with_destroyed(shown, destroyed.estimate)
    figures = {"damaged": damaged, "precision": precision, "recall": recall, "grades": grades}
    return shown, summary.model_copy(update=figures)


def _answers(damage_map: DamageMap, audit: Audit) -> tuple[Array, Answers]:
    """Return the sample's answered rows, and what is known about each."""
    answered = [item for item in audit.items if item.answer]
    rows = np.array([item.row for item in answered], int)
    values = np.array([ANSWER_VALUES[str(item.answer)] for item in answered])
    values[np.isin(rows, damage_map.to_recheck())] = np.nan
    grades = damage_map.labels.grades[rows]
    grades = np.where(values == 0, grades.clip(Grade.NO_VISIBLE_DAMAGE), grades)
    posterior = damage_map.posterior
    chances, doubts = damage_map.probability.copy(), np.zeros(len(damage_map))
    chances[posterior.looks.rows] = expit(posterior.cross_fitted)
    doubts[posterior.looks.rows] = posterior.doubt
    strata = np.array([item.stratum for item in answered], int)
    return rows, Answers(strata, values, grades, chances[rows], doubts[rows])


def _with_destroyed(shown: DamageMap, count: float) -> DamageMap:
    """Move the grader's cut, so that the map shows as many destroyed as the audit found."""
    is_ungraded = (shown.verdicts == Status.DAMAGED) & (shown.labels.grades == Grade.UNKNOWN)
    chances = shown.destruction[is_ungraded & ~np.isnan(shown.destruction)]
    if not len(chances):
        return shown
    # The uncertain buildings hold their part of the destroyed too, but show no grade.
    is_uncertain = shown.verdicts == Status.UNCERTAIN
    unshown = np.nansum((shown.chances * shown.destruction)[is_uncertain])
    wanted = round(count - unshown - (shown.labels.grades == Grade.DESTROYED).sum())
    return replace(shown, destroyed_from=threshold_for(chances, wanted))
