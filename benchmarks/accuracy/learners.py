"""The tables of learners, ablations and warnings, on cached features."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.accuracy.yardsticks import ceiling, nearest_mark, two_class
from benchmarks.command import print_table
from benchmarks.study import DRAWS, EVENTS, PROTOCOLS, Study, mean_of, open_study
from damagemap import Settings
from damagemap.core.parameters import DEFAULT_PARAMETERS, NcPUParameters
from damagemap.learners.ncpu import NcPU
from damagemap.learners.nnpu import NnPU
from damagemap.training.fitting import make_learner
from damagemap.training.mark_checks import NO_DIFFERENT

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


def _own_cut(parameters: NcPUParameters) -> Method:
    """The network's own verdict, at a probability of one half."""

    def method(study: Study, marks: str) -> dict[str, float]:
        labels = study.marks(marks)
        fit, probability = study.fit(labels, NcPU(steps=STEPS, seed=0, parameters=parameters))
        cut = float(fit.model.calibration.probability(np.zeros(1))[0])
        return study.score(probability, cut, labels.known)

    return method


def _two_class(study: Study, marks: str) -> dict[str, float]:
    nearby = marks.startswith("clustered")
    return two_class(study, study.marks(marks), DRAWS.index(marks[-1]), nearby=nearby)


def _over_draws(method: Method, study: Study, protocol: str) -> dict[str, float]:
    return mean_of([method(study, f"{protocol}-{draw}") for draw in DRAWS])


def _over_protocols(method: Method, study: Study) -> dict[str, float]:
    return mean_of([_over_draws(method, study, protocol) for protocol in PROTOCOLS])


def _cell(scores: dict[str, float]) -> str:
    return " / ".join(f"{scores[key]:.3f}".lstrip("0") for key in ("ap", "f1") if key in scores)


def compare_learners(data: Path) -> None:
    methods: dict[str, Method] = {
        "NcPU": _with(),
        "nSU linear": _named("nsu"),
        "nSU deep": _named("nsu", nsu_head="deep"),
        "nnPU": _named("nnpu"),
        "two-class": _two_class,
        "nearest mark": lambda study, marks: nearest_mark(study, study.marks(marks)),
    }
    for event, protocols in (*((e, PROTOCOLS) for e in EVENTS), ("midwest-flood", ("random-8",))):
        study = open_study(data, event)
        table = {p: [_over_draws(m, study, p) for m in methods.values()] for p in protocols}
        table["mean"] = [mean_of(list(column)) for column in zip(*table.values(), strict=True)]
        print_table(
            [event, *methods, "NcPU's count / true count"],
            ([name, *map(_cell, row), f"{row[0]['count']:.2f}"] for name, row in table.items()),
        )
        if event in EVENTS:
            print(f"\nCeiling with every label: {_cell(ceiling(study))}")


def ablate(data: Path) -> None:
    methods: dict[str, Method] = {
        "NcPU": _with(),
        "SNCL for NoiSNCL": _variant(NcPUParameters(robust_alignment=False)),
        "no alignment": _variant(NcPUParameters(alignment_weight=0)),
        "no gate": _variant(NcPUParameters(gate=False)),
        "no pre image": lambda s, marks: _with()(open_study(data, s.folder.name, pre=False), marks),
        "nnPU with NoiSNCL": _with(
            learner=NnPU(prior=None, steps=STEPS, seed=0, alignment_weight=50)
        ),
        "NcPU, cut at its own 0.5": _own_cut(NcPUParameters()),
        "unlabelled as intact, cut at its own 0.5": _own_cut(AS_INTACT),
        "unlabelled as intact, with our calibration": _variant(AS_INTACT),
    }

    def row(name: str, method: Method) -> list[object]:
        scores = [_over_protocols(method, open_study(data, event)) for event in EVENTS]
        return [name, *map(_cell, scores), mean_of(scores)["f1"]]

    print_table(["", *EVENTS, "mean F1"], (row(*item) for item in methods.items()))


def check_warning(data: Path) -> None:
    def row(event: str) -> list[object]:
        study, rng = open_study(data, event), np.random.default_rng(0)
        blind = [
            study.marking(rng.choice(len(study.damaged), 50, replace=False)) for _ in range(20)
        ]
        real = [study.marks(f"random-{count}-{draw}") for count in (20, 100) for draw in DRAWS]
        warned = [
            [NO_DIFFERENT in study.fit(labels)[0].warnings for labels in group]
            for group in (blind, real)
        ]
        return [event, *(f"{sum(each)} of {len(each)}" for each in warned)]

    print_table(
        ["warned", "50 marks on any buildings", "random-20 and random-100"], map(row, EVENTS)
    )
