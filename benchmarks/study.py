"""A labelled event with its features cached, so that trying a learner takes seconds."""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.command import WORK
from damagemap import Inputs, Reading, Settings
from damagemap.blocks.cache import BlockCache
from damagemap.commands.evaluate import average_precision, decision_scores
from damagemap.core.parameters import DEFAULT_PARAMETERS
from damagemap.core.progress import silent
from damagemap.core.status import Grade
from damagemap.encoders.pretrained import load_pretrained
from damagemap.features.extraction import Extractor, extract_features
from damagemap.features.store import FeatureStore
from damagemap.inputs.event import Event, open_event
from damagemap.inputs.labels import Evidence, Labels, label_buildings, resolve
from damagemap.inputs.marks import Answer, Mark, Origin, read_marks
from damagemap.inputs.vectors.layers import read_layer
from damagemap.learners.interface import Learner
from damagemap.outputs.publish import as_published
from damagemap.run.damage_map import DamageMap
from damagemap.run.describe import assessed_map, input_fingerprints, unmapped_map
from damagemap.run.review import ROUND_SIZE, review_rows
from damagemap.training.fitting import Fit, fit_model
from damagemap.training.scoring import score_buildings
from damagemap.training.supervision import FEWEST_MARKS, Supervision, visible_damage
from tiles.grid import Array

EVENTS = ("santa-rosa", "michael", "harvey", "harvey-post", "palu", "matthew")
ALL_EVENTS = (*EVENTS, "mexico-1m")
PROTOCOLS = ("random-20", "random-100", "clustered-50")
SUBTYPES = {
    "destroyed": Grade.DESTROYED,
    "major-damage": Grade.DAMAGED,
    "minor-damage": Grade.POSSIBLY_DAMAGED,
    "no-damage": Grade.NO_VISIBLE_DAMAGE,
}
DRAWS = "abc"


def event_inputs(data: Path, event: str, marks: str | None = None, **changes: Any) -> Inputs:
    folder = data / "xbd" / event
    files = {
        "pre": folder / "pre" if (folder / "pre").exists() else None,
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
    grades: Array  # the truth

    @property
    def damaged(self) -> Array:
        return np.asarray(self.grades >= Grade.DAMAGED)

    @property
    def graded(self) -> Array:
        return np.asarray(self.grades != Grade.UNKNOWN)

    @cached_property
    def blank(self) -> DamageMap:
        return unmapped_map(
            WORK, self.event, Settings(), input_fingerprints(self.event, Settings(), None)
        )

    def draws(self, protocol: str) -> list[Labels]:
        """An event with few damaged buildings has its own number of marks, or none."""
        kind = protocol.partition("-")[0]
        files = (
            sorted(self.folder.glob(f"marks/{protocol}-*"))
            or sorted(self.folder.glob(f"marks/{kind}-*"))[:3]
        )
        return [self.marks(file.stem) for file in files]

    def answer(self, row: int, source: Origin) -> Mark:
        status: Answer = (
            "damaged" if self.damaged[row] else "intact" if self.graded[row] else "unsure"
        )
        return Mark(0, 0, status, source)

    def mapped(self, labels: Labels, learner: Learner | None = None, **settings: Any) -> DamageMap:
        """As it would be published. With too few damage marks, it is only ranked by change."""
        can_learn = visible_damage(self.store, labels) >= FEWEST_MARKS
        fit = (
            fit_model(self.store, Supervision(labels), Settings(**settings), silent, learner)
            if can_learn
            else None
        )
        return as_published(
            WORK, assessed_map(self.blank, WORK, self.event, self.store, None, labels, fit)
        )

    def reviewed(self, shown: DamageMap, rounds: int = 3) -> DamageMap:
        for _ in range(rounds):
            answers = [
                Evidence(row, self.answer(row, "review"))
                for row in review_rows(shown, (), ROUND_SIZE)
            ]
            shown = self.mapped(shown.with_evidence(answers).labels)
        return shown

    def scored(self, shown: DamageMap) -> dict[str, float]:
        estimate = shown.record.stated_estimate
        truth = int(self.damaged.sum())
        return self.score(shown.probability, shown.threshold, shown.labels.known) | {
            "covered": estimate.low <= truth <= (estimate.high or math.inf),
            "log_off": abs(math.log(max(estimate.count, 1) / truth)),
            "log_width": math.log((estimate.high or math.inf) / max(estimate.low, 1)),
            "shown": shown.record.counts["damaged"],
        }

    def marks(self, name: str) -> Labels:
        layer = read_layer(self.folder / "marks" / f"{name}.geojson", self.event.place)
        marks = read_marks(layer, Reading())
        return label_buildings(marks, self.store.buildings, self.store.footprint_shifts)

    def marking(self, rows: Array) -> Labels:
        return resolve(
            [Evidence(int(row), Mark(0, 0, "damaged")) for row in rows], len(self.grades)
        )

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
    grades = by_uid["subtype"].map(SUBTYPES).fillna(Grade.UNKNOWN).to_numpy(int)
    return Study(truth.path.parent, event, store, grades)


def mean_of(scores: list[dict[str, float]]) -> dict[str, float]:
    return {key: float(np.mean([each[key] for each in scores])) for key in scores[0]}
