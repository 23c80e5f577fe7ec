"""How many more looks each goal needs. The answers are simulated from the model."""

import math
from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel
from scipy.special import expit, ndtri

from damagemap.core.notices import Notice, notice
from damagemap.core.status import Status
from damagemap.inputs.labels import Labels
from damagemap.learning.model.curve import log_odds
from damagemap.learning.posterior import ENOUGH_ANSWERS
from damagemap.results.counting import FEWEST_DRAWN, Z
from damagemap.results.damage_map import DamageMap
from damagemap.results.grade_model import moderated
from damagemap.results.looks.questions import DRAWN_ONE_IN, FOUND_SHARE, TEACHING_ANSWERS
from tiles.grid import Array

COUNT_WITHIN = 0.1
SIMULATIONS, SIMULATED_BUILDINGS = 24, 1000
HALF_LEARNED_AFTER = 300  # answers; the model then has lost half of its doubt
LEARNABLE = 0.25  # the share of the doubt about log-odds that answers take away in the end
SLOPE_DOUBT = 0.12  # of the log-odds' size, which sets how much damage hides in low chances
FORECAST_DOUBT = 0.25  # in the logarithm: what a simulation cannot know about its own model
USUAL_SECONDS, LONGEST_PAUSE_S = 5, 120


class Forecast(BaseModel):
    """The further looks that a goal needs; 0 once it is reached."""

    looks: int
    low: int
    high: int
    minutes: int


class _Future(NamedTuple):
    """The open buildings as the model may see them later. Each stands for `weight` of them."""

    chances: Array
    sure_chances: Array
    weight: float


def plan_of(shown: DamageMap) -> dict[str, Forecast]:
    """Forecast each goal."""
    model, rng = shown.model, np.random.default_rng(0)
    rows = np.flatnonzero(shown.decided_by_model & shown.is_unasked)
    rows = rows[np.argsort(shown.probability[rows])]
    sample = rows[np.linspace(0, len(rows) - 1, min(len(rows), SIMULATED_BUILDINGS)).astype(int)]
    needs = {"count": _looks_to_count, "find": _looks_to_find, "settle": _looks_to_settle}
    simulated: dict[str, list[float]] = {goal: [] for goal in needs if not is_reached(shown, goal)}
    odds, variances = log_odds(shown.probability[sample]), model.damage.variances[sample]
    down, up = np.clip(model.damaged.spread, -Z, Z) / Z

    def future(looks: float, truer: Array, surprises: Array) -> _Future:
        learned = looks / (looks + HALF_LEARNED_AFTER + len(shown.labels.answers))
        moved = LEARNABLE * learned * variances
        # The chances sharpen, and their mean stays.
        chances = expit(truer * np.sqrt(1 + np.pi / 8 * moved) + moved**0.5 * surprises)
        doubts = model.doubt_scales[sample] ** 2 * (1 - learned) * variances
        return _Future(chances, moderated(chances, doubts), len(rows) / len(sample))

    steps = ndtri((np.arange(SIMULATIONS if len(rows) else 0) + 0.5) / SIMULATIONS)
    for step, slope in zip(steps, np.exp(SLOPE_DOUBT * rng.permutation(steps)), strict=True):
        truer = slope * odds + step * (up if step > 0 else -down)
        surprises = rng.normal(size=len(sample))
        for goal, found in simulated.items():
            looks = needs[goal](shown, future(0, truer, surprises))
            # On average, a look is chosen by the model as it is half way.
            found.append(max(needs[goal](shown, future(looks / 2, truer, surprises)), 1))

    plan, seconds = {}, seconds_a_look(shown.labels)
    for goal in needs:
        logs = np.log(simulated.get(goal) or [1])
        doubt = Z * np.sqrt(logs.var() + FORECAST_DOUBT**2 + 1 / np.exp(logs.mean()))
        ends = np.exp(logs.mean() + np.array([0, -doubt, doubt])).clip(1, len(rows))
        looks, low, high = (round(each) if goal in simulated else 0 for each in ends)
        plan[goal] = Forecast(
            looks=looks, low=low, high=high, minutes=math.ceil(looks * seconds / 60)
        )
    return plan


