"""Would the defaults have been chosen without the event that they are scored on?"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.command import print_table
from benchmarks.study import EVENTS, PROTOCOLS, Study, open_study
from damagemap import Settings
from damagemap.core.parameters import (
    DEFAULT_PARAMETERS,
    CalibrationParameters,
    ContextParameters,
    Parameters,
)
from damagemap.core.progress import Progress
from damagemap.inputs.labels import Labels
from damagemap.learners.interface import Head, Samples
from damagemap.training.fitting import make_learner

CANDIDATES: dict[str, Parameters] = {
    f"exponent {exponent}, context {'on' if context else 'off'}": Parameters(
        calibration=CalibrationParameters(share_exponent=exponent),
        context=ContextParameters()
        if context
        else ContextParameters(weights=(0,), weight_prior=(1,)),
    )
    for exponent in (0.4, 0.8, 1.0)
    for context in (True, False)
}


class _TrainedOnce:
    """The candidates differ only in what follows the learner."""

    prior_: float | None = None
    _head: Head | None = None

    def fit(self, samples: Samples, progress: Progress) -> Head:
        self._head = self._head or make_learner(Settings(), DEFAULT_PARAMETERS).fit(
            samples, progress
        )
        return self._head


def _f1_by_candidate(study: Study, labels: Labels) -> list[float]:
    learner = _TrainedOnce()
    studies = (
        replace(study, store=replace(study.store, parameters=each)) for each in CANDIDATES.values()
    )
    return [each.learn_and_score(labels, learner)["f1"] for each in studies]


def choose_without_each_event(data: Path) -> None:
    studies = [open_study(data, event) for event in EVENTS]
    f1 = np.array(
        [
            [np.mean([_f1_by_candidate(s, labels) for labels in s.draws(p)], 0) for p in PROTOCOLS]
            for s in studies
        ]
    )
    chosen = [int(np.delete(f1, index, 0).mean((0, 1)).argmax()) for index in range(len(EVENTS))]
    left_out = f1[np.arange(len(EVENTS)), :, chosen]
    print_table(
        ["F1", *EVENTS, "mean"],
        (
            [p, *each.tolist(), float(each.mean())]
            for p, each in zip(PROTOCOLS, left_out.T, strict=True)
        ),
    )
    print("Chosen:", "; ".join(list(CANDIDATES)[index] for index in chosen))
