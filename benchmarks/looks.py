"""What looks buy: ranges, grades, goals and forecasts. docs/accuracy.md holds the results."""

import copy
import itertools
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

import numpy as np
from scipy.cluster.vq import kmeans2

from benchmarks.accuracy.answers import PROTOCOLS, SLIP_RATE
from benchmarks.accuracy.events import first_maps
from benchmarks.command import print_table, run_parts
from benchmarks.responder import Responder
from benchmarks.study import EVENTS, Study, open_study
from damagemap.core.status import GRADES, Goal, Grade, Question, Status
from damagemap.learning.model.curve import best_threshold
from damagemap.results.looks.plan import is_reached, plan_of
from damagemap.results.places.geography import Geography
from damagemap.results.published_map import PublishedMap
from damagemap.results.selection import days_routes
from damagemap.results.store.extras import Extras
from damagemap.results.summary import Summary
from damagemap.results.totals import totals
from tiles.grid import Array

RUNS = 34  # of each event, so that the six give over 200
AREAS, LEAST_IN_AREA = 8, 100


def people(
    data: Path, event: str, protocol: str, runs: int, slip_rate: float = 0
) -> Iterator[Responder]:
    study, maps = open_study(data, event), first_maps(data, event, protocol)
    return (Responder(study, maps[seed % len(maps)], seed, slip_rate) for seed in range(runs))


def _truth(study: Study, shown: PublishedMap, is_kind: Array) -> Array:
    """Return what each building adds to the true count. An ungraded one adds the usual share."""
    is_seen = shown.verdicts != Status.NOT_ASSESSED
    return np.asarray(np.where(study.graded, is_kind, is_kind[study.graded].mean()) * is_seen)


def _range_scores(study: Study, shown: PublishedMap, area_of: Array) -> dict[str, list[float]]:
    whole, truth = shown.figures.estimate, _truth(study, shown, study.damaged)
    areas, in_areas = totals(shown, None, None, area_of, AREAS), np.bincount(area_of, truth, AREAS)
    is_large = np.bincount(area_of, minlength=AREAS) >= LEAST_IN_AREA
    grades = {key: _truth(study, shown, study.grades == GRADES[key]).sum() for key in GRADES}
    ranges = shown.figures.grade_ranges
    return {
        "width": [(whole.high or 0) - whole.low],
        "holds": [whole.low <= round(truth.sum()) <= (whole.high or 0)],
        "grades": [
            each.low <= round(grades[key]) <= (each.high or 0) for key, each in ranges.items()
        ],
        "areas": list(
            in_areas.round().clip(areas["low"], areas["high"])[is_large]
            == in_areas.round()[is_large]
        ),
    }


def ranges(data: Path) -> None:
    """Print each range's width, and how often it holds the truth, after 230 and 460 looks."""

    def row(event: str, protocol: str, slip_rate: float) -> list[object]:
        area_of = kmeans2(open_study(data, event).store.xy_m, AREAS, minit="++", seed=0)[1]
        scores: dict[tuple[int, str], list[float]] = defaultdict(list)
        for person, stage in itertools.product(
            people(data, event, protocol, RUNS, slip_rate), (1, 2)
        ):
            for key, values in _range_scores(person.study, person.review(230), area_of).items():
                scores[stage, key] += values
        return [event, *(float(np.mean(values)) for values in scores.values())]

    columns = [f"{n}: {key}" for n in (230, 460) for key in ("width", "holds", "grades", "areas")]
    for slip_rate, protocol in itertools.product((0, SLIP_RATE), PROTOCOLS):
        header = [f"{protocol}, {slip_rate:.0%} wrong", *columns]
        print_table(header, (row(event, protocol, slip_rate) for event in EVENTS))


