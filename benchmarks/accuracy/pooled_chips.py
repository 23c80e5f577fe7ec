"""The NcPU paper's experiment: the events' chips from after are pooled, and all layers are trained.

The paper trains for 1,300 epochs from scratch. Here the pretrained backbone gets STEPS batches of
32, after its classifier has had the usual steps on frozen features. The last step is the result.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely

from benchmarks.accuracy.learners import AS_INTACT
from benchmarks.command import WORK, print_table
from benchmarks.study import EVENTS, open_study
from damagemap import Settings
from damagemap.commands.evaluate import average_precision, decision_scores
from damagemap.core.fingerprints import fingerprint
from damagemap.core.parameters import EmbeddingParameters, NcPUParameters
from damagemap.core.progress import silent
from damagemap.learning.encoders.devices import present_device
from damagemap.learning.encoders.pretrained import load_pretrained
from damagemap.learning.features.chips import stack_chips
from damagemap.learning.features.embedding import fit_embedding
from damagemap.learning.features.pooling import Chips, FeatureLayout
from damagemap.learning.learners.interface import Samples
from damagemap.learning.learners.ncpu import NcPU
from damagemap.learning.model.model import Scorer
from damagemap.learning.training.fine_tuning import FineTuning, Network
from tiles.grid import Array

POSITIVES, UNLABELLED, POSITIVE_SHARE, TESTED, STEPS = 500, 5000, 0.4, 2000, 100
METHODS = {
    "supervised": AS_INTACT,
    "NcPU": NcPUParameters(),
    "no gate": NcPUParameters(gate=False),
    "plain SNCL": NcPUParameters(robust_alignment=False),
    "nnPU": replace(AS_INTACT, nnpu_prior=POSITIVE_SHARE),
    "unlabelled as intact": AS_INTACT,
}


def _pooled(data: Path, layout: FeatureLayout) -> list[Array]:
    """Return all graded buildings' chips, roofs, features and truth; and which are held out."""
    parts = []
    for study in (open_study(data, event) for event in EVENTS):
        store, rows = study.store, np.flatnonzero(study.store.assessed & study.graded)
        chips, tiles = stack_chips(store.chips(rows)), shapely.get_parts(store.pair.region)
        tile = shapely.STRtree(tiles).nearest(shapely.points(store.buildings.anchors[rows]))
        features = store.features(rows)[:, : layout.size]
        parts.append((chips.post, chips.roof, features, study.damaged[rows], tile % 4 == 0))
    return [np.concatenate(each) for each in zip(*parts, strict=True)]


def pooled_chips(data: Path) -> None:
    backbone, rng = load_pretrained("resnet18", None), np.random.default_rng(0)
    layout, device = FeatureLayout(backbone.spec.stage_widths, False), present_device("auto")
    post, roof, features, damaged, is_held = _pooled(data, layout)
    positives, negatives, tested = (
        rng.permutation(np.flatnonzero(kind))
        for kind in (damaged & ~is_held, ~damaged & ~is_held, is_held)
    )
    hidden = round(POSITIVE_SHARE * UNLABELLED)
    positives, negatives = positives[: POSITIVES + hidden], negatives[: UNLABELLED - hidden]
    rows, tested = np.r_[positives, negatives], tested[:TESTED]
    embedding = fit_embedding(features[rows], layout, EmbeddingParameters())
    x, truth = embedding(features[rows].astype(np.float32)), damaged[tested]

    def figures(scores: Array) -> list[float]:
        flagged = scores > 0
        f1 = decision_scores((flagged & truth).sum(), flagged.sum(), truth.sum())["f1"]
        return [
            np.mean(flagged == truth),
            f1,
            average_precision(scores, truth, ~truth, truth.sum()),
        ]

    def row(name: str) -> list[object]:
        count, parameters = len(positives) if name == "supervised" else POSITIVES, METHODS[name]
        samples = Samples(x[:count], np.full(count, -1), x[:0], np.empty(0, int), x[count:])
        head = NcPU(steps=Settings().steps, seed=0, parameters=parameters).fit(samples, silent)
        frozen = Network(backbone, Scorer(embedding, head))
        tuning = FineTuning(
            frozen, Chips(post[rows], None, roof[rows]), (count, 0), STEPS, parameters
        )
        tuned = tuning.run(device, WORK / f"pooled-{fingerprint(name, parameters, STEPS)}", silent)
        before = head.member_scores(embedding(features[tested].astype(np.float32))).mean(0)
        after = tuned.scores(Chips(post[tested], None, roof[tested]), 1, device)
        return [name, *figures(after), *figures(before)[1:]]

    print(f"{len(positives)} and {len(negatives)} to train on; {truth.mean():.0%} of the tested")
    print_table(["", "accuracy", "F1", "AP", "frozen: F1", "AP"], map(row, METHODS))
