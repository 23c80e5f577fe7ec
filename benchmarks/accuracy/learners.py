"""The tables of learners and ablations, on cached features."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.accuracy.events import over_the_six
from benchmarks.accuracy.yardsticks import two_class
from benchmarks.command import print_table
from benchmarks.study import (
    DRAWS,
    EVENTS,
    PROTOCOLS,
    Study,
    event_inputs,
    mean_of,
    open_study,
    study_of,
)
from damagemap import Settings
from damagemap.core.parameters import DEFAULT_PARAMETERS, NcPUParameters
from damagemap.learning.learners.ncpu import NcPU
from damagemap.learning.training.fitting import make_learner

Method = Callable[[Study, str], dict[str, float]]
STEPS = Settings().steps
AS_INTACT = NcPUParameters(alignment_weight=0, entropy_weight=0, disambiguate=False)


def _with(**settings: Any) -> Method:
    return lambda study, marks: study.learn_and_score(study.marks(marks), **settings)


def _variant(parameters: NcPUParameters) -> Method:
    return _with(learner=NcPU(steps=STEPS, seed=0, parameters=parameters))


def _named(name: str, **settings: Any) -> Method:
    return _with(
        learner=make_learner(
            Settings.model_validate({"learner": name} | settings), DEFAULT_PARAMETERS
        )
    )


def _two_class(study: Study, marks: str) -> dict[str, float]:
    nearby = marks.startswith("clustered")
    return two_class(study, study.marks(marks), DRAWS.index(marks[-1]), nearby=nearby)


def _over_draws(method: Method, study: Study, protocol: str) -> dict[str, float]:
    return mean_of([method(study, f"{protocol}-{draw}") for draw in DRAWS])


def _print_methods(data: Path, methods: dict[str, Method], protocols: Sequence[str]) -> None:
    def f1(method: Method, protocol: str, event: str) -> float:
        return _over_draws(method, open_study(data, event), protocol)["f1"]

    print_table(
        ["F1", *EVENTS, "mean"],
        (
            over_the_six(f"{name}, {p}", partial(f1, method, p))
            for name, method in methods.items()
            for p in protocols
        ),
    )


def compare_learners(data: Path) -> None:
    _print_methods(data, {"nSU": _named("nsu")}, PROTOCOLS)


def against_two_class(data: Path) -> None:
    _print_methods(data, {"two-class": _two_class}, PROTOCOLS)


def ablate(data: Path) -> None:
    methods: dict[str, Method] = {
        "NcPU": _with(),
        "no gate": _variant(NcPUParameters(gate=False)),
        "plain SNCL": _variant(NcPUParameters(robust_alignment=False)),
        "no alignment": _variant(NcPUParameters(alignment_weight=0)),
        "no disambiguation": _variant(NcPUParameters(disambiguate=False)),
        "unlabelled as intact": _variant(AS_INTACT),
        "nnPU": _named("nnpu"),
        "nSU deep": _named("nsu", nsu_head="deep"),
    }

    def row(name: str, method: Method) -> list[object]:
        means = [_over_draws(method, open_study(data, event), "random-20") for event in EVENTS]
        return [name, *(mean_of(means)[key] for key in ("ap", "f1"))]

    print_table(["random-20, the six", "AP", "F1"], itertools.starmap(row, methods.items()))


def larger_backbone(data: Path) -> None:
    def row(event: str, backbone: str) -> list[object]:
        study = study_of(event_inputs(data, event), backbone=backbone)
        means = [_over_draws(_with(), study, protocol) for protocol in PROTOCOLS[:2]]
        return [f"{event}, {backbone}", *(mean[key] for mean in means for key in ("ap", "f1"))]

    cases = itertools.product(("michael", "matthew"), ("resnet18", "resnet50"))
    print_table(["", "random-20: AP", "F1", "random-100: AP", "F1"], itertools.starmap(row, cases))
