"""Using a saved model on another event."""

import numpy as np

from damagemap.inputs import Inputs
from damagemap.model import Model
from damagemap.settings import MACHINE_KEYS, Settings
from damagemap.survey.survey import Survey
from tiles.errors import InputError

FEATURE_KEYS = ("backbone", "resolution_m", "chip_zoom")
STRANGE_ABOVE = 0.3
SAMPLED_BUILDINGS = 2000


def settings_to_apply(model: Model, settings: Settings) -> Settings:
    return model.settings.model_copy(update=settings.model_dump(include=set(MACHINE_KEYS)))


def settings_to_adapt(model: Model, settings: Settings) -> Settings:
    """The old model's scores only mean something on its own kind of features."""
    kept = model.settings.model_dump(include=set(FEATURE_KEYS))
    return settings.model_copy(update=kept | {"fine_tune_steps": 0})


def inputs_for(model: Model, inputs: Inputs, name: str) -> Inputs:
    if model.uses_pre and not inputs.pre:
        raise InputError(name, "was trained on both dates", "Give --pre, or train without it")
    return inputs if model.uses_pre else inputs.model_copy(update={"pre": None})


def strangeness(survey: Survey, model: Model) -> float | None:
    """How unlike the model's training imagery this event's buildings are; 0 for the same."""
    rows = np.flatnonzero(survey.assessed)
    if not len(rows):
        return None
    features = survey.features(rows[:: -(-len(rows) // SAMPLED_BUILDINGS)])
    # Even from the same imagery, the mean of n buildings is off by about 1/√n.
    squared = model.scorers[0].embedding.strangeness(features) ** 2 - 1 / len(features)
    return float(max(squared, 0) ** 0.5)


def transfer_warnings(distance: float | None) -> list[str]:
    if distance is None or distance <= STRANGE_ABOVE:
        return []
    return [
        "This imagery is unlike what the model was trained on, so the map may be badly wrong. "
        "Mark some damaged buildings here, and adapt the model with `map --model`."
    ]
