"""What every learner takes and gives."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from damagemap.core.progress import Progress
from tiles.grid import Array

FOLDS = 5
ACTIVATIONS = {"relu": lambda x: np.maximum(x, 0), "softsign": lambda x: x / (1 + np.abs(x))}


@dataclass(frozen=True)
class Samples:
    """Rows of embedded features. Member m of a Head never sees the marks of fold m."""

    damaged: Array
    damaged_folds: Array
    intact: Array
    intact_folds: Array
    unlabelled: Array
    pairs: Array | None = None  # (pairs, 2, dimensions)
    weights: Array | None = None  # of the damage marks: less where they stand close together

    @property
    def damaged_weights(self) -> Array:
        return np.ones(len(self.damaged)) if self.weights is None else self.weights


@dataclass(frozen=True)
class Head:
    """Small networks side by side, as plain arrays, so that scoring needs no torch."""

    layers: tuple[tuple[Array, Array], ...]  # weights (members, in, out), biases (members, 1, out)
    activation: str = "relu"

    def member_scores(self, embedded: Array) -> Array:
        """Return (members, rows) scores. Higher means more like the damage marks."""
        x = embedded
        for weights, bias in self.layers[:-1]:
            x = ACTIVATIONS[self.activation](x @ weights + bias)
        weights, bias = self.layers[-1]
        return np.asarray(x @ weights + bias)[..., 0]

    def rescaled(self, gain: float, offset: float = 0) -> "Head":
        """Return a head whose scores are `gain * score + offset`."""
        weights, bias = self.layers[-1]
        last = (weights * np.float32(gain), bias * np.float32(gain) + np.float32(offset))
        return Head((*self.layers[:-1], last), self.activation)


class Learner(Protocol):
    """Trains a Head on samples."""

    prior_: float | None  # the damaged share that the learner was given or estimated

    def fit(self, samples: Samples, progress: Progress) -> Head: ...


def intact_weight(count: int) -> float:
    """Weigh the intact marks' mean loss. A few must not stand for all intact roofs."""
    return count / (count + 100)
