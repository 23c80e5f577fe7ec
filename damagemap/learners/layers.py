"""Many small networks trained at once, one along each index of the first dimension."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from damagemap.learners.interface import FOLDS, Head, Samples
from tiles.grid import Array

NOISE_ROWS = 8192


@contextmanager
def seeded(seed: int, threads: int = 1) -> Iterator[None]:
    """Repeatable, and leaves the caller's generator alone. One thread suits small layers."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(before)


class StackedLinear(nn.Module):
    def __init__(self, members: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter((torch.rand(members, inputs, outputs) * 2 - 1) / inputs**0.5)
        self.bias = nn.Parameter(torch.zeros(members, 1, outputs))

    def forward(self, x: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, x, self.weight)

    def arrays(self) -> tuple[Array, Array]:
        return self.weight.detach().cpu().numpy(), self.bias.detach().cpu().numpy()


class StackedBatchNorm(nn.Module):
    """Only in the projector and predictor, which never score, so it keeps no running statistics."""

    def forward(self, x: Tensor) -> Tensor:
        centred = x - x.mean(1, keepdim=True)
        return centred * (centred.square().mean(1, keepdim=True) + 1e-5).rsqrt()


def projection(members: int, inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    first = StackedLinear(members, inputs, hidden)
    last = StackedLinear(members, hidden, outputs)
    return nn.Sequential(first, StackedBatchNorm(), nn.ReLU(), last)


def two_class_head(hidden: StackedLinear, classifier: StackedLinear) -> Head:
    weights, bias = classifier.arrays()
    log_odds = (weights[..., 1:] - weights[..., :1], bias[..., 1:] - bias[..., :1])
    return Head((hidden.arrays(), log_odds))


class Batches:
    """Draws each member's rows: damage marks, then intact marks, then unlabelled samples."""

    def __init__(self, samples: Samples, marks: int, unlabelled: int, members: int = FOLDS) -> None:
        self.members = members
        self.pool = len(samples.unlabelled)
        self.intact_count = len(samples.intact)
        self.first_unlabelled = len(samples.damaged) + len(samples.intact)
        self._chances = [
            (torch.tensor(folds) != torch.arange(members)[:, None]) + 1e-9
            for folds in (samples.damaged_folds, samples.intact_folds)
        ]
        self._chances[0] = self._chances[0] * torch.tensor(samples.damaged_weights)
        self.sizes = [marks, marks if len(samples.intact) > 1 else 0, unlabelled]

    def draw(self) -> Tensor:
        rows, offset = [], 0
        for chances, size in zip(self._chances, self.sizes, strict=False):
            if size:
                rows.append(offset + torch.multinomial(chances, size, replacement=True))
            offset += chances.shape[1]
        rows.append(offset + torch.randint(self.pool, (self.members, self.sizes[-1])))
        return torch.cat(rows, dim=1)


class NoisyViews:
    """Views of frozen features: Gaussian noise stands in for augmenting the chips."""

    def __init__(self, samples: Samples, weak: float = 0.2, strong: float = 0.3) -> None:
        parts = (samples.damaged, samples.intact, samples.unlabelled)
        self._rows = torch.cat([torch.tensor(part, dtype=torch.float32) for part in parts])
        self._noise = torch.randn(NOISE_ROWS, self._rows.shape[1])  # drawn once: it is slow to draw
        self._levels = {False: weak, True: strong}

    def __call__(self, rows: Tensor, strong: bool) -> Tensor:
        noise = self._noise[torch.randint(NOISE_ROWS, rows.shape)]
        return self._rows[rows] + self._levels[strong] * noise
