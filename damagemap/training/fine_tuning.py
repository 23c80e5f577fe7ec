"""The `full` preset: NcPU through the whole backbone, on augmented chips."""

import itertools
from dataclasses import replace
from functools import partial
from typing import Any

import albumentations as A  # noqa: N812
import numpy as np
import torch
from torch import Tensor, nn

from damagemap.core.parameters import NcPUParameters
from damagemap.core.progress import Progress
from damagemap.core.settings import Settings
from damagemap.encoders.interface import map_arrays
from damagemap.encoders.spec import Backbone
from damagemap.encoders.torch_encoder import ResNet
from damagemap.features.embedding import DIMENSIONS, Embedding
from damagemap.features.pooling import ChipBatch, Chips, chip_batch, pooled_features
from damagemap.learners.interface import Samples
from damagemap.learners.layers import Batches, seeded
from damagemap.learners.ncpu import Training
from tiles.grid import Array
from tiles.threads import in_threads, usable_cores

VIEW_MAKERS = 8


class ViewMaker:
    """Augments chips. The dates and the roof mask share their geometry, but not their colour."""

    def __init__(self, chips: Chips, seed: int) -> None:
        self._chips = chips
        jitter = A.Affine(scale=(0.9, 1.15), translate_px=(-3, 3), rotate=(-20, 20), border_mode=2)
        shared = {"pre": "image"}
        self._geometry = {
            False: A.Compose([A.D4()], additional_targets=shared, seed=seed),
            True: A.Compose([A.D4(), jitter], additional_targets=shared, seed=seed + 1),
        }
        colour = [
            A.ColorJitter(0.2, 0.2, 0.2, 0.02, p=0.8),
            A.GaussianBlur(sigma_limit=(0.3, 0.8), p=0.2),
        ]
        self._colour = A.Compose(colour, seed=seed + 2)

    def view(self, row: int, strong: bool) -> tuple[Array, Array, Array]:
        post, pre, roof = self._chips
        moved = self._geometry[strong](
            image=post[row], pre=(post if pre is None else pre)[row], mask=roof[row]
        )
        dates = [
            self._colour(image=moved[k])["image"] if strong else moved[k] for k in ("image", "pre")
        ]
        return dates[0], dates[1], moved["mask"]


class ChipViews:
    """Makes the network's batches of augmented chips."""

    def __init__(self, chips: Chips, zoom: float, seed: int, device: str) -> None:
        self._chips, self._zoom, self._device = chips, zoom, device
        self._makers = [
            ViewMaker(chips, (seed + 3 * index) % 2**31) for index in range(VIEW_MAKERS)
        ]

    def __call__(self, rows: Tensor, strong: bool) -> Any:
        # Each maker has its own generators, and a fixed share of the rows: the seed decides all.
        shares = zip(self._makers, np.array_split(rows[0].numpy(), VIEW_MAKERS), strict=True)
        views = in_threads(
            lambda share: [share[0].view(int(row), strong) for row in share[1]], shares
        )
        post, pre, roof = zip(*itertools.chain(*views), strict=True)
        stacked_pre = None if self._chips.pre is None else np.stack(pre)
        chips = Chips(np.stack(post), stacked_pre, np.stack(roof))
        return map_arrays(partial(torch.tensor, device=self._device), chip_batch(chips, self._zoom))


class Trunk(nn.Module):
    """Chips to embedded features. Batch norm keeps its pretrained statistics: batches are small."""

    def __init__(self, backbone: Backbone, embedding: Embedding, device: str) -> None:
        super().__init__()
        self.backbone = ResNet(backbone)
        self.embedding = Embedding(
            **{k: torch.tensor(v, device=device) for k, v in embedding.arrays().items()}
        )

    def forward(self, batch: ChipBatch) -> Tensor:
        embedded: Tensor = self.embedding(torch.cat(pooled_features(self.backbone, batch), dim=1))
        return embedded[None]


def fine_tune(
    backbone: Backbone,
    embedding: Embedding,
    chips: Chips,
    counts: tuple[int, int],
    settings: Settings,
    parameters: NcPUParameters,
    device: str,
    progress: Progress,
) -> Backbone:
    """Train the backbone with NcPU.

    `chips` holds the damage marks, the intact marks, then unlabelled buildings, by `counts`.
    """
    damaged, intact, unlabelled = np.split(np.arange(len(chips.post)), np.cumsum(counts))
    rows = Samples(damaged, np.full(len(damaged), -1), intact, np.full(len(intact), -1), unlabelled)
    with seeded(settings.seed, usable_cores()):
        scale = 1 if device == "cpu" else 4
        batches = Batches(rows, marks=6 * scale, unlabelled=26 * scale, members=1)
        trunk = Trunk(backbone, embedding, device)
        training = Training(
            trunk, DIMENSIONS, batches, settings.fine_tune_steps, parameters, device
        )
        views = ChipViews(chips, settings.chip_zoom, settings.seed, device)
        training.run(views, progress, "Tuning the backbone")
    return replace(backbone, weights=trunk.backbone.weights())
