"""One building's features: each stage of the backbone, pooled over its roof and over its chip."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np

from damagemap.learning.encoders.spec import Encoder, Maps
from tiles.grid import Array

CHIP_PX = 64
COMPARED_PX = 48  # the middle of the chip, where the dates are compared
STRIDES = (4, 4, 8, 16)


class Chips(NamedTuple):
    """The small images of several buildings."""

    post: Array  # (n, CHIP_PX, CHIP_PX, 3)
    pre: Array | None
    roof: Array  # (n, CHIP_PX, CHIP_PX): 255 on the building


class ChipBatch(NamedTuple):
    """Chips as the backbone takes them. Each list has one array for each stage."""

    post: Any  # enlarged
    post_pooling: list[Any]  # (n, 2, cells): the weights of the mean over the roof and the chip
    pre: Any = None
    pre_pooling: Any = None
    resamplings: Any = None  # (n, pre cells, post cells) along a side


@dataclass(frozen=True)
class FeatureLayout:
    """A feature vector is the post groups, then the change values, then the pre groups."""

    stage_widths: tuple[int, ...]
    has_pre: bool

    @property
    def post_groups(self) -> list[int]:
        return [width for width in self.stage_widths for _ in ("roof", "chip")]

    @property
    def change_size(self) -> int:
        return 2 * len(STRIDES) * self.has_pre

    @property
    def likeness(self) -> slice:
        """The cosines between the dates."""
        return slice(sum(self.post_groups), sum(self.post_groups) + self.change_size)

    @property
    def needing_pre(self) -> slice:
        """The features that are NaN for a building that only the post scene shows."""
        return slice(sum(self.post_groups), self.size)

    @property
    def pre_groups(self) -> list[int]:
        return self.post_groups[2:] if self.has_pre else []

    @property
    def size(self) -> int:
        return sum(self.post_groups) + self.change_size + sum(self.pre_groups)


def _pooling_weights(roofs: Array, size_px: int) -> list[Array]:
    """Return (n, 2, cells) for each stage: the weights of the mean over the roof and the chip."""
    by_stride, pixels = {}, roofs.astype(np.float32)
    for stride in set(STRIDES):
        shares = _overlaps(np.linspace(0, roofs.shape[1], size_px // stride + 1), roofs.shape[1])
        roof = (shares @ pixels @ shares.T).round().reshape(len(roofs), -1)
        both = np.stack([roof + np.float32(0.01), np.ones_like(roof)], axis=1)
        by_stride[stride] = both / both.sum(-1, keepdims=True)
    return [by_stride[stride] for stride in STRIDES]


def resampling(size_px: int, stride: int) -> Array:
    """Return (pre cells, post cells) along a side: each post cell's share in each pre cell."""
    cells, margin = size_px // stride, (1 - COMPARED_PX / CHIP_PX) / 2
    return _overlaps(cells * np.linspace(margin, 1 - margin, COMPARED_PX // stride + 1), cells)


def _overlaps(edges: Array, count: int) -> Array:
    """Return (spans, count): the share that each unit cell takes of each span between the edges."""
    cells, edges = np.arange(count), edges[:, None]
    overlap = np.clip(np.minimum(edges[1:], cells + 1) - np.maximum(edges[:-1], cells), 0, None)
    return np.asarray(overlap / overlap.sum(1, keepdims=True), np.float32)


def chip_batch(chips: Chips, zoom: float) -> ChipBatch:
    """Prepare chips for the backbone. The post chip is enlarged by `zoom`."""
    size = round(CHIP_PX * zoom)
    zoomed = chips.post
    if size != CHIP_PX:
        zoomed = np.stack(
            [cv2.resize(c, (size, size), interpolation=cv2.INTER_CUBIC) for c in zoomed]
        )
    batch = ChipBatch(zoomed, _pooling_weights(chips.roof, size))
    if chips.pre is None:
        return batch
    part = slice((CHIP_PX - COMPARED_PX) // 2, (CHIP_PX + COMPARED_PX) // 2)
    pre = chips.pre[:, part, part].copy()
    roof = chips.roof[:, part, part].copy()
    return batch._replace(
        pre=pre,
        pre_pooling=_pooling_weights(roof, COMPARED_PX),
        resamplings=[np.tile(resampling(size, stride), (len(pre), 1, 1)) for stride in STRIDES],
    )


def pooled_features(maps: Maps, batch: ChipBatch) -> list[Any]:
    """Pool each stage, and compare the dates. The outputs, joined, follow FeatureLayout."""

    def pool(weights: Any, values: Any) -> Any:
        return (weights @ values.reshape(len(values), -1, values.shape[-1])).reshape(
            len(values), -1
        )

    after = maps(batch.post)
    # The root evens out the heavy tails of ReLU outputs.
    features = [(pool(w, m) + 1e-6) ** 0.5 for w, m in zip(batch.post_pooling, after, strict=True)]
    if batch.pre is None:
        return features
    before, weights = maps(batch.pre), batch.pre_pooling
    for w, shares, post, b in zip(weights, batch.resamplings, after, before, strict=True):
        rows = shares @ post.reshape(*post.shape[:2], -1)
        a = shares[:, None] @ rows.reshape(*b.shape[:2], *post.shape[2:])
        cosine = (a * b).sum(-1) / ((a * a).sum(-1) * (b * b).sum(-1) + 1e-6) ** 0.5
        features.append(pool(w, cosine[..., None]))
    return features + [
        (pool(w, m) + 1e-6) ** 0.5 for w, m in zip(weights[1:], before[1:], strict=True)
    ]


def encode_chips(encoder: Encoder, chips: Chips, zoom: float) -> Array:
    """Return (n, features) for the chips."""
    parts = encoder.run(pooled_features, chip_batch(chips, zoom))
    return np.concatenate(parts, axis=1).astype(np.float16)
