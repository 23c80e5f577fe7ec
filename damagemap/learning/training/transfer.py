"""Using a saved model on another event."""

import numpy as np

from damagemap.core.settings import MACHINE_KEYS, PUBLICATION_KEYS, Settings
from damagemap.inputs.files import Inputs
from damagemap.learning.features.store import FeatureStore
from damagemap.learning.model.model import Model, Scorer
from damagemap.learning.training.scoring import member_scores
from damagemap.learning.training.validation import left_out_ranks
from tiles.errors import InputError
from tiles.grid import Array

FEATURE_KEYS = ("backbone", "resolution_m", "chip_zoom")
LARGEST_DOMAIN_SHIFT = 0.3
SAMPLED_BUILDINGS = 2000


def settings_to_apply(model: Model, settings: Settings) -> Settings:
    """Return the model's settings, with this machine's and this map's own."""
    return model.settings.model_copy(
        update=settings.model_dump(include={*MACHINE_KEYS, *PUBLICATION_KEYS})
    )


def settings_to_adapt(model: Model, settings: Settings) -> Settings:
    """Return the settings with the model's kind of features, as its scores need those."""
    kept = model.settings.model_dump(include=set(FEATURE_KEYS))
    return settings.model_copy(update=kept | {"fine_tune_steps": 0})


def inputs_for(model: Model, inputs: Inputs, name: str, *, needs_finder: bool) -> Inputs:
    """Check that the inputs suit a saved model, and drop a pre scene that it does not use."""
    if needs_finder and not (inputs.footprints or model.finder):
        fix = "Give --footprints, or train a model without them"
        raise InputError(name, "was trained with footprints, and cannot find buildings", fix)
    if model.uses_pre and not inputs.pre:
        raise InputError(name, "was trained on both dates", "Give --pre, or train without it")
    return inputs if model.uses_pre else inputs.model_copy(update={"pre": None})


def domain_shift(store: FeatureStore, model: Model) -> float | None:
    """Measure how unlike the model's training imagery this event is; 0 for the same."""
    rows = np.flatnonzero(store.assessed)
    if not len(rows):
        return None
    features = store.features(rows[:: -(-len(rows) // SAMPLED_BUILDINGS)])
    # Even from the same imagery, the mean of n buildings is off by about 1/√n.
    squared = model.scorers[0].embedding.domain_shift(features) ** 2 - 1 / len(features)
    return float(max(squared, 0) ** 0.5)


OLD_MODEL_WEIGHTS = (0.0, 0.25, 0.5, 0.75)


def blend(
    store: FeatureStore, new: Scorer, base: Model, population: Array, marks: Array, folds: Array
) -> tuple[Scorer, ...]:
    """Keep as much of the old model as ranks the left-out marks best."""

    def weighted(scorers: tuple[Scorer, ...], weight: float) -> tuple[Scorer, ...]:
        gain = weight / (member_scores(store, scorers, population).mean(0).std() + 1e-9)
        return tuple(Scorer(s.embedding, s.head.rescaled(gain)) for s in scorers if weight)

    def merit(scorers: tuple[Scorer, ...]) -> float:
        of_all = member_scores(store, scorers, population)
        of_marks = member_scores(store, scorers, marks)
        return float(left_out_ranks(of_all, of_marks, folds).sum())

    return max(
        (weighted((new,), 1 - w) + weighted(base.scorers, w) for w in OLD_MODEL_WEIGHTS), key=merit
    )
