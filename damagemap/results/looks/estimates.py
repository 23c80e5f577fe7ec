"""The event's counts, from the model of the looks."""

import numpy as np

from damagemap.core.status import Grade
from damagemap.results.damage_map import DamageMap
from damagemap.results.figures import Estimate, Figure
from damagemap.results.looks.counting import Z
from tiles.grid import Array
from tiles.masks import Quality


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
    share, z2 = (
        float(np.average(values, weights=weights)),
        Z**2 * (weights**2).sum() / weights.sum() ** 2,
    )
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
