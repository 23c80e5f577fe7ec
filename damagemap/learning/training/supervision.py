"""What a model is to learn from, and whether that is enough."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from damagemap.core.notices import Notice
from damagemap.core.settings import Settings
from damagemap.core.status import Status
from damagemap.inputs.event import Event
from damagemap.inputs.files import Inputs, listed
from damagemap.inputs.labels import Labels
from damagemap.inputs.pairs import FEWEST_PAIRS
from damagemap.learning.features.store import FeatureStore
from damagemap.learning.model.model import Model, Scorer
from tiles.errors import InputError
from tiles.grid import Array
from tiles.masks import Quality

FEWEST_MARKS = 5


def check_teachable(event: Event, settings: Settings) -> None:
    """Refuse, before the long pass over the imagery, what would be refused after it."""
    inputs = event.inputs
    if inputs.pairs:
        if settings.learner != "nsu" or settings.fine_tune_steps:
            fix = "Add --learner nsu, with the default preset"
            raise InputError(inputs.pairs, "only nSU learns from pairs", fix)
        if event.footprints is None:
            raise InputError(inputs.pairs, "pairs need footprints", "Give --footprints")
    elif event.footprints is None or not shapely.area(event.marks.shapes).any():
        on_scene = shapely.intersects(event.place.outline, event.marks.shapes)
        require_marks((event.marks.damaged & on_scene).sum(), _marks_name(inputs), "on the scene")


def usable_pairs(pairs: Array, store: FeatureStore) -> Array:
    """Return the pairs whose buildings can both be seen, or stop if those are too few."""
    usable: Array = pairs[np.r_[store.can_teach, False][pairs].all(1)]
    if len(usable) < FEWEST_PAIRS:
        cause = (
            f"has {len(usable)} pairs of visible buildings, and at least {FEWEST_PAIRS} are needed"
        )
        raise InputError("--pairs", cause, "Add pairs; several hundred work well")
    return usable


@dataclass(frozen=True)
class Supervision:
    """What a model is to learn from."""

    labels: Labels
    pairs: Array | None = None  # (pairs, 2) building numbers
    base: Model | None = None  # a model to adapt
    seen_by_backbone: Array | None = None  # marks that cannot be left out any more
    classifier: Scorer | None = None  # the one that was trained together with the backbone


def require_marks(count: int, source: str, where: str) -> None:
    if count < FEWEST_MARKS:
        cause = f"has {count} damage marks {where}, and at least {FEWEST_MARKS} are needed"
        raise InputError(source, cause, "Mark more damaged buildings; 20 to 100 work well")


def require_supervision(inputs: Inputs) -> None:
    if not inputs.has_marks and not inputs.pairs:
        fix = "Give a file of damaged buildings, or start with `damagemap change`"
        raise InputError("--marks", "is missing", fix, "no_marks")


def _marks_name(inputs: Inputs) -> str:
    return ", ".join(listed(inputs.marks or inputs.field_marks)) or "--marks"


def visible_damage(store: FeatureStore, labels: Labels) -> int:
    """Count the damage marks that the learner can see."""
    return int(((labels.values == Status.DAMAGED) & labels.teaching & store.can_teach).sum())


def require_visible_marks(
    event: Event, store: FeatureStore, labels: Labels, notices: Sequence[Notice]
) -> None:
    """Stop if the learner can see too few damage marks, and say why. `notices` are the files'."""
    if visible_damage(store, labels) >= FEWEST_MARKS:
        return
    if np.mean(store.quality == Quality.CLOUD) > 0.9:
        fix = "Use a clearer scene. If you gave a cloud mask, check that it has 0 for clear ground"
        raise InputError(
            event.pair.post.name, "has all, or nearly all, of its buildings under cloud", fix
        )
    if blocks := [each for each in notices if each.code == "graded_blocks"]:
        fix = (
            "Mark single buildings; or, for blocks that are damaged throughout, give "
            "--grade-column and --damaged-values"
        )
        cause = "has graded blocks, not buildings. Buildings in them: {count:,}"
        raise InputError(_marks_name(event.inputs), cause.format(**blocks[0].values), fix)
    require_marks(
        visible_damage(store, labels), _marks_name(event.inputs), "on buildings that can be seen"
    )