def is_reached(shown: DamageMap, goal: str) -> bool:
    """Whether the goal is reached, or no look is left that could lead to it."""
    count, low, high = shown.model.damaged.in_all()
    is_open = shown.decided_by_model & shown.is_unasked
    if goal == "count":
        is_narrow = high - low <= 2 * COUNT_WITHIN * count and shown.model.basis == "audit"
        return is_narrow or not is_open.any()
    if goal == "find":
        is_open &= shown.verdicts != Status.DAMAGED
        is_found = shown.found_share >= FOUND_SHARE and shown.model.basis == "audit"
        return is_found or not is_open.any()
    return not (is_open & (shown.verdicts == Status.UNCERTAIN)).any()


def seconds_a_look(labels: Labels) -> float:
    """Return this run's own pace: the time between one person's answers, without the pauses."""
    times = defaultdict(list)
    for _, mark in labels.evidence:
        if mark.is_answer and mark.at:
            times[mark.person].append(datetime.fromisoformat(mark.at).timestamp())
    gaps = np.concatenate([[], *map(np.diff, map(sorted, times.values()))])
    gaps = gaps[gaps < LONGEST_PAUSE_S]
    return float(gaps.mean()) if len(gaps) >= ENOUGH_ANSWERS and gaps.sum() > 1 else USUAL_SECONDS


def _verdicts(shown: DamageMap, future: _Future) -> Array:
    is_flagged = future.chances >= shown.best_threshold
    return shown.model.verdicts(future.sure_chances, is_flagged, future.weight)


def _looks_to_settle(shown: DamageMap, future: _Future) -> float:
    return float(future.weight * (_verdicts(shown, future) == Status.UNCERTAIN).sum())


def _looks_to_find(shown: DamageMap, future: _Future) -> float:
    """Count the looks, from the likeliest building on, until little damage is left unshown."""
    unshown = np.sort(future.chances[_verdicts(shown, future) != Status.DAMAGED])
    may_stay = (1 - FOUND_SHARE) * (shown.known_damaged / future.weight + future.chances.sum())
    looks = future.weight * (np.cumsum(unshown) > may_stay).sum() / (1 - 1 / DRAWN_ONE_IN)
    teaching = max(TEACHING_ANSWERS - len(shown.labels.answers), 0)
    return float(max(looks, teaching + FEWEST_DRAWN - len(shown.model.drawn_rows)))


def _looks_to_count(shown: DamageMap, future: _Future) -> float:
    """Count the drawn looks after which the sample's error, and chance, are small enough."""
    spread = np.sqrt(future.chances * (1 - future.chances)) + 1e-9
    drawn = len(shown.model.drawn_rows)
    looks = np.geomspace(
        max(FEWEST_DRAWN - drawn, 1), max(future.weight * len(spread), FEWEST_DRAWN), 60
    )
    # Each building's chance of being still unknown then.
    left = np.exp(-np.outer(looks, spread / (future.weight * spread.sum())))
    variances = (future.weight * left @ spread) ** 2 / (
        drawn + looks
    ) + future.weight * left @ spread**2
    wanted = COUNT_WITHIN * (shown.known_damaged + future.weight * future.chances.sum())
    enough = looks[Z * np.sqrt(variances) <= wanted]
    teaching = max(TEACHING_ANSWERS - len(shown.labels.answers), 0)
    return float(teaching + (enough[0] if len(enough) else looks[-1]))


def why_more_to_check(before: Mapping[str, int], now: Mapping[str, int]) -> list[Notice]:
    """Explain it, if answers have left more buildings to be checked. Both are counts by status."""
    if (more := now["uncertain"] - before["uncertain"]) <= 0:
        return []
    fell = min(("not_damaged", "damaged"), key=lambda status: now[status] - before[status])
    return [
        notice("more_damage_found" if fell == "not_damaged" else "less_damage_found", count=more)
    ]
