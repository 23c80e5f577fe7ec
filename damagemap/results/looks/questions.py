"""Which buildings are asked about next."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from damagemap.core.status import Goal, Question, Status
from damagemap.learning.model.curve import log_odds
from damagemap.learning.posterior import Posterior, slope
from damagemap.results.counting import expected_error
from damagemap.results.damage_map import DamageMap
from tiles.grid import Array
from tiles.masks import Quality

ROUND_SIZE = 10
TEACHING_ANSWERS = 30  # the first ones are chosen for what they teach the model
FOUND_SHARE, DRAWN_ONE_IN = 0.9, 5
CANDIDATES = 500
EVEN_EFFORT = 0.15  # of a draw, which goes to all buildings alike: the model can be sure and wrong
PAUSE_BEFORE_SECOND_LOOK = 5  # answers, so that a person does not just repeat the first


def next_questions(
    shown: DamageMap,
    is_wanted: Array,
    count: int,
    goal: Goal = "count",
    facilities: Sequence[int] = (),
    seed: int | None = 0,
) -> list[Question]:
    """Choose among the wanted buildings. Without a `seed`, none is drawn by chance.

    First come facilities and photos, then those where a later image disagrees with a person, then
    second looks, and then those that lead to the goal.
    """
    waiting = is_wanted & shown.is_unasked
    if goal == "settle":
        waiting &= ~np.isin(shown.verdicts, (Status.DAMAGED, Status.NOT_DAMAGED))
    urgent = [row for row in facilities if waiting[row] and shown.decided_by_model[row]]
    urgent.sort(key=lambda row: -shown.probability[row])
    urgent += [*shown.labels.unseen_photos, *shown.to_recheck().tolist(), *due_second_looks(shown)]
    first = [row for row in dict.fromkeys(urgent) if is_wanted[row]][:count]
    waiting[first] = False
    rows, left = np.flatnonzero(waiting & shown.decided_by_model), count - len(first)
    is_teaching = len(shown.labels.answers) < TEACHING_ANSWERS
    if not shown.diagnostics.has_model:  # the most changed give a first model damage to learn from
        rows = np.flatnonzero(waiting & ~np.isnan(shown.change_score))
        chosen = _as_questions(rows[np.argsort(-shown.change_score[rows], kind="stable")][:left])
    elif goal == "find" and not is_teaching:
        chosen = _toward_finding(shown, rows, left, seed)
    elif goal == "count" and seed is not None and not is_teaching:
        chosen = drawn_by_chance(shown, rows, left, seed)
    else:
        chosen = _as_questions(most_telling(shown.model.damage, rows, left))
    # A person may make out what is too dim for the model.
    dim = np.flatnonzero(waiting & (shown.quality > Quality.WAITING) & ~shown.decided_by_model)
    questions = [*_as_questions(first), *chosen, *_as_questions(dim[:left])][:count]
    return questions or _as_questions([r for r in shown.second_looks if is_wanted[r]][:count])


def _toward_finding(shown: DamageMap, rows: Array, count: int, seed: int | None) -> list[Question]:
    """Ask about the likeliest buildings. Some are drawn, to learn how much damage is left."""
    answered = len(shown.labels.answers)
    n_drawn = (answered + count) // DRAWN_ONE_IN - answered // DRAWN_ONE_IN
    if shown.model.basis != "audit" and shown.found_share >= FOUND_SHARE:
        n_drawn = count
    drawn = [] if seed is None else drawn_by_chance(shown, rows, n_drawn, seed)
    rows = np.setdiff1d(rows[shown.verdicts[rows] != Status.DAMAGED], [each.row for each in drawn])
    likeliest = rows[np.argsort(-shown.model.sure_probability[rows])][: count - len(drawn)]
    return drawn + _as_questions(likeliest)


def _as_questions(rows: Sequence[int] | Array) -> list[Question]:
    return [Question(int(row)) for row in rows]


def drawn_by_chance(shown: DamageMap, rows: Array, count: int, seed: int) -> list[Question]:
    """Draw among these rows, with a higher chance where the model is unsure (Neyman's rule)."""
    if not (count := min(count, len(rows))):
        return []
    rows = rows[np.argsort(shown.probability[rows], kind="stable")]
    spread = expected_error(shown.probability[rows])
    chances = inclusion_chances((1 - EVEN_EFFORT) * spread / spread.mean() + EVEN_EFFORT, count)
    drawn = systematic_draw(chances, np.random.default_rng([seed, len(shown.labels.evidence)]))
    return list(map(Question, rows[drawn].tolist(), (chances[drawn] / count).tolist()))


def inclusion_chances(weights: Array, size: int) -> Array:
    """Return chances that follow the weights, are at most 1, and add up to `size`."""
    chances = np.ones(len(weights))
    if len(weights) <= size:
        return chances
    is_certain = np.zeros(len(weights), bool)
    while True:
        rest = ~is_certain
        chances[rest] = weights[rest] * (size - is_certain.sum()) / weights[rest].sum()
        if chances.max() <= 1:
            return chances
        is_certain |= chances >= 1
        chances[is_certain] = 1


def systematic_draw(chances: Array, rng: np.random.Generator) -> Array:
    """Draw each index with its chance, spread evenly over the list."""
    ends = np.floor(rng.random() + np.r_[0, np.cumsum(chances)])
    return rng.permutation(np.flatnonzero(np.diff(ends)))


def most_telling(posterior: Posterior, rows: Array, count: int) -> Array:
    """Choose those of the rows whose answers would teach most about all the others.

    Each next one takes the most variance from the log-odds of the buildings in doubt (Cohn's
    criterion). So a large district that nobody has looked at comes early.
    """
    if not (len(rows) and count):
        return rows[:0]
    rows = rows[np.argsort(posterior.probability[rows], kind="stable")]
    odds = log_odds(posterior.probability[rows])
    # A systematic sample stands for all. Halved log-odds let in what the model may be wrong about.
    chances = slope(odds / 2) / slope(odds / 2).sum()
    drawn = np.searchsorted(np.cumsum(chances), (np.arange(CANDIDATES) + 0.5) / CANDIDATES)
    sample, repeats = np.unique(drawn, return_counts=True)
    covariance = posterior.covariance(rows[sample])
    moderated = odds[sample] / np.sqrt(1 + np.pi / 8 * covariance.diagonal())
    at_stake = slope(moderated) * repeats / chances[sample]
    # Where one answer is almost certain, the other is more likely a slip, and tells little.
    slip = posterior.slip_rate
    yes = slip + (1 - 2 * slip) * expit(odds[sample])
    information = ((1 - 2 * slip) * slope(odds[sample])) ** 2 / (yes * (1 - yes))
    chosen: list[int] = []
    for _ in range(min(count, len(sample))):
        shrinkage = information / (1 + information * covariance.diagonal())
        gains = shrinkage * (at_stake @ covariance**2)
        gains[chosen] = -1
        chosen.append(best := int(gains.argmax()))
        covariance -= shrinkage[best] * np.outer(covariance[best], covariance[best])
    return np.asarray(np.r_[rows[sample[chosen]], np.delete(rows, sample)[::-1]][:count])


def due_second_looks(shown: DamageMap) -> list[int]:
    """Return the rows to ask about again, but for those that were answered just now."""
    latest = list(shown.labels.answers)[-PAUSE_BEFORE_SECOND_LOOK:]
    return [row for row in shown.second_looks if row not in latest]
