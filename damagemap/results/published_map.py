"""From an assessment and the log to the map that every output shows, with its figures."""

from collections import Counter
from dataclasses import dataclass, fields

import numpy as np

from damagemap.core.notices import Notice, count_notices, notice
from damagemap.core.status import GRADES, Grade, Status
from damagemap.learning.model.curve import UNKNOWN_SPREAD
from damagemap.results.counting import Z
from damagemap.results.damage_map import REASONS, DamageMap
from damagemap.results.figures import (
    DAMAGE_GRADES,
    AuditSummary,
    Estimate,
    Figure,
    Figures,
    GroundSummary,
)
from damagemap.results.looks.ground import current_ground
from damagemap.results.store.ledger import KEPT_AUDIT, Ledger
from tiles.grid import Array
from tiles.masks import Quality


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
    verdicts = shown.verdicts[shown.is_building]
    labels = shown.labels
    causes = shown.change_causes()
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


def listed_estimate(shown: DamageMap) -> Estimate:
    """Count the damaged buildings that have an outline."""
    basis, (count, low, high) = shown.model.basis, shown.kept_count or shown.model.damaged.in_all()
    if basis != "audit":  # a range that left out the model's own two-class count would puzzle
        chances = shown.probability[shown.decided_by_model]
        flagged = shown.known_damaged + int((chances >= shown.best_threshold).sum())
        low, high = min(low, flagged), max(high, flagged)
    if (cells := shown.assessment.sampled_cell) is not None:
        count, low, high = _with_waiting(shown, cells, count, low, high)
    return Estimate(count=count, low=low, high=high, basis=basis)


def grade_ranges(shown: DamageMap, whole: Estimate) -> dict[str, Estimate]:
    """Count each grade that is known. The destroyed and the damaged make up the whole."""
    ranges: dict[str, Estimate] = {}
    for grade, tally in shown.model.graded.items():
        count, low, high = tally.in_all()
        if grade is Grade.DAMAGED:
            count = whole.count - ranges["destroyed"].count
        elif grade is Grade.DESTROYED:
            count = min(count, whole.count)
        if grade >= Grade.DAMAGED:
            high = min(high, whole.high or high)
        most = None if whole.high is None else max(high, count)
        ranges[str(grade.key)] = Estimate(
            count=count, low=min(low, count), high=most, basis=whole.basis
        )
    return ranges


def with_missed(listed: Estimate, missed: Figure) -> Estimate:
    """Add the buildings without an outline. The two errors add in squares, on each side."""
    count = listed.count + missed.estimate
    below = np.hypot(listed.count - listed.low, missed.estimate - missed.low)
    above = np.hypot((listed.high or 0) - listed.count, missed.high - missed.estimate)
    ends = {"low": round(count - below), "high": round(count + above)}
    return Estimate(count=round(count), basis=listed.basis, **ends)


def precision_and_recall(shown: DamageMap) -> tuple[Figure | None, Figure | None]:
    """Estimate from the drawn answers how well the two-class cut matches people's words."""
    found, foreseen, chances = shown.model.drawn
    is_flagged = foreseen >= shown.threshold
    return _share(found, is_flagged / chances), _share(is_flagged, found / chances)


def _share(values: Array, weights: Array) -> Figure | None:
    """Return a weighted share, with Wilson's interval for the effective size of its sample."""
    if not weights.any():
        return None
    share = float(np.average(values, weights=weights))
    z2 = Z**2 * (weights**2).sum() / weights.sum() ** 2
    middle, reach = share + z2 / 2, np.sqrt(z2 * share * (1 - share) + z2**2 / 4)
    low, high = (middle - reach) / (1 + z2), (middle + reach) / (1 + z2)
    return Figure(estimate=share, low=min(low, share), high=max(high, share))


def _with_waiting(
    shown: DamageMap, sampled_cell: Array, count: int, low: int, high: int
) -> tuple[int, int, int]:
    """Add the buildings that are not read yet, at the damaged share of the sampled cells."""
    rows, waiting = np.flatnonzero(sampled_cell >= 0), int((shown.quality == Quality.WAITING).sum())
    cell_of = np.unique(sampled_cell[rows], return_inverse=True)[1]
    sizes = np.bincount(cell_of)
    damaged = np.bincount(cell_of, np.nan_to_num(shown.probability[rows]))
    share = damaged.sum() / max(sizes.sum(), 1)
    # The ratio estimator's error for a sample of clusters. One cell alone says nothing about it.
    spread = np.std(damaged - share * sizes, ddof=1) if len(sizes) > 1 else np.inf
    sampling = Z * waiting * spread * np.sqrt(len(sizes)) / max(sizes.sum(), 1)
    total = count + share * waiting
    scale = total / max(count, 1)
    below, above = (np.hypot(scale * side, sampling) for side in (count - low, high - count))
    return round(total), round(max(total - below, low)), round(min(total + above, high + waiting))
