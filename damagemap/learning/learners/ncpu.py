"""NcPU (Zhao et al., ICLR 2026): learn from positives and unlabelled samples, with no prior.

One training loop serves frozen features and the whole backbone: only the trunk and views differ.
"""

import copy
from collections.abc import Callable
from functools import cached_property
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from damagemap.core.parameters import NcPUParameters
from damagemap.core.progress import Progress
from damagemap.learning.learners.interface import Head, Samples, intact_weight
from damagemap.learning.learners.layers import (
    AdamW,
    Batches,
    NoisyViews,
    StackedLinear,
    cosine,
    projection,
    seeded,
    two_class_head,
    two_class_layers,
)
from damagemap.learning.learners.losses import alignment_loss, entropy, nnpu_risk
from damagemap.learning.learners.phantom import MOMENTUM, PhantomGate, PhantomTargets, Prototypes

HIDDEN = 128
PROJECTED = 16

Views = Callable[[Tensor, bool], Any]


class Training(nn.Module):
    """The networks, the optimiser and the phantom labels of one training."""

    def __init__(
        self,
        trunk: nn.Module,
        dimensions: int,
        batches: Batches,
        steps: int,
        parameters: NcPUParameters,
        start: Head | None = None,
    ) -> None:
        """`start` is a classifier to go on from."""
        super().__init__()
        self.batches, self.steps, self.tuned, members = batches, steps, parameters, batches.members
        hidden, self.classifier = two_class_layers(members, dimensions, HIDDEN, start)
        self.encoder = nn.Sequential(trunk, hidden, nn.ReLU())
        self.projector = projection(members, HIDDEN, 4 * PROJECTED, PROJECTED)
        self.predictor = projection(members, PROJECTED, 2 * PROJECTED, PROJECTED)
        self.online = nn.Sequential(self.encoder, self.projector)
        self.target = copy.deepcopy(self.online).requires_grad_(False)
        self.has_intact: Tensor = nn.Buffer(batches.has_intact)
        visits = max(1.0, steps * batches.sizes[-1] / batches.pool)
        momentum = parameters.target_left_at_end ** (1 / visits)
        self.targets = PhantomTargets(members, batches.pool, momentum)
        self.prototypes, self.gate = Prototypes(members, PROJECTED), PhantomGate(members)

    @cached_property
    def optimiser(self) -> AdamW:
        """Made on first use, when the networks are on their device."""
        above = nn.ModuleList([self.encoder[1], self.projector, self.predictor, self.classifier])
        return AdamW(above, self.encoder[0])

    @property
    def head(self) -> Head:
        """The classifier, as trained so far."""
        return two_class_head(cast(StackedLinear, self.encoder[1]), self.classifier)

    def take_step(self, views: Views, step: int) -> None:
        """Train on one batch."""
        warmth = min(1.0, step / (self.tuned.warm_up_share * self.steps))
        torch.autograd.backward(self._loss(views, warmth).sum())
        rates = self.tuned.learning_rate, self.tuned.trunk_learning_rate
        self.optimiser.step(*(rate * cosine(step / self.steps) for rate in rates))
        for follower, leader in zip(
            self.target.parameters(), self.online.parameters(), strict=True
        ):
            follower.lerp_(leader.detach(), 1 - MOMENTUM)

    def _loss(self, views: Views, warmth: float) -> Tensor:
        """Return each member's loss on one batch. `warmth` rises from 0 to 1 during the warm-up.

        As in the paper, `p` are the class probabilities, `q` the online network's outputs and `k`
        the target network's.
        """
        parameters, rows = self.tuned, self.batches.draw()
        log_p = self.classifier(self.encoder(views(rows, False))).log_softmax(-1)
        p = log_p.detach().exp()
        marked, intact, unlabelled = log_p.split(self.batches.sizes, dim=1)
        loss: Tensor = parameters.entropy_weight * warmth * entropy(log_p)
        if intact.shape[1]:
            weight = intact_weight(self.batches.intact_count) * self.has_intact
            loss = loss - weight * intact[..., 0].mean(1)
        if parameters.alignment_weight or parameters.disambiguate:
            # The projector starts untrained, so its large gradients would spoil a pretrained trunk.
            with torch.no_grad():
                features = self.encoder[0](views(rows, True))
            q = normalize(self.predictor(self.projector(self.encoder[1:](features))), dim=-1)
        if parameters.alignment_weight:
            with torch.no_grad():
                k = normalize(self.target(views(rows, True)), dim=-1)
            same_class = (p @ p.transpose(1, 2) >= 0.5) & (warmth == 1)
            aligned = alignment_loss(q, k, same_class, robust=parameters.robust_alignment)
            loss = loss + parameters.alignment_weight * aligned
        if parameters.nnpu_prior is not None:
            of_marks = marked[..., 1] - marked[..., 0]
            of_rest = unlabelled[..., 1] - unlabelled[..., 0]
            prior = parameters.nnpu_prior
            return loss + nnpu_risk(of_marks, of_rest, prior) / prior
        damaged = torch.zeros_like(unlabelled[..., 0])
        if parameters.disambiguate:
            damaged = self._phantom_labels(rows.to(p.device), p, q.detach(), warm=warmth == 1)
        to_targets: Tensor = damaged * unlabelled[..., 1] + (1 - damaged) * unlabelled[..., 0]
        cross_entropy: Tensor = -marked[..., 1].mean(1) - to_targets.mean(1)
        return loss + cross_entropy

    def _phantom_labels(self, rows: Tensor, p: Tensor, q: Tensor, *, warm: bool) -> Tensor:
        """Update the prototypes, the gate and the targets. Returns the unlabelled rows' targets."""
        marks, intact, _ = self.batches.sizes
        first = marks + intact
        classes = p.argmax(-1)
        classes[:, :marks] = 1
        classes[self.has_intact, marks:first] = 0
        self.prototypes.update(q, classes)
        self.gate.update(p[:, first:])
        pool_rows = rows[:, first:] - self.batches.first_unlabelled
        if warm:
            self.targets.move(pool_rows, self.prototypes.nearest(q[:, first:]))
        stored = self.targets.of(pool_rows)
        return self.gate.reset_sure(p[:, first:], stored) if self.tuned.gate else stored


class NcPU:
    """NcPU above a frozen backbone. The networks are so small that a CPU trains them fastest."""

    def __init__(self, *, steps: int, seed: int, parameters: NcPUParameters | None = None) -> None:
        self.steps = steps
        self.seed = seed
        self.parameters = parameters or NcPUParameters()
        self.prior_: float | None = None

    def fit(self, samples: Samples, progress: Progress) -> Head:
        with seeded(self.seed):
            batches = Batches(samples, marks=16, unlabelled=80)
            dimensions = samples.unlabelled.shape[1]
            training = Training(nn.Identity(), dimensions, batches, self.steps, self.parameters)
            views = NoisyViews(samples)
            for step in range(self.steps):
                training.take_step(views, step)
                progress("Learning", step + 1, self.steps)
        return training.head
