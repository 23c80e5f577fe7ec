"""A labelled event with its features cached, so that trying a learner takes seconds."""

import math
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from scipy.cluster.vq import kmeans2

from benchmarks.command import WORK
from damagemap import Inputs, Reading, Settings
from damagemap.commands.evaluate import average_precision, decision_scores
from damagemap.core.fingerprints import fingerprint
from damagemap.core.parameters import DEFAULT_PARAMETERS
from damagemap.core.progress import Progress, silent
from damagemap.core.status import Grade, Status
from damagemap.inputs.event import Event, open_event
from damagemap.inputs.labels import Evidence, Labels, label_buildings, resolve
from damagemap.inputs.marks import Mark, read_marks
from damagemap.inputs.vectors.layers import read_layer
from damagemap.learning.blocks.cache import BlockCache
from damagemap.learning.encoders.pretrained import load_pretrained
from damagemap.learning.features.extraction import Extractor, extract_features
from damagemap.learning.features.store import FeatureStore
from damagemap.learning.learners.interface import Head, Learner, Samples
from damagemap.learning.training.fitting import Fit, fit_model, make_learner
from damagemap.learning.training.supervision import FEWEST_MARKS, Supervision, visible_damage
from damagemap.results.damage_map import DamageMap
from damagemap.results.published_map import PublishedMap, as_published
from damagemap.results.store.state import RunState
from damagemap.run.pipeline.encoding import Encoded
from damagemap.run.pipeline.findings import build_assessment
from damagemap.run.pipeline.fitting import Fitted
from damagemap.run.pipeline.job import Job
from damagemap.run.pipeline.new_run import start_run
from tiles.grid import Array
from tiles.masks import Quality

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


