"""From an assessment and the log to the map that every output shows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from damagemap.core.notices import Notice, count_notices, notice
from damagemap.core.settings import PUBLICATION_KEYS
from damagemap.core.status import Status
from damagemap.inputs.labels import Evidence, resolve
from damagemap.run.assessment import Assessment
from damagemap.run.audit.applying import with_audit
from damagemap.run.audit.ground import current_ground
from damagemap.run.audit.sample import Audit, current_audit
from damagemap.run.counting import answers_used, estimate_of
from damagemap.run.damage_map import REASONS, DamageMap, PublishedMap, judged_map
from damagemap.run.evidence.ledger import Ledger
from damagemap.run.record import AUDITED, UNCHECKED, RunRecord


def map_of(assessment: Assessment, ledger: Ledger) -> DamageMap:
    """Put the log's verdicts on top of the assessment."""
    count = len(assessment)
    # The log can be ahead of the assessment, while a run that has found more buildings is saved.
    evidence = [Evidence(row if row < count else -1, mark) for row, mark in ledger.evidence()]
    return judged_map(assessment, resolve(evidence, count))


def as_published(
    damage_map: DamageMap, ledger: Ledger, notices: Sequence[Notice] = ()
) -> PublishedMap:
    """Apply the audit, and put the figures and texts that all outputs share into the record."""
    audit = current_audit(damage_map, ledger)
    shown, summary = with_audit(damage_map, audit)
    if summary and (ground := current_ground(damage_map, ledger)):
        summary.squares, summary.squares_seen = len(ground.sample.windows), len(ground.found)
        summary.missed = ground.missed(shown) if summary.damaged else None
    estimate = estimate_of(shown, summary)
    is_unassessed = shown.is_building & (shown.verdicts() == Status.NOT_ASSESSED)
    unassessed = Counter(shown.quality[is_unassessed].tolist())
    counted = count_notices(
        no_buildings=shown.labels.no_building.sum(),
        disputed=shown.labels.disputed.sum(),
        photos_to_review=len(shown.labels.unseen_photos),
        to_recheck=len(shown.to_recheck()),
        audit_second_looks=summary.to_ask_again if summary else 0,
    )
    assessment = shown.assessment.with_record(
        threshold=shown.threshold,
        answers_used=answers_used(shown),
        estimate=estimate,
        counts=shown.counts(),
        grades=shown.grade_counts(),
        changes=dict(Counter(filter(None, shown.changes()))),
        change_causes=_by_cause(shown),
        counts_are=AUDITED if estimate.basis == "audit" else UNCHECKED,
        audit=summary,
        not_assessed={REASONS[q]: n for q, n in unassessed.most_common() if q in REASONS},
        publication_notices=[*notices, *counted, *_audit_notices(shown, ledger, audit)],
        log_revision=ledger.revision,
        **_texts(shown.record, ledger),
    )
    return replace(shown, assessment=assessment)


def _by_cause(shown: DamageMap) -> dict[str, dict[str, int]]:
    causes, verdicts = shown.change_causes(), shown.verdicts()
    return {
        cause: dict(Counter(Status(each).key for each in verdicts[causes == cause]))
        for cause in sorted(set(causes) - {None})
    }


def _texts(record: RunRecord, ledger: Ledger) -> dict[str, object]:
    """Return the record's fields for the title and credits that people have typed."""
    typed = {
        key: ledger.facts[key] for key in PUBLICATION_KEYS if ledger.facts.get(key) is not None
    }
    texts = {key: text or None for key, text in typed.items()}
    of_imagery = {key: texts[key] for key in ("credit", "licence") if key in texts}
    return of_imagery | {"settings": record.settings.model_copy(update=texts)}


def _audit_notices(shown: DamageMap, ledger: Ledger, audit: Audit | None) -> list[Notice]:
    if audit is None:
        return [notice("audit_not_applied")] if ledger.facts.get("audit") else []
    notices = count_notices(outside_audit=(shown.judged & ~audit.in_frame).sum())
    judged_on = shown.judged_on
    if any(
        item.marks and judged_on[item.row] < shown.imagery_version[item.row] for item in audit.items
    ):
        notices.append(notice("audit_of_earlier_imagery"))
    return notices
