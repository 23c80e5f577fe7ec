"""What the learners are measured against."""

from functools import cache
from typing import Any

import numpy as np
import torch
from scipy.spatial import KDTree
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from benchmarks.command import WORK
from benchmarks.study import Study
from damagemap.core.status import Status
from damagemap.inputs.labels import Labels
from damagemap.learning.encoders.spec import PIXEL_MEAN, PIXEL_STD
from damagemap.learning.features.chips import stack_chips
from damagemap.learning.features.pooling import Chips
from tiles.grid import Array

DINO_PATCHES = 7  # along a chip's side, of 14 pixels each
DINO_LAYERS = (4, 8, 12)


@cache
def _dino() -> Any:
    from transformers import AutoModel

    return AutoModel.from_pretrained("facebook/dinov2-small").eval()


def _dino_batch(chips: Chips) -> Array:
    pixels = torch.tensor((chips.post / 255 - PIXEL_MEAN) / PIXEL_STD).float().permute(0, 3, 1, 2)
    images = torch.nn.functional.interpolate(pixels, 14 * DINO_PATCHES, mode="bicubic")
    roof = (
        torch.nn.functional.adaptive_avg_pool2d(
            torch.tensor(chips.roof).float(), DINO_PATCHES
        ).flatten(1)[..., None]
        + 0.01
    )
    with torch.inference_mode():
        output = _dino()(images, output_hidden_states=True)
    layers = [output.hidden_states[layer][:, 1:] for layer in DINO_LAYERS]
    pooled = [
        part for tokens in layers for part in ((roof * tokens).sum(1) / roof.sum(1), tokens.mean(1))
    ]
    return torch.cat([*pooled, output.last_hidden_state[:, 0]], 1).numpy()


def dino_features(study: Study) -> Array:
    """DINOv2-small on the post chip: layers pooled over roof and chip, and the class token."""
    path = WORK / f"dino-{study.folder.name}.npy"
    if not path.exists():
        rows = np.flatnonzero(study.store.assessed)
        chips = study.store.chips(rows)
        seen = np.concatenate(
            [
                _dino_batch(stack_chips(chips[start : start + 32]))
                for start in range(0, len(rows), 32)
            ]
        )
        features = np.zeros((len(study.grades), seen.shape[1]), np.float32)
        # Without the division, the regression is hardly regularised, and much weaker.
        features[rows] = scale(seen.astype(float)) / seen.shape[1] ** 0.5
        np.save(path, features)
    return np.asarray(np.load(path))


def two_class(study: Study, labels: Labels, seed: int, *, nearby: bool = False) -> dict[str, float]:
    """HASTE's method at equal clicks: half of the marks, and as many truly intact buildings."""
    rng = np.random.default_rng(seed)
    marked = np.flatnonzero(labels.values == Status.DAMAGED)
    positives = rng.permutation(marked)[: len(marked) // 2]
    intact = np.setdiff1d(np.flatnonzero(study.graded & ~study.damaged), marked)
    if nearby:
        intact = intact[np.argsort(_distance_to(study, marked)[intact])[: 2 * len(marked)]]
    clicked = np.r_[positives, rng.permutation(intact)[: len(positives)]]
    features = dino_features(study)
    classifier = LogisticRegression(C=10, max_iter=2000)
    classifier.fit(features[clicked], np.isin(clicked, positives))
    left_out = labels.known.copy()
    left_out[clicked] = True
    return study.score(
        np.where(study.store.assessed, classifier.predict_proba(features)[:, 1], np.nan),
        0.5,
        left_out,
    )


def _distance_to(study: Study, rows: Array) -> Array:
    anchors = study.store.buildings.anchors
    return np.asarray(KDTree(anchors[rows]).query(anchors)[0])
