"""A labelled event with its features cached, so that trying a learner takes seconds."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.command import WORK
from damagemap import Inputs, Reading, Settings
from damagemap.blocks.cache import BlockCache
from damagemap.commands.evaluate import average_precision, decision_scores
from damagemap.core.parameters import DEFAULT_PARAMETERS
from damagemap.core.progress import silent
from damagemap.core.status import Status
from damagemap.encoders.pretrained import load_pretrained
from damagemap.features.extraction import Extractor, extract_features
from damagemap.features.store import FeatureStore
from damagemap.inputs.event import Event, open_event
from damagemap.inputs.labels import Labels, label_buildings
from damagemap.inputs.marks import read_marks
from damagemap.inputs.vectors.grades import grade_rows
from damagemap.inputs.vectors.layers import read_layer
from damagemap.inputs.vectors.schemes import Role
from damagemap.learners.interface import Learner
from damagemap.training.fitting import Fit, fit_model
from damagemap.training.scoring import score_buildings
from damagemap.training.supervision import Supervision
from tiles.grid import Array

EVENTS = ("santa-rosa", "michael")
PROTOCOLS = ("random-20", "random-100", "clustered-50", "destroyed-50", "noisy-100")
DRAWS = "abc"


def event_inputs(data: Path, event: str, marks: str | None = None, **changes: Any) -> Inputs:
    folder = data / "xbd" / event
    files = {
        "pre": folder / "pre",
        "post": folder / "post",
        "footprints": folder / "footprints.gpkg",
        "marks": marks and folder / "marks" / f"{marks}.geojson",
    }
    return Inputs.model_validate(files | changes)


def truth_file(data: Path, event: str) -> Path:
    return data / "xbd" / event / "truth.gpkg"


@dataclass(frozen=True)
class Study:
    folder: Path
    event: Event
    store: FeatureStore
    damaged: Array
    graded: Array

    def marks(self, name: str) -> Labels:
        layer = read_layer(self.folder / "marks" / f"{name}.geojson", self.event.place)
        marks = read_marks(layer, Reading())
        return label_buildings(marks, self.store.buildings, self.store.footprint_shifts)

    def marking(self, rows: Array) -> Labels:
        values = np.full(len(self.damaged), Status.NOT_ASSESSED)
        values[rows] = Status.DAMAGED
        return Labels(values, np.zeros(len(values), bool))

    def fit(
        self, labels: Labels, learner: Learner | None = None, **settings: Any
    ) -> tuple[Fit, Array]:
        fit = fit_model(self.store, Supervision(labels), Settings(**settings), silent, learner)
        return fit, score_buildings(self.store, fit.model)

    def score(self, scores: Array, threshold: float, left_out: Array) -> dict[str, float]:
        """As `damagemap evaluate` does: a building that was not assessed counts as not found."""
        counted = self.graded & ~left_out
        scores, damaged = scores[counted], self.damaged[counted]
        flagged = scores >= threshold
        ranked = np.nan_to_num(scores, nan=-1e30)
        return {
            "ap": average_precision(ranked, damaged, ~damaged, damaged.sum()),
            "count": flagged.sum() / damaged.sum(),
            **decision_scores((flagged & damaged).sum(), flagged.sum(), damaged.sum()),
        }

    def learn_and_score(
        self, labels: Labels, learner: Learner | None = None, **settings: Any
    ) -> dict[str, float]:
        fit, probability = self.fit(labels, learner, **settings)
        return self.score(probability, fit.model.calibration.threshold, labels.known)


@cache
def open_study(data: Path, name: str, *, pre: bool = True, precision: str = "auto") -> Study:
    settings = Settings.model_validate({"precision": precision})
    inputs = event_inputs(data, name) if pre else event_inputs(data, name, pre=None)
    event = open_event(inputs, settings.resolution_m)
    assert event.footprints is not None
    weights = load_pretrained(settings.backbone, None)
    cache = BlockCache(WORK / "features")
    extractor = Extractor(event.pair, settings, DEFAULT_PARAMETERS, weights, cache)
    store = extract_features(extractor, event.footprints)
    truth = read_layer(truth_file(data, name))
    by_uid = truth.frame.set_index("uid").loc[event.footprints.frame["uid"]]
    roles = grade_rows(truth.path, by_uid, Reading()).roles
    return Study(truth.path.parent, event, store, roles == Role.DAMAGED, roles != Role.UNKNOWN)


def mean_of(scores: list[dict[str, float]]) -> dict[str, float]:
    return {key: float(np.mean([each[key] for each in scores])) for key in scores[0]}
