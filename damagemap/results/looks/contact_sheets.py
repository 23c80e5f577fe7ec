"""Contact sheets: many buildings that the model thinks alike, and a few that should differ."""

from collections.abc import Sequence

import numpy as np

from damagemap.core.status import Answer, Question, Status
from damagemap.results.damage_map import DamageMap
from tiles.grid import Array
from tiles.masks import Quality

GROUP = 12  # buildings, of which one should differ. A short rest joins the last group
PLAIN_FROM = 0.95  # the chance of its class, from which a building plainly shows it
PLAINEST = 12


def contact_sheet(
    shown: DamageMap, is_wanted: Array, count: int, *, only_open: bool, seed: int = 0
) -> list[Question]:
    """Choose this many buildings, in groups. Those that are to be checked come first.

    They are taken from the end where the model is surest, which leaves the fewest exceptions.
    """
    waiting = is_wanted & shown.is_unasked & shown.decided_by_model
    is_open = waiting & (shown.verdicts == Status.UNCERTAIN)
    rows = np.flatnonzero(is_open if only_open or is_open.any() else waiting)
    rows = rows[np.argsort(shown.probability[rows], kind="stable")]
    chances = shown.probability[rows]
    if len(rows) and chances[:count].mean() > 1 - chances[-count:].mean():
        rows = rows[::-1]
    rng, questions = np.random.default_rng([seed, len(shown.labels.evidence)]), list[Question]()
    while len(rows) and (left := count - len(questions)):
        size = GROUP if left >= 1.5 * GROUP else left
        is_damage = shown.probability[rows[:size]].mean() >= 0.5
        taken = [*(each.row for each in questions), *rows]
        others = _plainest(shown, "intact" if is_damage else "damaged", taken) if size > 1 else []
        group = [others[rng.integers(len(others))]] if others else []
        alike, rows = np.split(rows, [size - len(group)])
        group += map(Question, alike.tolist())
        questions += [group[index] for index in rng.permutation(len(group))]
    return questions


def _plainest(shown: DamageMap, answer: Answer, taken: Sequence[int]) -> list[Question]:
    """Return buildings that plainly have this answer: by people's word, or else by the model's."""
    is_damage = answer == "damaged"
    chances = shown.probability if is_damage else 1 - shown.probability
    is_fit = (shown.verdicts == is_damage) & (shown.quality == Quality.CLEAR) & (chances >= 0.5)
    is_fit &= (shown.labels.sources == "mark") | (shown.is_unasked & (chances >= PLAIN_FROM))
    is_fit[[*taken, *shown.assessment.suspects]] = False
    rows = np.flatnonzero(is_fit)
    order = np.argsort(-(chances + shown.labels.known)[rows], kind="stable")
    return [Question(row, expected=answer) for row in rows[order[:PLAINEST]].tolist()]


def was_looked_at(said: Sequence[tuple[Answer | None, Answer | None]]) -> bool:
    """Whether a person noticed any building that should differ. Each pair is expected, and said."""
    noticed = [(given == "damaged") == (wanted == "damaged") for wanted, given in said if wanted]
    return any(noticed) or not noticed
