"""What a model is to learn from, and whether that is enough."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from damagemap.core.settings import Settings
from damagemap.core.status import Status
from damagemap.features.store import FeatureStore
from damagemap.inputs.event import Event
from damagemap.inputs.files import Inputs, listed
from damagemap.inputs.labels import Labels
from damagemap.inputs.pairs import FEWEST_PAIRS, read_pairs
from damagemap.model.model import Model
from damagemap.training.mark_groups import set_aside_ordinary
from damagemap.training.sampling import embedding_of, sample_population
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
        read_pairs(Path(inputs.pairs), event.footprints, event.place, inputs.crs)
        return
    may_mark_many = event.footprints is not None and shapely.area(event.marks.shapes).any()
    if not may_mark_many:
        on_scene = shapely.intersects(event.place.outline, event.marks.shapes)
        require_marks((event.marks.damaged & on_scene).sum(), _marks_name(inputs), "on the scene")


def _usable_pairs(event: Event, store: FeatureStore) -> Array | None:
    if not event.inputs.pairs:
        return None
    pairs = read_pairs(Path(event.inputs.pairs), store.buildings, event.place, event.inputs.crs)
    usable: Array = pairs[np.r_[store.can_teach, False][pairs].all(1)]
    if len(usable) < FEWEST_PAIRS:
        cause = (
            f"has {len(usable)} pairs of visible buildings, and at least {FEWEST_PAIRS} are needed"
        )
        raise InputError(event.inputs.pairs, cause, "Add pairs; several hundred work well")
    return usable


@dataclass(frozen=True)
class Supervision:
    """What a model is to learn from."""

    labels: Labels
    pairs: Array | None = None  # (pairs, 2) building numbers
    base: Model | None = None  # a model to adapt
    seen_by_backbone: Array | None = None  # marks that cannot be left out any more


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


def supervise(
    event: Event, store: FeatureStore, labels: Labels, settings: Settings, base: Model | None
) -> Supervision:
    """Gather what the learner is to learn from, or stop if that is too little."""
    pairs = _usable_pairs(event, store)
    if pairs is None:
        if visible_damage(store, labels) < FEWEST_MARKS:
            _explain_too_few(event, store, labels)
        if not event.inputs.grade_column:
            population = sample_population(store, settings)
            table = store.embedded(embedding_of(store, population))
            labels = set_aside_ordinary(store, labels, table, population)
    return Supervision(labels, pairs, base)


def _explain_too_few(event: Event, store: FeatureStore, labels: Labels) -> None:
    if np.mean(store.quality == Quality.CLOUD) > 0.9:
        fix = "Use a clearer scene. If you gave a cloud mask, check that it has 0 for clear ground"
        raise InputError(
            event.pair.post.name, "has all, or nearly all, of its buildings under cloud", fix
        )
    if blocks := [each for each in labels.notices if each.code == "graded_blocks"]:
        fix = (
            "Mark single buildings; or, for blocks that are damaged throughout, give "
            "--grade-column and --damaged-values"
        )
        cause = "has graded blocks, not buildings. Buildings in them: {count:,}"
        raise InputError(_marks_name(event.inputs), cause.format(**blocks[0].values), fix)
    require_marks(
        visible_damage(store, labels), _marks_name(event.inputs), "on buildings that can be seen"
    )
