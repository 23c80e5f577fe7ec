"""What a model is to learn from, and whether that is enough."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely

from damagemap.core.settings import Settings
from damagemap.core.status import Status
from damagemap.features.store import FeatureStore
from damagemap.inputs.event import Event
from damagemap.inputs.labels import Labels, label_buildings
from damagemap.inputs.pairs import FEWEST_PAIRS, read_pairs
from damagemap.model.model import Model
from tiles.errors import InputError
from tiles.grid import Array


def check_teachable(event: Event, settings: Settings) -> None:
    """Refuse before the long pass over the imagery what would be refused after it."""
    inputs = event.inputs
    if inputs.pairs:
        if settings.learner != "nsu" or settings.fine_tune_steps:
            raise InputError(
                inputs.pairs,
                "only nSU learns from pairs",
                "Add --learner nsu, with the default preset",
            )
        if event.footprints is None:
            raise InputError(inputs.pairs, "pairs need footprints", "Give --footprints")
        read_pairs(Path(inputs.pairs), event.footprints, event.place, inputs.crs)
    elif not inputs.marks:
        raise InputError(
            "--marks", "is missing", "Give a file of damaged buildings, or use `damagemap serve`"
        )
    elif (
        event.footprints is None or not shapely.area(event.marks.shapes).any()
    ):  # an area may mark many
        on_scene = shapely.intersects(event.place.outline, event.marks.shapes)
        require_marks(int((event.marks.damaged & on_scene).sum()), inputs.marks, "on the scene")


def labels_of(event: Event, store: FeatureStore) -> Labels:
    labels = label_buildings(event.marks, store.buildings, store.footprint_shifts)
    if hidden := int(((labels.known) & ~store.assessed).sum()):
        said = f"Marks under cloud or off the mapped area, and so not learned from: {hidden:,}."
        return replace(labels, warnings=[*labels.warnings, said])
    return labels


def _usable_pairs(event: Event, store: FeatureStore) -> Array | None:
    if not event.inputs.pairs:
        return None
    pairs = read_pairs(Path(event.inputs.pairs), store.buildings, event.place, event.inputs.crs)
    usable: Array = pairs[np.r_[store.assessed, False][pairs].all(1)]
    if len(usable) < FEWEST_PAIRS:
        cause = (
            f"has {len(usable)} pairs of visible buildings, and at least {FEWEST_PAIRS} are needed"
        )
        raise InputError(event.inputs.pairs, cause, "Add pairs; several hundred work well")
    return usable


FEWEST_MARKS = 5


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


def supervise(event: Event, store: FeatureStore, base: Model | None) -> Supervision:
    labels, pairs = labels_of(event, store), _usable_pairs(event, store)
    if pairs is None:
        visible = int(((labels.values == Status.DAMAGED) & store.assessed).sum())
        require_marks(visible, event.inputs.marks or "--marks", "on buildings that can be seen")
    return Supervision(labels, pairs, base)
