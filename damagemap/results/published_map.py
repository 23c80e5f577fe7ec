"""From an assessment and the log to the map that every output shows, with its figures."""

from collections import Counter
from dataclasses import dataclass, fields

from damagemap.core.notices import Notice, count_notices, notice
from damagemap.core.status import GRADES, Status
from damagemap.learning.model.curve import UNKNOWN_SPREAD
from damagemap.results.audit.applying import with_audit
from damagemap.results.audit.ground import current_ground
from damagemap.results.audit.sample import Audit, current_audit
from damagemap.results.by_grade import event_by_grade
from damagemap.results.counting import answers_used, estimate_of
from damagemap.results.damage_map import REASONS, DamageMap
from damagemap.results.figures import Figures
from damagemap.results.store.ledger import Ledger


@dataclass(frozen=True, kw_only=True)
class PublishedMap(DamageMap):
    """A map with the audit applied."""

    figures: Figures


def as_published(damage_map: DamageMap, ledger: Ledger) -> PublishedMap:
    """Apply the log's audit, and count."""
    audit = current_audit(damage_map, ledger)
    shown, summary = with_audit(damage_map, audit)
    if summary and (ground := current_ground(damage_map, ledger)):
        summary.squares, summary.squares_seen = len(ground.sample.windows), len(ground.found)
        summary.missed = ground.missed(shown) if summary.damaged else None
    estimate, verdicts = estimate_of(shown, summary), shown.verdicts[shown.is_building]
    unassessed = Counter(shown.quality[shown.is_building][verdicts == Status.NOT_ASSESSED].tolist())
    is_unproven = shown.diagnostics.spread == UNKNOWN_SPREAD and estimate.basis == "marks"
    causes = shown.change_causes()
    notices = count_notices(
        no_buildings=shown.labels.no_building.sum(),
        disputed=shown.labels.disputed.sum(),
        photos_to_review=len(shown.labels.unseen_photos),
        to_recheck=len(shown.to_recheck()),
        audit_second_looks=summary.to_ask_again if summary else 0,
    )
    is_checked = shown.labels.known & shown.is_building
    is_visited = is_checked & (shown.labels.sources == "field")
    figures = Figures(
        estimate=estimate,
        only_ranks=is_unproven and Status.UNCERTAIN in verdicts,
        counts={status.key: int((verdicts == status).sum()) for status in Status},
        grades={key: int((shown.grades == grade).sum()) for key, grade in GRADES.items()},
        not_assessed={REASONS[q]: n for q, n in unassessed.most_common() if q in REASONS},
        changes=Counter(filter(None, shown.changes())),
        change_causes={
            cause: Counter(Status(each).key for each in shown.verdicts[causes == cause])
            for cause in sorted(set(causes) - {None})
        },
        answers_used=answers_used(shown),
        checked={"desk": int((is_checked & ~is_visited).sum()), "field": int(is_visited.sum())},
        audit=summary,
        notices=notices + _audit_notices(shown, ledger, audit),
    )
    figures.estimate_by_grade = event_by_grade(shown, figures.listed_estimate.count, summary)
    published = PublishedMap(
        *(getattr(shown, each.name) for each in fields(shown)), figures=figures
    )
    vars(published).update(vars(shown))  # so that the verdicts are not computed again
    return published


def _audit_notices(shown: DamageMap, ledger: Ledger, audit: Audit | None) -> list[Notice]:
    if audit is None:
        return [notice("audit_not_applied")] if ledger.facts.get("audit") else []
    notices = count_notices(outside_audit=(shown.decided_by_model & ~audit.in_frame).sum())
    answered = [item.row for item in audit.items if item.marks]
    if (shown.judged_on[answered] < shown.imagery_version[answered]).any():
        notices.append(notice("audit_of_earlier_imagery"))
    return notices
