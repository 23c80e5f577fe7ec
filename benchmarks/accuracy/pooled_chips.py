"""The NcPU paper's experiment: the events' chips from after are pooled, and all layers are trained.

A quarter of the tiles is the test. The schedule is chosen on another quarter.

The paper trains for 1,300 epochs from scratch. Here the pretrained backbone gets STEPS batches of
32, after its classifier has been trained on frozen features. The last step is the result.
"""

import itertools
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import shapely

from benchmarks.accuracy.learners import AS_INTACT
from benchmarks.command import WORK, print_table
from benchmarks.study import EVENTS, open_study
from damagemap.commands.evaluate import average_precision
from damagemap.core.fingerprints import fingerprint
from damagemap.core.parameters import EmbeddingParameters, NcPUParameters
from damagemap.core.progress import silent
from damagemap.learning.encoders.devices import present_device
from damagemap.learning.encoders.pretrained import load_pretrained
from damagemap.learning.encoders.spec import ENCODERS
from damagemap.learning.features.chips import stack_chips
from damagemap.learning.features.embedding import Embedding, fit_embedding
from damagemap.learning.features.pooling import Chips, FeatureLayout
from damagemap.learning.learners.interface import Samples
from damagemap.learning.learners.ncpu import NcPU
from damagemap.learning.model.model import Scorer
from damagemap.learning.training.fine_tuning import FineTuning, Network
from tiles.grid import Array

POSITIVES, UNLABELLED, POSITIVE_SHARE, TESTED, STEPS = 500, 5000, 0.4, 2000, 100
SEEDS = (0, 1, 2)
# Each method with the schedule and the classifier's steps that `choose_schedule` finds best for it.
METHODS = {
    "supervised": (AS_INTACT, 100),
    "NcPU": (NcPUParameters(entropy_weight=2, target_left_at_end=0.6), 1000),
    "nnPU": (replace(AS_INTACT, nnpu_prior=POSITIVE_SHARE), 1000),
    "unlabelled as intact": (AS_INTACT, 100),
}


@cache
def _pooled(data: Path, layout: FeatureLayout) -> list[Array]:
    """Return all graded buildings' chips, roofs, features and truth; and their tiles' parts."""
    parts = []
    for study in (open_study(data, event) for event in EVENTS):
        store, rows = study.store, np.flatnonzero(study.store.assessed & study.graded)
        chips, tiles = stack_chips(store.chips(rows)), shapely.get_parts(store.pair.region)
        tile = shapely.STRtree(tiles).nearest(shapely.points(store.buildings.anchors[rows]))
        features = store.features(rows)[:, : layout.size]
        parts.append((chips.post, chips.roof, features, study.damaged[rows], tile % 4))
    return [np.concatenate(each) for each in zip(*parts, strict=True)]


@dataclass(frozen=True)
class Split:
    """One seed's chips to train on, from the positives; and those to judge by."""

    chips: Chips
    x: Array
    damaged: int  # how many of the first rows are
    embedding: Embedding
    judged_chips: Chips
    judged_x: Array
    truth: Array

    def samples(self, positives: int) -> Samples:
        x = self.x
        return Samples(
            x[:positives], np.full(positives, -1), x[:0], np.empty(0, int), x[positives:]
        )

    def f1(self, scores: Array) -> float:
        flagged = scores > 0
        return float(2 * (flagged & self.truth).sum() / (flagged.sum() + self.truth.sum()))


def split_of(data: Path, seed: int, *, to_choose: bool) -> Split:
    layout = FeatureLayout(ENCODERS["resnet18"].stage_widths, False)
    post, roof, features, damaged, part = _pooled(data, layout)
    is_trained, rng = part > to_choose, np.random.default_rng(seed)
    kinds = damaged & is_trained, ~damaged & is_trained, part == to_choose
    positives, negatives, judged = (rng.permutation(np.flatnonzero(kind)) for kind in kinds)
    if to_choose:  # that quarter has little damage, so it is thinned to the share of the training
        is_hit = damaged[judged]
        judged = judged[is_hit | ((~is_hit).cumsum() <= is_hit.sum() * (1 / POSITIVE_SHARE - 1))]
    hidden = min(round(POSITIVE_SHARE * UNLABELLED), len(positives) - POSITIVES)
    rows = np.r_[
        positives[: POSITIVES + hidden], negatives[: round(hidden / POSITIVE_SHARE) - hidden]
    ]
    judged, embedding = (
        judged[:TESTED],
        fit_embedding(features[rows], layout, EmbeddingParameters()),
    )
    chips, judged_chips = (Chips(post[each], None, roof[each]) for each in (rows, judged))
    x, judged_x = (embedding(features[each].astype(np.float32)) for each in (rows, judged))
    return Split(chips, x, POSITIVES + hidden, embedding, judged_chips, judged_x, damaged[judged])


def choose_schedule(data: Path) -> None:
    """Print F1 on frozen features, on the quarter that is not the test."""
    splits = [split_of(data, seed, to_choose=True) for seed in SEEDS]

    def f1(parameters: NcPUParameters, steps: int) -> float:
        learners = (NcPU(steps=steps, seed=seed, parameters=parameters) for seed in SEEDS)
        heads = (
            each.fit(s.samples(POSITIVES), silent) for each, s in zip(learners, splits, strict=True)
        )
        scores = (
            s.f1(h.member_scores(s.judged_x).mean(0)) for h, s in zip(heads, splits, strict=True)
        )
        return float(np.mean(list(scores)))

    tried = {name: METHODS[name][0] for name in ("nnPU", "unlabelled as intact")}
    for weight, left in itertools.product((0.5, 2, 5), (0.2, 0.6, 0.8)):
        tried[f"entropy {weight}, {left} left"] = NcPUParameters(
            entropy_weight=weight, target_left_at_end=left
        )
    rows = ([name, *(f1(each, steps) for steps in (100, 1000))] for name, each in tried.items())
    print_table(["", "100 steps", "1,000 steps"], rows)


def pooled_chips(data: Path) -> None:
    backbone, device = load_pretrained("resnet18", None), present_device("auto")

    def figures(name: str, seed: int) -> list[float]:
        split, (parameters, steps) = split_of(data, seed, to_choose=False), METHODS[name]
        count, truth = split.damaged if name == "supervised" else POSITIVES, split.truth
        head = NcPU(steps=steps, seed=seed, parameters=parameters).fit(split.samples(count), silent)
        frozen = Network(backbone, Scorer(split.embedding, head))
        tuning = FineTuning(frozen, split.chips, (count, 0), STEPS, parameters, seed=seed)
        checkpoint = WORK / f"pooled-{fingerprint(name, parameters, steps, STEPS, seed)}"
        scores = tuning.run(device, checkpoint, silent).scores(split.judged_chips, 1, device)
        ap = average_precision(scores, truth, ~truth, truth.sum())
        return [
            split.f1(scores),
            ap,
            (scores > 0).mean(),
            split.f1(head.member_scores(split.judged_x).mean(0)),
        ]

    rows = ([name, *np.mean([figures(name, seed) for seed in SEEDS], 0)] for name in METHODS)
    print_table(["", "F1", "AP", "flagged", "frozen: F1"], rows)
