"""Does each prior and constant earn its place, also when any one event is left out?"""

from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.accuracy.answers import PROTOCOLS, SLIP_RATE
from benchmarks.accuracy.events import first_maps
from benchmarks.command import print_table
from benchmarks.responder import Responder
from benchmarks.study import EVENTS, open_study
from damagemap.core.parameters import CalibrationParameters, Parameters, PosteriorParameters
from damagemap.results.damage_map import DamageMap
from tiles.grid import Array

# The values that switch each part off.
OF_MARKS: dict[str, dict[str, Any]] = {
    "context": {"context_weights": (0,)},
    "near marks count less": {"neighbours_m": 0.01},
    "at most 50 marks count": {"most_independent_marks": 1e9},
    "the slope's prior": {"slope_spread": 100},
    "the ceiling": {"ceiling": 1},
    "two groups": {"two_groups": (2, 3)},
    "context fades at a clean split": {"clean_split": (2, 3)},
    "few marks mean little damage": {"usual_marks": 1},
}
OF_ANSWERS: dict[str, dict[str, Any]] = {
    **{name: {name: 0} for name in ("intercept", "context", "features", "neighbours")},
    "place": {"place": 0},
}
MARK_PROTOCOLS = ("random-20", "random-100", "clustered-50")
SCARCE_SHARE, SCARCE_MARKS = 0.04, 8


def f1_from_marks(data: Path, changes: dict[str, Any]) -> Array:
    """Return (events, cases): F1 by protocol, and with few marks where damage is rare."""
    parameters, table = Parameters(calibration=CalibrationParameters(**changes)), []
    for event in EVENTS:
        study = open_study(data, event)
        study = replace(study, store=replace(study.store, parameters=parameters))
        cases = [[(study, labels) for labels in study.draws(p)] for p in MARK_PROTOCOLS]
        cases.append([])
        for rng in map(np.random.default_rng, range(3)):
            rare = study.thinned(SCARCE_SHARE, rng)
            damaged = np.flatnonzero(rare.damaged & rare.store.assessed)
            cases[-1].append((rare, rare.marking(rng.choice(damaged, SCARCE_MARKS, False))))
        table.append([np.mean([s.learn_and_score(m)["f1"] for s, m in case]) for case in cases])
    return np.array(table)


def f1_from_answers(data: Path, changes: dict[str, Any]) -> Array:
    """Return (events, cases): F1 by protocol, after 30 answers and after 230, with slips."""
    tuned = Parameters(posterior=PosteriorParameters(**changes))

    def stages(event: str, protocol: str) -> Array:
        study, f1 = open_study(data, event), []
        for seed, first in enumerate(first_maps(data, event, protocol)):
            person = Responder(
                study, DamageMap(replace(first.assessment), first.labels), seed, SLIP_RATE
            )
            f1.append([study.scored(person.review(looks))["f1"] for looks in (30, 200)])
        return np.asarray(np.mean(f1, 0))

    with patch("damagemap.results.store.assessment.DEFAULT_PARAMETERS", tuned):
        return np.array([np.concatenate([stages(e, p) for p in PROTOCOLS]) for e in EVENTS])


def ablate_constants(data: Path) -> None:
    """Print what each part gains in each case; and in its best case, with one event left out."""
    answer_cases = [f"{p}, {stage}" for p in PROTOCOLS for stage in (30, 230)]
    for measure, parts, cases in (
        (f1_from_marks, OF_MARKS, [*MARK_PROTOCOLS, "rare, 8 marks"]),
        (f1_from_answers, OF_ANSWERS, answer_cases),
    ):
        whole = measure(data, {})
        rows = (_gains(name, whole - measure(data, changes)) for name, changes in parts.items())
        print_table(["gain in F1", *cases, "least, with an event left out"], rows)


def _gains(name: str, gains: Array) -> list[object]:
    best_case = gains[:, gains.mean(0).argmax()]
    least = min(np.delete(best_case, event).mean() for event in range(len(gains)))
    return [name, *(f"{gain:+.3f}" for gain in (*gains.mean(0), least))]
