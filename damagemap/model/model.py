"""A trained model: all that `predict` needs offline."""

from dataclasses import dataclass

from damagemap.core.settings import Settings
from damagemap.encoders.spec import Backbone
from damagemap.features.embedding import Embedding
from damagemap.learners.interface import Head
from damagemap.model.curve import Calibration
from tiles.grid import Array


@dataclass(frozen=True)
class Scorer:
    embedding: Embedding
    head: Head


@dataclass(frozen=True)
class Finder:
    backbone: Backbone
    reductions: dict[str, Array]
    network: dict[str, Array]


@dataclass(frozen=True)
class Model:
    settings: Settings
    uses_pre: bool
    backbone: Backbone
    scorers: tuple[Scorer, ...]  # their scores add up; an adapted model has several, newest first
    calibration: Calibration
    warnings: tuple[str, ...] = ()  # about its training; they hold wherever it is used
    finder: Finder | None = None
