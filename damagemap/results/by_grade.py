"""The estimate of damaged buildings, split by grade: for the event, and for its areas."""

import numpy as np

from damagemap.core.status import Grade
from damagemap.results.counting import whole_numbers
from damagemap.results.damage_map import DamageMap
from damagemap.results.figures import AuditSummary
from tiles.grid import Array

GRADE_KEYS = ("destroyed", "damaged", "ungraded")  # ungraded is damaged or destroyed


def event_by_grade(shown: DamageMap, count: int, audit: AuditSummary | None) -> dict[str, int]:
    """Split the count: by an audit, or by the grader. With neither, only people's grades count."""
    destroyed, damaged, leaning = (each[0] for each in _known(shown, np.zeros(len(shown), int), 1))
    rest = count - destroyed - damaged
    if audit and (found := audit.grades.get("destroyed")):
        more = int(np.clip(found.estimate - destroyed, 0, rest))
    elif shown.diagnostics.grade_accuracy is not None:
        more = round(rest * leaning)
    else:
        return dict(zip(GRADE_KEYS, map(int, (destroyed, damaged, rest)), strict=True))
    return dict(
        zip(GRADE_KEYS, map(int, (destroyed + more, damaged + rest - more, 0)), strict=True)
    )


def areas_by_grade(
    shown: DamageMap, of_event: dict[str, int], area_of: Array, counts: Array
) -> dict[str, Array]:
    """Split each area's count, so that the areas add up to the event for every grade."""
    destroyed, damaged, leaning = _known(shown, area_of, len(counts))
    room = counts - destroyed - damaged
    if of_event["ungraded"]:
        return dict(zip(GRADE_KEYS, (destroyed, damaged, room), strict=True))
    while (left := of_event["destroyed"] - destroyed.sum()) > 0 and room.any():
        more = np.minimum(whole_numbers(room * (leaning + 1e-6), left), room)
        destroyed, room = destroyed + more, room - more
    return dict(zip(GRADE_KEYS, (destroyed, damaged + room, 0 * room), strict=True))


def _known(shown: DamageMap, group_of: Array, n_groups: int) -> tuple[Array, Array, Array]:
    """Count each group's buildings that people called destroyed, and damaged.

    The third array is the share of its other damage that the grader takes as destroyed.
    """
    grades = np.where(shown.in_area, shown.labels.grades, Grade.NO_VISIBLE_DAMAGE)
    chances = np.nan_to_num(shown.final_probability()) * (grades == Grade.UNKNOWN)
    destroyed, damaged, of_worst, of_all = (
        np.bincount(group_of, values, n_groups)
        for values in (
            grades == Grade.DESTROYED,
            grades == Grade.DAMAGED,
            chances * np.nan_to_num(shown.destruction, nan=0.5),
            chances,
        )
    )
    return destroyed.astype(int), damaged.astype(int), of_worst / of_all.clip(1e-9)
