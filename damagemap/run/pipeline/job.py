"""What one pass of the pipeline needs, besides the run's state."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from damagemap.core.settings import Settings
from damagemap.inputs.event import Event
from damagemap.learning.model.model import Model
from damagemap.results.store.assessment import GroundChances

Task = Literal["learn", "apply", "rank"]


@dataclass(frozen=True)
class Job:
    """Its files have been opened and checked."""

    event: Event  # its marks are those that the log does not have yet
    settings: Settings
    task: Task | None = None  # None for the most that the evidence allows
    find_again: bool = False  # learn a new finder
    trains_backbone: bool = False  # although the run has a model
    corrects: bool = False  # its visits replace their team's earlier ones
    model_only: bool = False  # encode no more buildings than training needs
    # Only for a first map:
    show_first_zones: Callable[[GroundChances], None] | None = None  # before any outline is drawn
    base: Model | None = None  # a saved model, to apply or to adapt
    base_fingerprint: str | None = None
    opening_s: float = 0