class RememberedNcPU:
    """The default learner, trained once for each set of samples."""

    prior_: float | None = None
    heads: ClassVar[dict[str, Head]] = {}

    def fit(self, samples: Samples, progress: Progress) -> Head:
        key = fingerprint(*vars(samples).values())
        if key not in self.heads:
            self.heads[key] = make_learner(Settings(), DEFAULT_PARAMETERS).fit(samples, progress)
        return self.heads[key]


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
    def blank(self) -> RunState:
        state = RunState(WORK)
        start_run(state, Job(self.event, Settings()))
        state.set_facts("placing", {"numbering": "study"})
        return state

    @cached_property
    def districts(self) -> Array:
        """Each building's district: by k-means, one for each 200 buildings, and at least four."""
        count = max(4, len(self.grades) // 200)
        return np.asarray(kmeans2(self.store.xy_m, count, minit="++", seed=0)[1])

    def thinned(self, share: float, rng: np.random.Generator) -> "Study":
        """Hide buildings of one class, until this share of the rest is damaged."""
        damaged = rng.permutation(np.flatnonzero(self.graded & self.damaged))
        intact = rng.permutation(np.flatnonzero(self.graded & ~self.damaged))
        count = min(len(damaged), round(len(intact) * share / (1 - share)))
        kept = np.zeros(len(self.grades), bool)
        kept[np.r_[damaged[:count], intact[: round(count * (1 - share) / share)]]] = True
        return self.keeping(kept)

    def keeping(self, kept: Array) -> "Study":
        """Hide all other buildings."""
        store = replace(self.store, quality=np.where(kept, self.store.quality, Quality.NO_IMAGERY))
        return replace(self, store=store, grades=np.where(kept, self.grades, Grade.UNKNOWN))

    def draws(self, protocol: str) -> list[Labels]:
        """An event with few damaged buildings has its own number of marks, or none."""
        kind = protocol.partition("-")[0]
        files = (
            sorted(self.folder.glob(f"marks/{protocol}-*"))
            or sorted(self.folder.glob(f"marks/{kind}-*"))[:3]
        )
        return [self.marks(file.stem) for file in files]

    def fitted(self, labels: Labels, learner: Learner | None = None, **settings: Any) -> Fit:
        learner = learner or (None if settings else RememberedNcPU())
        return fit_model(self.store, Supervision(labels), Settings(**settings), silent, learner)

    def mapped(
        self, labels: Labels, learner: Learner | None = None, **settings: Any
    ) -> PublishedMap:
        """Return the map from these labels. With too few damage marks, it is ranked by change."""
        fit = None
        if visible_damage(self.store, labels) >= FEWEST_MARKS:
            fit = self.fitted(labels, learner, **settings)
        assessment = build_assessment(
            self.blank, Fitted(Encoded(self.store, None, None), labels, [], fit)
        )
        return as_published(DamageMap(assessment, labels), self.blank)

    def scored(self, shown: PublishedMap) -> dict[str, float]:
        estimate = shown.figures.estimate
        truth = int((self.damaged & (shown.verdicts != Status.NOT_ASSESSED)).sum())
        counted = self.graded & ~shown.labels.known
        errors = shown.is_flagged.astype(int) - self.damaged
        excess = np.bincount(self.districts[counted], errors[counted])
        called = counted & (shown.verdicts == Status.DAMAGED)
        missed = counted & (shown.verdicts == Status.NOT_DAMAGED) & self.damaged
        return self.score(shown.probability, shown.threshold, shown.labels.known) | {
            "covered": estimate.low <= truth <= (estimate.high or math.inf),
            "log_off": abs(math.log(max(estimate.count, 1) / truth)),
            "log_width": math.log((estimate.high or math.inf) / max(estimate.low, 1)),
            "damage_shown": (called & self.damaged).sum() / self.damaged[counted].sum(),
            "shown": shown.figures.counts["damaged"],
            "uncertain": shown.figures.counts["uncertain"] / len(shown),
            "not_assessed": shown.figures.counts["not_assessed"] / len(shown),
            "false_over_bound": (called & ~self.damaged).sum() / (10 + 0.25 * called.sum()),
            "missed_over_bound": missed.sum() / (10 + 0.2 * self.damaged[counted].sum()),
            "misplaced": np.abs(excess).sum() / self.damaged[counted].sum(),
        }

    def marks(self, name: str) -> Labels:
        layer = read_layer(self.folder / "marks" / f"{name}.geojson", self.event.place)
        marks = read_marks(layer, Reading())
        return label_buildings(marks, self.store.buildings, self.store.footprint_shifts)

    def marking(self, rows: Array) -> Labels:
        return resolve(
            [Evidence(int(row), Mark(0, 0, "damaged")) for row in rows], len(self.grades)
        )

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
        return self.scored(self.mapped(labels, learner, **settings))


@cache
def open_study(data: Path, name: str, *, pre: bool = True, precision: str = "auto") -> Study:
    inputs = event_inputs(data, name) if pre else event_inputs(data, name, pre=None)
    return study_of(inputs, precision)


def study_of(inputs: Inputs, precision: str = "auto", backbone: str = "resnet18") -> Study:
    """Encode an event. Its truth and its marks lie beside its footprints."""
    settings = Settings.model_validate({"precision": precision, "backbone": backbone})
    event = open_event(inputs, settings.resolution_m)
    assert event.footprints is not None
    weights = load_pretrained(settings.backbone, None)
    cache = BlockCache(WORK / "features")
    extractor = Extractor(event.pair, settings, DEFAULT_PARAMETERS, weights, cache)
    store = extract_features(extractor, event.footprints)
    truth = read_layer(Path(str(inputs.footprints)).with_name("truth.gpkg"))
    by_uid = truth.frame.set_index("uid").loc[event.footprints.frame["uid"]]
    grades = by_uid["subtype"].map(SUBTYPES).fillna(Grade.UNKNOWN).to_numpy(int)
    return Study(truth.path.parent, event, store, grades)


def mean_of(scores: list[dict[str, float]]) -> dict[str, float]:
    return {key: float(np.mean([each[key] for each in scores])) for key in scores[0]}
