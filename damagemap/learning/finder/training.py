"""The finder's small network, and its training on views where only some buildings are outlined."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.functional import softplus

from damagemap.core.progress import Progress
from damagemap.learning.encoders.devices import on_device
from damagemap.learning.finder.maps import DILATIONS, REDUCED
from damagemap.learning.finder.views import Target, Views
from damagemap.learning.learners.layers import cosine, seeded
from tiles.grid import Array

WIDTH = 32
DROPOUT = 0.3
STEPS_A_VIEW, MOST_STEPS = 0.4, 250
LEARNING_RATE, WARM_UP_SHARE, WEIGHT_DECAY = 8e-3, 0.15, 0.05
BATCH_OUTLINED, BATCH_ANYWHERE = 8, 6
NEGATIVE_WEIGHT, UNLABELLED_WEIGHT = 0.7, 5
LEAST_SPARED = 0.03
USUAL_SHARE, MOST_ODDS = 0.06, 2
STAGE = "Learning what buildings look like"


class FinderNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lateral = nn.ModuleList(nn.Conv2d(size, WIDTH, 1) for size in REDUCED)
        self.context = nn.ModuleList(
            nn.Conv2d(WIDTH, WIDTH, 3, padding=d, dilation=d) for d in DILATIONS
        )
        self.centre = nn.Conv2d(WIDTH, 1, 1)
        self.roof = nn.Conv2d(WIDTH, 1, 1)

    def forward(self, stages: list[Tensor]) -> Tensor:
        """Return (images, 2, rows, columns): the log-odds of a building's centre and of a roof."""
        *finer, x = (
            lateral(_dropped(stage) if self.training else stage)
            for lateral, stage in zip(self.lateral, stages, strict=True)
        )
        for stage in reversed(finer):
            x = stage + functional.interpolate(x, scale_factor=2, mode="bilinear")
        x = x.relu()
        roof = self.roof(x)  # from near context only, so that it follows the roof's shape
        for conv in self.context:
            x = x + conv(x).relu()
        return torch.cat([self.centre(x), roof], dim=1)


def _dropped(stage: Tensor) -> Tensor:
    """Drop channels. They are drawn on the CPU, so that one seed holds for every device."""
    kept = functional.dropout2d(torch.ones(*stage.shape[:2], 1, 1), DROPOUT)
    return stage * kept.to(stage.device)


def train_network(views: Views, device: str, seed: int, progress: Progress) -> dict[str, Array]:
    """Return the weights of a trained FinderNetwork."""
    rng = np.random.default_rng(seed)
    # About as much roof is taken to lack an outline as has one.
    spared = LEAST_SPARED + min(views.outlined_share, 0.4)
    steps = min(round(STEPS_A_VIEW * len(views.targets)), MOST_STEPS)

    def take_step(step: int) -> None:
        outlined = rng.integers(views.outlined, size=BATCH_OUTLINED)
        rows = np.r_[outlined, rng.integers(views.outlined, len(views.targets), BATCH_ANYWHERE)]
        stages = [torch.from_numpy(stage[rows]).to(device) for stage in views.stages]
        answers = network.forward([stage.permute(0, 3, 1, 2).float() for stage in stages])
        targets = torch.from_numpy(views.targets[rows]).to(device)
        warm_up = min(1, (step + 1) / steps / WARM_UP_SHARE)
        torch.autograd.backward(_loss(answers, targets, spared * warm_up))
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * warm_up * cosine(step / steps)
        optimiser.step()
        optimiser.zero_grad()

    with seeded(seed):
        network = FinderNetwork().to(memory_format=torch.channels_last)
        on_device(device, partial(network.to, device))
        optimiser = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
        for step in range(steps):  # one at a time, so that Ctrl-C is heard between them
            on_device(device, partial(take_step, step))
            progress(STAGE, step + 1, steps)
    on_device(device, network.cpu)
    weights = {name: x.contiguous().numpy() for name, x in network.state_dict().items()}
    # The loss weighs roofs and ground alike in every scene. Where more of the ground is roof, a
    # doubtful place is likelier to be one. Centres make half of a place's score.
    odds = np.clip(views.outlined_share / USUAL_SHARE, 1 / MOST_ODDS, MOST_ODDS)
    weights["centre.bias"] += 2 * np.log(odds)
    return weights


def _loss(answers: Tensor, targets: Tensor, spared: float) -> Tensor:
    """Return the loss: outlined roofs should score high, and most other places low.

    The best scored share `spared` of the unlabelled places is left alone, as it may be buildings.
    """

    def mean_where(losses: Tensor, wanted: Tensor) -> Tensor:
        weights = wanted.float()
        return ((losses * weights).sum((0, 2, 3)) / weights.sum((0, 2, 3)).clamp(min=1)).sum()

    anywhere = answers[BATCH_OUTLINED:]
    unlabelled = targets[BATCH_OUTLINED:] == Target.UNLABELLED
    roof = torch.where(unlabelled, anywhere.detach(), torch.nan)[:, 1:]
    pushed = unlabelled & (roof <= roof.nanquantile(1 - spared))
    return (
        mean_where(softplus(-answers), targets == Target.YES)
        + NEGATIVE_WEIGHT * mean_where(softplus(answers), targets == Target.NO)
        + UNLABELLED_WEIGHT * mean_where(softplus(anywhere), pushed)
    )
