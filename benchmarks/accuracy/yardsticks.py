"""What the learners are measured against."""

import numpy as np
import torch
from scipy.spatial import KDTree
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_recall_curve
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.preprocessing import scale

from benchmarks.command import WORK
from benchmarks.study import Study
from damagemap.core.status import Status
from damagemap.encoders.spec import PIXEL_MEAN, PIXEL_STD
from damagemap.inputs.labels import Labels
from tiles.grid import Array

DINO_PATCHES = 8  # along a chip's side, of 14 pixels each
TILE_PX = 1024


def dino_features(study: Study) -> Array:
    """DINOv2-small's class token on the post chip, and its patch tokens pooled over the roof."""
    path = WORK / f"dino-{study.folder.name}.npy"
    if not path.exists():
        from transformers import AutoModel

        network = AutoModel.from_pretrained("facebook/dinov2-small").eval()
        buildings = study.store.buildings
        features = np.zeros((len(buildings), 2 * network.config.hidden_size), np.float32)
        rows = np.flatnonzero(study.store.assessed)
        all_looks = study.store.chips(rows)
        with torch.inference_mode():
            for batch in np.array_split(np.arange(len(rows)), len(rows) // 32):
                looks = [all_looks[place] for place in batch]
                chips = (np.array([look.post for look in looks]) / 255 - PIXEL_MEAN) / PIXEL_STD
                images = torch.nn.functional.interpolate(
                    torch.tensor(chips).float().permute(0, 3, 1, 2),
                    14 * DINO_PATCHES,
                    mode="bicubic",
                )
                summary, tokens = network(images).last_hidden_state.tensor_split([1], dim=1)
                roofs = torch.tensor(np.array([look.roof for look in looks])).float()
                share = (
                    torch.nn.functional.adaptive_avg_pool2d(roofs, DINO_PATCHES).flatten(1) + 0.01
                )
                on_roof = (share[..., None] * tokens).sum(1) / share.sum(1, keepdim=True)
                features[rows[batch]] = torch.cat([on_roof, summary[:, 0]], 1).numpy()
        np.save(path, scale(features.astype(float)))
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
    left_out = labels.known
    left_out[clicked] = True
    return study.score(classifier.predict_proba(features)[:, 1], 0.5, left_out)


def _distance_to(study: Study, rows: Array) -> Array:
    anchors = study.store.buildings.anchors
    return np.asarray(KDTree(anchors[rows]).query(anchors)[0])


def nearest_mark(study: Study, labels: Labels) -> dict[str, float]:
    marked = labels.values == Status.DAMAGED
    return {"ap": study.score(-_distance_to(study, np.flatnonzero(marked)), 0, marked)["ap"]}


def ceiling(study: Study) -> dict[str, float]:
    """Every label, five folds by tile, and the best threshold, on the product's own features."""
    rows = np.flatnonzero(study.graded & study.store.assessed)
    tiles = np.unique(study.store.buildings.anchors[rows] // TILE_PX, axis=0, return_inverse=True)[
        1
    ]
    scores = np.full(len(study.damaged), np.nan)
    scores[rows] = cross_val_predict(
        LogisticRegression(C=0.003, max_iter=2000),
        scale(study.store.features(rows).astype(float)),
        study.damaged[rows],
        groups=tiles.ravel(),
        cv=GroupKFold(5),
        method="decision_function",
    )
    precision, recall, cuts = precision_recall_curve(study.damaged[rows], scores[rows])
    best = (precision * recall / (precision + recall + 1e-9)).argmax()
    return study.score(scores, cuts[best], np.zeros(len(scores), bool))
