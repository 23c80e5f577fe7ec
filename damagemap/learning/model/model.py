"""A trained model: all that `predict` needs offline."""

from dataclasses import dataclass

import numpy as np

from damagemap.core.notices import Notice
from damagemap.core.parameters import FinderParameters, RectangleParameters, Surroundings
from damagemap.core.settings import Settings
from damagemap.learning.encoders.spec import Backbone
from damagemap.learning.features.embedding import Embedding
from damagemap.learning.learners.interface import Head
from damagemap.learning.model.curve import Calibration
from tiles.grid import Array


@dataclass(frozen=True)
class Scorer:
    """From features to a score: an embedding, and a learner's head."""

    embedding: Embedding
    head: Head


@dataclass(frozen=True)
class Context:
    """What the surroundings add to a building's score: the mean over its neighbours of
    `gain * (score - centre) + embedded @ axis`."""

    gain: float
    centre: float
    axis: Array
    parameters: Surroundings


@dataclass(frozen=True)
class Grader:
    """The log-odds that a damaged building is destroyed: `[embedded, size] @ axis + bias`."""

    axis: Array
    bias: float
    accuracy: float  # balanced, on left-out marks


@dataclass(frozen=True)
class Surface:
    """From the backbone's maps of a scene to the chance of damage for each step of ground."""

    reduction: Array  # (the backbone's channels, those kept)
    heads: Array  # (features + 1, heads): the weights and the bias of each

    def log_odds(self, features: Array) -> Array:
        """Return the log-odds of the head that is least sure of damage."""
        return np.asarray((features @ self.heads[:-1] + self.heads[-1]).min(-1))


@dataclass(frozen=True)
class Finder:
    """A trained network that finds buildings. Its parameters say how they are outlined."""

    backbone: Backbone
    reductions: dict[str, Array]
    network: dict[str, Array]
    parameters: FinderParameters | RectangleParameters
    guide: Surface | None = None  # ranks its finds for the segmenter, which else outlines all


@dataclass(frozen=True)
class Model:
    """A backbone, its scorers, and the curve from scores to probabilities."""

    settings: Settings
    uses_pre: bool
    backbone: Backbone
    scorers: tuple[Scorer, ...]  # their scores add up; an adapted model has several, newest first
    calibration: Calibration
    notices: tuple[Notice, ...] = ()  # about its training; they hold wherever it is used
    finder: Finder | None = None
    context: Context | None = None
    grader: Grader | None = None
    quick_survey: bool = True  # as in ImageryParameters
    surface: Surface | None = None
    has_own_classifier: bool = False  # the last scorer was trained together with the backbone
