"""One number: once an audit has enough answers, the map's probabilities and threshold follow it."""

from dataclasses import asdict, astuple, replace

import numpy as np

from damagemap.core.status import Grade, Status
from damagemap.model.curve import shift_to_sum, shifted
from damagemap.run.audit.estimates import Answers, best_totals, calibrate, estimate
from damagemap.run.audit.sample import FEWEST_ANSWERS, Audit
from damagemap.run.counting import model_count
from damagemap.run.damage_map import DamageMap, PublishedMap
from damagemap.run.record import AuditSummary, Figure
from tiles.grid import Array

ANSWER_VALUES = {"damaged": 1.0, "intact": 0.0, "unsure": np.nan}
CROSS_FITS = 5


def with_audit(
    damage_map: DamageMap, audit: Audit | None
) -> tuple[PublishedMap, AuditSummary | None]:
    """Apply the audit's count to the map, and sum the audit up."""
    shown = PublishedMap(
        damage_map.assessment, damage_map.labels, damage_map.probability, damage_map.threshold
    )
    if audit is None:
        return shown, None
    labels = damage_map.labels
    answered = [item for item in audit.items if item.answer]
    rows = np.array([item.row for item in answered], int)
    values = np.array([ANSWER_VALUES[str(item.answer)] for item in answered])
    values[np.isin(rows, damage_map.to_recheck())] = np.nan
    summary = AuditSummary(
        size=len(audit.items),
        answered=len(answered),
        unsure=int(np.isnan(values).sum()),
        disputed=int(labels.disputed[rows].sum()),
    )
    if len(answered) < min(FEWEST_ANSWERS, len(audit.items)):
        return shown, summary

    strata = np.array([item.stratum for item in answered])
    grades = np.where(
        values == 0, labels.grades[rows].clip(Grade.NO_VISIBLE_DAMAGE), labels.grades[rows]
    )
    flagged = _cross_fitted_flags(damage_map, audit, rows, strata, values)
    found = estimate(audit.design, Answers(strata, values, grades, flagged), audit.judged_outside)

    # People may have marked more since the draw than the sample had foreseen.
    known = int((labels.values == Status.DAMAGED).sum())
    judged = damage_map.judged
    most = known + (judged & audit.in_frame).sum()
    audited = np.clip(np.round(astuple(found.damaged)), known, most).astype(int)
    count, low, high = (audited + model_count(damage_map, judged & ~audit.in_frame)).tolist()
    figures = {
        "damaged": Figure(estimate=count, low=low, high=high),
        "precision": found.precision and Figure(**asdict(found.precision)),
        "recall": found.recall and Figure(**asdict(found.recall)),
        "grades": {
            grade.key: Figure(**{k: round(v) for k, v in asdict(each).items()})
            for grade, each in found.grades.items()
        },
    }
    calibrated = calibrate(damage_map.probability[rows], values, damage_map.probability)
    calibrated = shifted(calibrated, shift_to_sum(calibrated[judged], max(count - known, 0.25)))
    wanted = count
    if damage_map.record.hand_threshold:
        wanted = int(np.clip(shown.counts()["damaged"], low, high))
    threshold = _threshold_for(damage_map.probability[judged], wanted - known)
    shown = replace(shown, calibrated=calibrated, threshold=threshold)
    if destroyed := found.grades.get(Grade.DESTROYED):
        shown = _with_destroyed(shown, destroyed.estimate)
    return shown, summary.model_copy(update=figures)


def _threshold_for(probability: Array, count: int) -> float:
    falling = np.r_[1 + 1e-9, np.sort(probability)[::-1], 0]
    count = int(np.clip(count, 0, len(probability)))
    return float(falling[count : count + 2].mean())


def _cross_fitted_flags(
    damage_map: DamageMap, audit: Audit, rows: Array, strata: Array, values: Array
) -> Array:
    """Whether the model flags each answered building, at the threshold that the others would
    set.
    """
    probability, labels = damage_map.probability, damage_map.labels
    if damage_map.record.hand_threshold:
        return np.asarray(probability[rows] >= damage_map.threshold)
    since = (labels.values[audit.in_frame] == Status.DAMAGED).sum()
    flagged = np.zeros(len(rows), bool)
    fold = np.arange(len(rows)) % CROSS_FITS
    for held in (fold == index for index in range(CROSS_FITS)):
        count = best_totals(audit.design, strata[~held], values[~held]).sum() - since
        flagged[held] = probability[rows[held]] >= _threshold_for(
            probability[damage_map.judged & audit.in_frame], round(count)
        )
    return flagged


def _with_destroyed(shown: PublishedMap, count: float) -> PublishedMap:
    """The grader's cut moves too, so that the map shows as many destroyed as the audit found."""
    open_to_it = (
        (shown.verdicts() == Status.DAMAGED)
        & (shown.labels.grades == Grade.UNKNOWN)
        & ~np.isnan(shown.destruction)
    )
    if not open_to_it.any():
        return shown
    wanted = round(count - (shown.labels.grades == Grade.DESTROYED).sum())
    return replace(shown, destroyed_from=_threshold_for(shown.destruction[open_to_it], wanted))