def grades(data: Path) -> None:
    """Print how well minor damage and ruins are told, after 230 looks."""

    def scores(person: Responder) -> list[float]:
        shown, study = person.review(230), person.study
        is_minor, is_open = (
            study.grades == Grade.POSSIBLY_DAMAGED,
            study.graded & ~shown.labels.known,
        )
        chances = np.nan_to_num(shown.minor_probability)
        by_grade = shown.grades == Grade.POSSIBLY_DAMAGED
        called = is_open & np.array([by_grade, chances >= best_threshold(chances[is_open])])
        ruins = is_open & (shown.grades == Grade.DESTROYED)
        count = shown.figures.estimate_by_grade["possibly_damaged"] or 0
        return [
            is_minor.mean(),
            abs(count / max(_truth(study, shown, is_minor).sum(), 1) - 1),
            *2 * (called & is_minor).sum(1) / (called.sum(1) + (is_minor & is_open).sum()).clip(1),
            ruins.sum(),
            (ruins & (study.grades == Grade.DESTROYED)).sum(),
        ]

    def row(event: str, protocol: str) -> list[object]:
        return [event, *np.mean(list(map(scores, people(data, event, protocol, 6))), 0)]

    for protocol in PROTOCOLS:
        header = [
            protocol,
            "minor share",
            "count off",
            "F1: grade",
            "minor_prob",
            "destroyed",
            "rightly",
        ]
        print_table(header, (row(event, protocol) for event in EVENTS))


def _looks_until(person: Responder, goal: Goal) -> tuple[int, PublishedMap]:
    person, start = copy.copy(person), person.looks
    while not is_reached(person.map, goal) and person.answer_round(10, goal):
        pass
    return person.looks - start, person.shown()


def goals(data: Path) -> None:
    """Print the looks that each goal needs from 60 answers on, beside their forecast."""

    def row(event: str, goal: Goal) -> list[object]:
        runs = []
        for person in (each for protocol in PROTOCOLS for each in people(data, event, protocol, 3)):
            forecast = plan_of(person.review(60))[goal]
            needed, shown = _looks_until(person, goal)
            # The last round of ten may have been needed only in part.
            holds = forecast.low <= needed < forecast.high + 10
            factor = np.log((forecast.looks + 5) / max(needed, 5))
            found = shown.is_shown_damaged[person.study.damaged].mean()
            runs.append([60 + needed, 60 + forecast.looks, holds, abs(factor), found])
        needed, foreseen, held, off, found = np.mean(runs, 0)
        return [event, len(shown), round(needed), round(foreseen), held, np.exp(off), found]

    for goal in get_args(Goal):
        header = [goal, "buildings", "looks", "forecast", "holds", "factor off", "damage shown"]
        print_table(header, (row(event, goal) for event in EVENTS))


def stops(data: Path) -> None:
    """Print how many of a default field pack's stops are damaged, after 60 answers."""

    def share(person: Responder) -> float:
        shown, study = person.review(60), person.study
        summary = Summary(shown, Geography(shown.assessment, Extras()), study.blank)
        (route,), _ = days_routes(summary, (), None, teams=1, stops=40, day=1)
        return float(study.damaged[route].mean())

    def row(protocol: str) -> list[object]:
        return [
            protocol,
            *(np.mean(list(map(share, people(data, e, protocol, 3)))) for e in EVENTS),
        ]

    print_table(["", *EVENTS], map(row, PROTOCOLS))


def wrong_words(data: Path) -> None:
    """Print how many of 20 draws keep santa-rosa's bounds, after a few wrong words."""
    study, kept = open_study(data, "santa-rosa"), defaultdict(list)
    for seed, person in enumerate(people(data, "santa-rosa", "random-20", 20)):
        rng, is_open = np.random.default_rng(seed), person.map.decided_by_model & study.graded
        maps = {}
        for said, is_kind in (("intact", study.damaged), ("damaged", ~study.damaged)):
            slipping = copy.copy(person)
            slipping.answer(
                map(Question, rng.choice(np.flatnonzero(is_open & is_kind), 3, False)), 1
            )
            maps[f"three wrong {said}"] = slipping.shown()
        intact = np.flatnonzero(is_open & ~study.damaged)
        maps["20 marks on intact"] = study.mapped(study.marking(rng.choice(intact, 20, False)))
        for name, scores in zip(maps, map(study.scored, maps.values()), strict=True):
            kept[name].append(max(scores["false_over_bound"], scores["missed_over_bound"]) <= 1)
    print_table(["", "of 20"], ([name, sum(each)] for name, each in kept.items()))


if __name__ == "__main__":
    run_parts(
        __doc__,
        {"ranges": ranges, "grades": grades, "goals": goals, "stops": stops, "wrong": wrong_words},
    )
