"""From an assessment and the log to the map that every output shows, with its figures."""

from collections import Counter
from dataclasses import dataclass, fields

from damagemap.core.notices import Notice, count_notices, notice
from damagemap.core.status import GRADES, Status
from damagemap.learning.model.curve import UNKNOWN_SPREAD
from damagemap.results.damage_map import REASONS, DamageMap
from damagemap.results.figures import (
    DAMAGE_GRADES,
    AuditSummary,
    Estimate,
    Figure,
    Figures,
    GroundSummary,
)
from damagemap.results.looks.estimates import (
    grade_ranges,
    listed_estimate,
    precision_and_recall,
    with_missed,
)
from damagemap.results.looks.ground import current_ground
from damagemap.results.store.ledger import KEPT_AUDIT, Ledger


@dataclass(frozen=True, kw_only=True)
class PublishedMap(DamageMap):
    """A map with its figures."""

    figures: Figures


def as_published(shown: DamageMap, ledger: Ledger) -> PublishedMap:
    """Count what the map shows."""
    listed, ground, check = listed_estimate(shown), GroundSummary(), current_ground(shown, ledger)
    if check:
        squares, seen = len(check.sample.windows), len(check.found)
        ground = GroundSummary(squares=squares, squares_seen=seen, missed=check.missed(shown))
    estimate = ground.missed and with_missed(listed, ground.missed)
    if shown.diagnostics.is_lower_bound or not shown.diagnostics.has_model:
        listed.high = None
    verdicts, labels, causes = (
        shown.verdicts[shown.is_building],
        shown.labels,
        shown.change_causes(),
    )
    unassessed = Counter(shown.quality[shown.is_building][verdicts == Status.NOT_ASSESSED].tolist())
    is_unproven = shown.diagnostics.spread == UNKNOWN_SPREAD and listed.basis == "marks"
    is_checked = labels.known & shown.is_building
    is_visited = is_checked & (labels.sources == "field")
    figures = Figures(
        estimate=estimate or listed,
        listed_estimate=listed,
        grade_ranges=grade_ranges(shown, listed),
        ground=ground,
        only_ranks=is_unproven and (Status.UNCERTAIN in verdicts or shown.decides_all),
        counts={status.key: int((verdicts == status).sum()) for status in Status},
        grades={key: int((shown.grades == grade).sum()) for key, grade in GRADES.items()},
        not_assessed={REASONS[q]: n for q, n in unassessed.most_common() if q in REASONS},
        changes=Counter(filter(None, shown.changes())),
        change_causes={
            cause: Counter(Status(each).key for each in shown.verdicts[causes == cause])
            for cause in sorted(set(causes) - {None})
        },
        answers_used=int(((labels.votes != 0) & (labels.sources != "field")).sum()),
        checked={"desk": int((is_checked & ~is_visited).sum()), "field": int(is_visited.sum())},
        audit=None,
        notices=_notices(shown),
    )
    figures.audit = _audit_summary(shown, ledger, figures)
    published = PublishedMap(
        *(getattr(shown, each.name) for each in fields(shown)), figures=figures
    )
    vars(published).update(vars(shown))  # so that the verdicts are not computed again
    return published


def _audit_summary(shown: DamageMap, ledger: Ledger, figures: Figures) -> AuditSummary | None:
    if not ledger.audit:
        return None
    labels, rows = shown.labels, [row for row in ledger.audit if shown.is_in_audit(row)]
    answered = [row for row in rows if not shown.is_unasked[row]]
    summary = AuditSummary(
        size=len(rows),
        answered=len(answered),
        unsure=int((~labels.known & ~labels.disputed)[answered].sum()),
        disputed=int(labels.disputed[answered].sum()),
        to_ask_again=len(set(shown.second_looks) & set(answered)),
        **dict(figures.ground),
    )
    if shown.kept_count:
        summary = AuditSummary(**dict(summary) | ledger.facts[KEPT_AUDIT]["figures"])
        for key, (count, low, high) in ((k, dict(v).values()) for k, v in summary.grades.items()):
            high = None if figures.listed_estimate.high is None else high
            if key in DAMAGE_GRADES:
                figures.grade_ranges[key] = Estimate(count=count, low=low, high=high, basis="audit")
    elif shown.model.basis == "audit":
        summary.precision, summary.recall = precision_and_recall(shown)
        summary.damaged = _as_figure(listed_estimate(shown))
        summary.grades = {key: _as_figure(each) for key, each in figures.grade_ranges.items()}
    return summary


def _as_figure(count: Estimate) -> Figure:
    return Figure(estimate=count.count, low=count.low, high=count.high or count.count)


def _notices(shown: DamageMap) -> list[Notice]:
    notices = count_notices(
        no_buildings=shown.labels.no_building.sum(),
        disputed=shown.labels.disputed.sum(),
        photos_to_review=len(shown.labels.unseen_photos),
        to_recheck=len(shown.to_recheck()),
    )
    drawn = shown.model.drawn_rows
    if shown.model.basis == "audit" and (shown.judged_on < shown.imagery_version)[drawn].any():
        notices.append(notice("audit_of_earlier_imagery"))
    if shown.decides_all and shown.diagnostics.has_model:
        notices.append(notice("decided_by_threshold", percent=round(100 * shown.threshold, 1)))
    return notices
