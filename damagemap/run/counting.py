"""How many buildings are damaged, with a range: in all, and in each area."""

import math

import numpy as np
import pandas as pd

from damagemap.core.status import Status
from damagemap.model.curve import shift_to_sum, shifted
from damagemap.run.damage_map import DamageMap, PublishedMap
from damagemap.run.record import AuditSummary, Estimate
from damagemap.training.calibration import ENOUGH_ANSWERS
from tiles.grid import Array

AREA_SPREAD = 1.5  # how far one area's log-odds may lie off the event's curve, as a deviation
SHIFTS = np.linspace(-10, 10, 201)
Z = 1.96
LEAST_DOUBT = 0.03  # of the count: even where damage is plain, people differ on a few in a hundred


def estimate_of(shown: DamageMap, audit: AuditSummary | None) -> Estimate:
    record = shown.record
    bounded = record.has_model and not record.is_lower_bound
    if audit and (found := audit.damaged):
        high = round(found.high) if bounded else None
        return Estimate(count=round(found.estimate), low=round(found.low), high=high, basis="audit")
    known = int((shown.labels.values == Status.DAMAGED).sum())
    count, low, high = model_count(shown, shown.judged)
    return Estimate(
        count=known + count,
        low=known + low,
        high=known + high if bounded else None,
        basis="review" if record.answers_used >= ENOUGH_ANSWERS else "marks",
    )


def model_count(damage_map: DamageMap, among: Array) -> tuple[int, int, int]:
    """Return how many of these buildings the model expects to be damaged, and the range."""
    chances = damage_map.probability[among]
    count = chances.sum()
    noise = Z * np.sqrt(chances @ (1 - chances) + (LEAST_DOUBT * count) ** 2)
    below, above = (
        np.hypot(shifted(chances, shift).sum() - count, noise) for shift in damage_map.record.spread
    )
    low = max(math.floor(count - below), 0)
    return round(count), low, min(math.ceil(count + above), len(chances))


def estimates_by_area(
    shown: PublishedMap, whole: Estimate, area_of: Array, areas: int
) -> pd.DataFrame:
    """The columns estimate, low and high. The estimates add up to the whole's."""
    judged, labels = shown.judged, shown.labels
    chances = shown.final_probability()[judged]
    area = area_of[judged]
    known = np.bincount(area_of[labels.values == Status.DAMAGED], minlength=areas)

    def total(shifts: Array) -> Array:
        return np.bincount(area, shifted(chances, shifts[area]), areas)

    if whole.basis == "audit" and shown.record.audit and (found := shown.record.audit.damaged):
        ends = [
            shift_to_sum(chances, max(end - known.sum(), 0.1)) for end in (found.low, found.high)
        ]
    else:
        ends = list(shown.record.spread)
    spread = np.hypot(AREA_SPREAD, np.where(SHIFTS < 0, ends[0], ends[1]) / Z)
    belief = np.tile(-0.5 * (SHIFTS / spread) ** 2, (areas, 1))
    if shown.calibrated is not None:  # the audit's answers in an area say how it differs
        for row in np.flatnonzero((labels.sources == "audit") & ~np.isnan(shown.calibrated)):
            chance = shifted(shown.calibrated[row], SHIFTS)
            belief[area_of[row]] += np.log(chance if labels.values[row] else 1 - chance + 1e-12)
    rising = np.cumsum(np.exp(belief - belief.max(1, keepdims=True)), axis=1)
    low = SHIFTS[(rising < 0.02 * rising[:, -1:]).sum(1)]
    middle = SHIFTS[(rising < 0.5 * rising[:, -1:]).sum(1)]
    high = SHIFTS[(rising < 0.98 * rising[:, -1:]).sum(1)]
    if whole.basis != "audit":
        middle = np.zeros(areas)
    rest = whole.count - known.sum()
    best = total(middle + shift_to_sum(shifted(chances, middle[area]), max(rest, 0.1)))
    counts = _whole_numbers(best, rest)
    noise = Z * np.sqrt(np.bincount(area, chances * (1 - chances), areas))
    least = np.floor(best - np.hypot(np.maximum(best - total(low), 0), noise)).clip(0, counts)
    most = np.ceil(best + np.hypot(np.maximum(total(high) - best, 0), noise)).clip(
        counts, np.bincount(area, minlength=areas).clip(counts)
    )
    return pd.DataFrame(
        {
            "estimate": known + counts,
            "low": known + least,
            "high": np.nan if whole.high is None else known + most,
        }
    ).astype("Int64")


def _whole_numbers(shares: Array, total: int) -> Array:
    """Rounded by largest remainder, so that they keep their sum."""
    scaled = shares * total / max(shares.sum(), 1e-12)
    counts: Array = np.floor(scaled).astype(int)
    counts[np.argsort(counts - scaled, kind="stable")[: total - counts.sum()]] += 1
    return counts
