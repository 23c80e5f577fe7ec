"""Many small networks trained at once, one along each index of the first dimension."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from damagemap.learning.learners.interface import FOLDS, Head, Samples
from tiles.grid import Array

NOISE_ROWS = 8192
_GENERATOR_LOCK = threading.RLock()
ADAMW: dict[str, Any] = {  # torch's defaults
    "beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0.01, "amsgrad": False,
    "maximize": False,
}  # fmt: skip


@contextmanager
def seeded(seed: int, threads: int = 1) -> Iterator[None]:
    """Seed torch for one training, and restore the caller's generator afterwards.

    A process has only one such generator, so trainings in several threads take turns.
    """
    with _GENERATOR_LOCK, torch.random.fork_rng(devices=[]):
        threads_before = torch.get_num_threads()
        torch.set_num_threads(threads)
        torch.default_generator.manual_seed(seed)
        try:
            yield
        finally:
            torch.set_num_threads(threads_before)


def cosine(progress: float) -> float:
    """Fall from 1 to 0 along a cosine, as `progress` runs from 0 to 1."""
    return (1 + math.cos(math.pi * progress)) / 2


class AdamW(nn.Module):
    """torch's AdamW, as a function with its state. torch.optim's classes take 2 s to import."""

    def __init__(self, *groups: nn.Module) -> None:
        super().__init__()
        self._groups = [list(group.parameters()) for group in groups]
        weights = [each for group in self._groups for each in group]
        self.means, self.squares, self.steps = (
            nn.ParameterList(map(zeros, weights)).requires_grad_(False)
            for zeros in (torch.zeros_like, torch.zeros_like, lambda each: each.new_zeros(()))
        )

    @torch.no_grad()
    def step(self, *rates: float) -> None:
        """Move each group's weights at its learning rate, and clear their gradients."""
        states = iter(zip(self.means, self.squares, self.steps, strict=True))
        for group, rate in zip(self._groups, rates, strict=True):
            rows = [(w, w.grad, *next(states)) for w in group]
            if moved := [row for row in rows if row[1] is not None]:
                weights, gradients, means, squares, steps = map(list, zip(*moved, strict=True))
                adamw(weights, gradients, means, squares, [], steps, fused=True, lr=rate, **ADAMW)
            for each in group:
                each.grad = None


class StackedLinear(nn.Module):
    """One linear layer for each member."""

    def __init__(self, members: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter((torch.rand(members, inputs, outputs) * 2 - 1) / inputs**0.5)
        self.bias = nn.Parameter(torch.zeros(members, 1, outputs))

    def forward(self, x: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, x, self.weight)

    def arrays(self) -> tuple[Array, Array]:
        return self.weight.numpy(force=True), self.bias.numpy(force=True)


class StackedBatchNorm(nn.Module):
    """Batch norm for each member. It is never used to score, so it keeps no statistics."""

    def forward(self, x: Tensor) -> Tensor:
        centred = x - x.mean(1, keepdim=True)
        return centred * (centred.square().mean(1, keepdim=True) + 1e-5).rsqrt()


def projection(members: int, inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    """Make a projector or a predictor: two linear layers, with batch norm between them."""
    first = StackedLinear(members, inputs, hidden)
    last = StackedLinear(members, hidden, outputs)
    return nn.Sequential(first, StackedBatchNorm(), nn.ReLU(), last)


def two_class_layers(
    members: int, inputs: int, width: int, start: Head | None
) -> tuple[StackedLinear, StackedLinear]:
    """Make a hidden layer and a classifier: undecided, or with the scores of a Head."""
    hidden, classifier = StackedLinear(members, inputs, width), StackedLinear(members, width, 2)
    nn.init.zeros_(classifier.weight)
    if start:
        values = (torch.tensor(x[:members]) for layer in start.layers for x in layer)
        hidden.weight.data, hidden.bias.data, *of_damage = values
        classifier.weight.data[..., 1:], classifier.bias.data[..., 1:] = of_damage
    return hidden, classifier


def two_class_head(hidden: StackedLinear, classifier: StackedLinear) -> Head:
    """Turn a trained classifier into a Head that gives the log-odds of damage."""
    weights, bias = classifier.arrays()
    log_odds = (weights[..., 1:] - weights[..., :1], bias[..., 1:] - bias[..., :1])
    return Head((hidden.arrays(), log_odds))


class Batches:
    """Draws each member's rows: damage marks, then intact marks, then unlabelled samples.

    A member never gets a mark of its own fold. If that leaves it no intact mark, it gets
    unlabelled samples in their place, and `has_intact` is False for it.
    """

    def __init__(self, samples: Samples, marks: int, unlabelled: int, members: int = FOLDS) -> None:
        self.members = members
        self.pool = len(samples.unlabelled)
        self.intact_count = len(samples.intact)
        self.first_unlabelled = len(samples.damaged) + len(samples.intact)
        self.sizes = [marks, marks if len(samples.intact) > 1 else 0, unlabelled]
        member = torch.arange(members)[:, None]
        may_see_damaged = torch.tensor(samples.damaged_folds) != member
        may_see_intact = torch.tensor(samples.intact_folds) != member
        self.has_intact = may_see_intact.any(1)
        self._damaged_chances = may_see_damaged * torch.tensor(samples.damaged_weights)
        self._intact_chances = (may_see_intact | ~self.has_intact[:, None]).float()

    def draw(self) -> Tensor:
        """Return (members, batch) row numbers into the marks and samples, joined in that order."""
        n_damaged, n_intact, n_unlabelled = self.sizes
        parts = [torch.multinomial(self._damaged_chances, n_damaged, replacement=True)]
        if n_intact:
            first_intact = self._damaged_chances.shape[1]
            intact = first_intact + torch.multinomial(self._intact_chances, n_intact, True)
            if not self.has_intact.all():
                intact = intact.where(self.has_intact[:, None], self._draw_unlabelled(n_intact))
            parts.append(intact)
        return torch.cat([*parts, self._draw_unlabelled(n_unlabelled)], dim=1)

    def _draw_unlabelled(self, count: int) -> Tensor:
        return self.first_unlabelled + torch.randint(self.pool, (self.members, count))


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
