"""NcPU from end to end: the backbone and its classifier train together, on augmented chips."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from damagemap.core.parameters import NcPUParameters
from damagemap.core.progress import Progress
from damagemap.learning.blocks.interface import is_whole
from damagemap.learning.encoders.devices import has_bfloat16, on_device
from damagemap.learning.encoders.spec import Backbone
from damagemap.learning.encoders.torch_encoder import ResNet
from damagemap.learning.features.embedding import DIMENSIONS, Embedding
from damagemap.learning.features.pooling import ChipBatch, Chips, pooled_features
from damagemap.learning.learners.interface import Samples
from damagemap.learning.learners.layers import Batches, seeded
from damagemap.learning.learners.ncpu import Training
from damagemap.learning.model.model import Scorer
from damagemap.learning.training.chip_views import ChipViews
from tiles.atomic import atomic_path
from tiles.grid import Array
from tiles.threads import usable_cores

MARKS_IN_BATCH, UNLABELLED_IN_BATCH = 8, 24
HEAD_LEARNING_RATE = 1e-3  # the classifier starts out trained
SAVED_EVERY, SCORED_AT_ONCE = 20, 64
STAGE = "Training the backbone"


class Trunk(nn.Module):
    """Chips to embedded features. Batch norm keeps its pretrained statistics: batches are small."""

    def __init__(self, backbone: Backbone, embedding: Embedding, device: str) -> None:
        super().__init__()
        self.resnet, self._device, self._is_half = ResNet(backbone), device, has_bfloat16(device)
        arrays = {name: torch.tensor(x, device=device) for name, x in embedding.arrays().items()}
        self.axes, self._embedding = nn.Parameter(arrays["axes"]), Embedding(**arrays)

    def forward(self, batch: ChipBatch) -> Tensor:
        features = torch.cat(pooled_features(self._maps, batch), dim=1)
        embedded: Tensor = replace(self._embedding, axes=self.axes)(features)
        return embedded[None]

    def _maps(self, images: Tensor) -> list[Tensor]:
        if not self._is_half:
            return self.resnet.forward(images)
        with torch.autocast(self._device, torch.bfloat16):
            return self.resnet.forward(images)


@dataclass(frozen=True)
class Network:
    """A backbone, and the classifier on top of it."""

    backbone: Backbone
    scorer: Scorer

    def scores(self, chips: Chips, zoom: float, device: str) -> Array:
        """Return each chip's log-odds of damage."""

        def embedded() -> Array:
            trunk = Trunk(self.backbone, self.scorer.embedding, device).to(device)
            views, rows = ChipViews(chips, zoom, device), torch.arange(len(chips.post))
            with torch.no_grad():
                parts = [trunk(views.plain(part))[0] for part in torch.split(rows, SCORED_AT_ONCE)]
            return torch.cat(parts).numpy(force=True)

        return np.asarray(self.scorer.head.member_scores(on_device(device, embedded)).mean(0))


@dataclass(frozen=True)
class FineTuning:
    """One training. Its batches and views follow from the seed alone, whatever the device."""

    start: Network
    chips: Chips  # the damaged buildings, the intact ones, and then the unlabelled
    counts: tuple[int, int]  # of the first two
    steps: int
    parameters: NcPUParameters
    zoom: float = 1
    seed: int = 0

    def run(self, device: str, checkpoint: Path, progress: Progress) -> Network:
        """Train, and go on from the checkpoint of a training that was stopped."""
        with seeded(self.seed):
            trunk, training = on_device(device, partial(self._training, device))
        views = on_device(device, partial(ChipViews, self.chips, self.zoom, device))
        done = on_device(device, partial(_load, training, checkpoint))
        for step in range(done, self.steps):
            progress(STAGE, step, self.steps)
            with seeded(self.seed + 1 + step, usable_cores()):
                on_device(device, partial(training.take_step, views, step))
            if (step + 1) % SAVED_EVERY == 0 or step + 1 == self.steps:
                on_device(device, partial(_save, training, step + 1, checkpoint))

        def trained() -> Network:
            embedding = replace(self.start.scorer.embedding, axes=trunk.axes.numpy(force=True))
            backbone = replace(self.start.backbone, weights=trunk.resnet.weights())
            return Network(backbone, Scorer(embedding, training.head))

        return on_device(device, trained)

    def _training(self, device: str) -> tuple[Trunk, Training]:
        damaged, intact, others = np.split(np.arange(len(self.chips.post)), np.cumsum(self.counts))
        rows = Samples(damaged, np.full(len(damaged), -1), intact, np.full(len(intact), -1), others)
        batches = Batches(rows, MARKS_IN_BATCH, UNLABELLED_IN_BATCH, members=1)
        trunk = Trunk(self.start.backbone, self.start.scorer.embedding, device)
        tuned = replace(self.parameters, learning_rate=HEAD_LEARNING_RATE)
        training = Training(trunk, DIMENSIONS, batches, self.steps, tuned, self.start.scorer.head)
        return trunk, training.to(device)


def _save(training: Training, done: int, path: Path) -> None:
    with atomic_path(path) as draft:
        torch.save((training.state_dict(), training.optimiser.state_dict(), done), draft)


def _load(training: Training, path: Path) -> int:
    """Take up a saved state, if there is one. Returns the steps that it has done."""
    if not is_whole(path):
        return 0
    of_networks, of_optimiser, done = torch.load(path, "cpu", weights_only=True)
    training.load_state_dict(of_networks)
    training.optimiser.load_state_dict(of_optimiser)
    return int(done)
