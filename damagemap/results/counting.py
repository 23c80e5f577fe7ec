"""How many buildings are damaged, with a range."""

import numpy as np

from damagemap.learning.model.curve import shift_to_sum, shifted
from damagemap.results.damage_map import DamageMap
from damagemap.results.figures import ENOUGH_ANSWERS, AuditSummary, Estimate, Figure
from tiles.grid import Array
from tiles.masks import Quality

Z = 1.96
LEAST_DOUBT = 0.03  # of the count: even where damage is plain, people differ on a few in a hundred


def estimate_of(shown: DamageMap, audit: AuditSummary | None) -> Estimate:
    """Return the count of all damaged buildings: the audit's, or else the model's."""
    is_bounded = shown.diagnostics.has_model and not shown.diagnostics.is_lower_bound
    if audit and audit.damaged and audit.missed:
        return _sum_of(audit.damaged, audit.missed)
    if audit and (found := audit.damaged):
        high = round(found.high) if is_bounded else None
        return Estimate(count=round(found.estimate), low=round(found.low), high=high, basis="audit")
    count, low, high = (shown.known_damaged + n for n in model_count(shown, shown.decided_by_model))
    if not shown.is_by_hand:  # a range that left out the map's own count would puzzle
        flagged = int(shown.is_flagged.sum())
        low, high = min(low, flagged), max(high, flagged)
    if (cells := shown.assessment.sampled_cell) is not None:
        count, low, high = _with_waiting(shown, cells, count, low, high)
    return Estimate(
        count=count,
        low=low,
        high=high if is_bounded else None,
        basis="review" if answers_used(shown) >= ENOUGH_ANSWERS else "marks",
    )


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


def _sum_of(listed: Figure, missed: Figure) -> Estimate:
    """Add two independent estimates. Their errors add in squares, on each side."""
    count = listed.estimate + missed.estimate
    below = np.hypot(listed.estimate - listed.low, missed.estimate - missed.low)
    above = np.hypot(listed.high - listed.estimate, missed.high - missed.estimate)
    return Estimate(
        count=round(count), low=round(count - below), high=round(count + above), basis="audit"
    )


def answers_used(damage_map: DamageMap) -> int:
    """Count the buildings that a review or an audit has decided."""
    labels = damage_map.labels
    return int(((labels.votes != 0) & (labels.sources != "field")).sum())


def model_count(damage_map: DamageMap, included: Array) -> tuple[int, int, int]:
    """Return how many of these buildings the model expects to be damaged, and the range."""
    rows = np.flatnonzero(included)
    count, low, high = model_counts(damage_map, rows, np.zeros(len(rows), int), 1)
    return round(count[0]), int(low[0]), int(high[0])


def model_counts(
    damage_map: DamageMap, rows: Array, groups: Array, n_groups: int
) -> tuple[Array, Array, Array]:
    """Return each group's expected count among these rows, and the two ends of its range.

    A range has three parts: the doubt about all the rows, that about this group alone, and chance.
    """
    posterior, chances = damage_map.posterior, damage_map.chances[rows]
    down, up = damage_map.diagnostics.spread
    of_all = Z * posterior.shift_deviations(rows, np.zeros_like(rows), 1)[0]
    if len(rows) and (~posterior.looks.visited).sum() >= ENOUGH_ANSWERS:
        # Answers that bear the marks out leave no more doubt than the marks did. That is compared
        # in buildings: where the classes lie far apart, one building is worth many log-odds.
        by_marks = posterior.basis.probability[rows]
        moved = chances.sum() - by_marks.sum()
        fewest = shifted(by_marks, down).sum() + moved - abs(moved)
        most = shifted(by_marks, up).sum() + moved + abs(moved)
        down = max(-of_all, shift_to_sum(chances, fewest))
        up = min(of_all, shift_to_sum(chances, most))
    of_groups = Z * posterior.shift_deviations(rows, groups, n_groups)
    own = np.sqrt((of_groups**2 - of_all**2).clip(0))

    def total(values: Array) -> Array:
        return np.bincount(groups, values, n_groups)

    count = total(chances)
    noise = Z * np.sqrt(total(chances * (1 - chances)) + (LEAST_DOUBT * count) ** 2)
    below, above = (
        np.hypot(total(shifted(chances, shift[groups])) - count, noise)
        for shift in (-np.hypot(down, own), np.hypot(up, own))
    )
    sizes = total(np.ones(len(rows)))
    return count, np.floor(count - below).clip(0), np.minimum(np.ceil(count + above), sizes)


def within_whole(grades: dict[str, Figure], whole: Figure) -> dict[str, Figure]:
    """Scale the audit's destroyed and damaged, so that they add up to the whole count."""
    if "destroyed" not in grades:
        return grades
    pair = {key: grades[key] for key in ("destroyed", "damaged")}
    scale = whole.estimate / max(sum(figure.estimate for figure in pair.values()), 1)
    counts = whole_numbers(
        np.array([f.estimate + 1e-6 for f in pair.values()]), int(whole.estimate)
    )
    for (key, figure), count in zip(pair.items(), counts.tolist(), strict=True):
        high = min(max(round(scale * figure.high), count), whole.high)
        low = min(round(scale * figure.low), count, whole.low)
        pair[key] = Figure(estimate=count, low=low, high=high)
    return grades | pair


def whole_numbers(shares: Array, total: int) -> Array:
    """Share out a total in whole numbers that keep their sum, by largest remainder."""
    scaled = shares * total / max(shares.sum(), 1e-12)
    counts: Array = np.floor(scaled).astype(int)
    counts[np.argsort(counts - scaled, kind="stable")[: total - counts.sum()]] += 1
    return counts
