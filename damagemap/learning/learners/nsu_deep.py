"""nSU's deep head: a three-layer softsign network with the logistic loss."""

import torch
from torch import nn

from damagemap.core.progress import Progress
from damagemap.learning.learners.interface import FOLDS, Head, Samples, intact_weight
from damagemap.learning.learners.layers import (
    AdamW,
    Batches,
    NoisyViews,
    StackedLinear,
    cosine,
    seeded,
)
from damagemap.learning.learners.losses import nsu_risk

HIDDEN = 64
LEARNING_RATE = 6e-3
# The unbiased risk has no lower bound on a finite sample; this keeps the scores from running off.
SCORE_PENALTY = 0.02


def fit_deep_head(
    samples: Samples, a: float, b: float, steps: int, seed: int, progress: Progress
) -> Head:
    """Minimise nSU's risk, with the weights `a` and `b`, by gradient descent."""
    with seeded(seed):
        sizes = (samples.unlabelled.shape[1], HIDDEN, HIDDEN, 1)
        layers = [StackedLinear(FOLDS, *shape) for shape in zip(sizes, sizes[1:], strict=False)]
        network = nn.Sequential(layers[0], nn.Softsign(), layers[1], nn.Softsign(), layers[2])
        optimiser = AdamW(network)
        batches = Batches(samples, marks=128, unlabelled=128)
        views = NoisyViews(samples)
        for step in range(steps):
            scores = network(views(batches.draw(), True))[..., 0]
            similar, intact, unlabelled = scores.split(batches.sizes, dim=1)
            loss = nsu_risk(similar, unlabelled, a, b) + SCORE_PENALTY * scores.square().mean(1)
            if intact.shape[1]:
                weight = intact_weight(len(samples.intact)) * batches.has_intact
                loss = loss + weight * nn.functional.softplus(intact).mean(1)
            torch.autograd.backward(loss.sum())
            optimiser.step(LEARNING_RATE * cosine(step / steps))
            progress("Learning", step + 1, steps)
    return Head(tuple(layer.arrays() for layer in layers), "softsign")
