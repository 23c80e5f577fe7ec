"""Which buildings a review asks about next, and when it has asked enough."""

from collections.abc import Collection, Sequence

import numpy as np

from damagemap.learning.training.review_queue import best_questions, change_order
from damagemap.results.damage_map import DamageMap
from tiles.grid import Array

ROUND_SIZE = 10
USUAL_ANSWERS = 30
ANSWERS_FOR_A_ZONE = 3  # one of this many is about a zone
PAUSE_BEFORE_SECOND_LOOK = 5  # answers, so that a person does not just repeat the first
LEAST_GAIN = 0.05  # of a further round, in log loss for each damaged building


def review_rows(
    damage_map: DamageMap,
    audited: Collection[int],
    count: int,
    facilities: Sequence[int] = (),
    in_zones: Sequence[int] = (),
) -> list[int]:
    """Return the next rows to ask about.

    First come facilities and photos, then those where a later image disagrees with a person, then
    second looks and zones, and then those that teach the model most. The audit asks about its own
    buildings.
    """
    waiting = _never_asked(damage_map, audited)
    if damage_map.diagnostics.has_model:
        rows = best_questions(damage_map.posterior, waiting, count).rows
    else:
        rows = change_order(damage_map.change_score, waiting, count)
    again = [row for row in due_second_looks(damage_map) if row not in audited]
    first = unchecked(damage_map, audited, facilities) + damage_map.to_recheck().tolist()
    zones = _due_zones(damage_map, [row for row in in_zones if row not in audited], count)
    return list(dict.fromkeys([*first, *again, *zones, *rows.tolist()]))[:count]


def _due_zones(damage_map: DamageMap, in_zones: list[int], count: int) -> list[int]:
    """Return so many of the zones' questions that they keep their share of all answers."""
    answers = damage_map.labels.answers
    due = (len(answers) + count) // ANSWERS_FOR_A_ZONE
    due -= damage_map.buildings.is_marked[list(answers)].sum()
    waiting = [row for row in in_zones if damage_map.is_unconfirmed[row] and row not in answers]
    return waiting[: max(due, 0)]


def unchecked(damage_map: DamageMap, audited: Collection[int], rows: Sequence[int]) -> list[int]:
    """Return those of the rows that rest on the model's word, and then those with a new photo."""
    waiting = _never_asked(damage_map, audited) & damage_map.decided_by_model
    likeliest = sorted(
        (row for row in rows if waiting[row]), key=lambda r: -damage_map.probability[r]
    )
    return likeliest + damage_map.labels.unseen_photos


def due_second_looks(damage_map: DamageMap) -> list[int]:
    """Return the rows to ask about again, but for those that were answered just now."""
    latest = list(damage_map.labels.answers)[-PAUSE_BEFORE_SECOND_LOOK:]
    return [row for row in damage_map.to_ask_again() if row not in latest]


def has_enough_answers(damage_map: DamageMap) -> bool:
    """Whether a further round of answers would gain little."""
    if not damage_map.diagnostics.has_model or len(damage_map.labels.answers) < ROUND_SIZE:
        return False
    gain = best_questions(damage_map.posterior, _never_asked(damage_map, ()), ROUND_SIZE).gain
    damaged = damage_map.known_damaged + damage_map.probability[damage_map.decided_by_model].sum()
    return bool(gain < LEAST_GAIN * max(damaged, USUAL_ANSWERS))


def _never_asked(damage_map: DamageMap, audited: Collection[int]) -> Array:
    waiting = ~damage_map.assessment.outside & damage_map.is_building
    waiting[[row for row, mark in damage_map.labels.evidence if row >= 0 and mark.used]] = False
    waiting[list(audited)] = False
    return np.asarray(waiting)
