"""The steps between opened files and probabilities, shared by the commands and the viewer."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from damagemap.encoding.weights import Weights
from damagemap.event import Event
from damagemap.learning import Lesson, fit_model, require_marks, score_buildings
from damagemap.mark_checks import MarkCheck
from damagemap.marks import DAMAGED, UNMARKED, Labels, label_buildings
from damagemap.model import Finder, Model
from damagemap.pairs import FEWEST_PAIRS, read_pairs
from damagemap.settings import Settings
from damagemap.survey.survey import BlockRows, Survey, survey_footprints
from damagemap.survey.workspace import Workspace
from damagemap.transfer import strangeness, transfer_warnings
from damagemap.tuning import tune_backbone
from tiles.errors import InputError
from tiles.grid import Array

Surveyor = Callable[[Weights], Survey]


@dataclass(frozen=True)
class Assessment:
    survey: Survey
    model: Model
    labels: Labels
    probability: Array  # the model's; NaN where not assessed
    check: MarkCheck | None = None
    warnings: list[str] = field(default_factory=list)
    figures: dict[str, Any] = field(default_factory=dict)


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


def learn_finder_if_needed(
    event: Event, settings: Settings, weights: Weights, space: Workspace
) -> Finder | None:
    if event.footprints is not None:
        return None
    from damagemap.finder.search import learn_finder

    return learn_finder(event.pair, event.marks, settings, weights, space)


def survey_event(
    event: Event,
    finder: Finder | None,
    settings: Settings,
    space: Workspace,
    weights: Weights,
    choose: Callable[[list[BlockRows]], list[BlockRows]] = list,
) -> Survey:
    if event.footprints is not None:
        return survey_footprints(event.pair, event.footprints, settings, weights, space, choose)
    assert finder is not None
    from damagemap.finder.search import survey_found

    return survey_found(event.pair, finder, event.marks, settings, weights, space)


def labels_of(event: Event, survey: Survey) -> Labels:
    labels = label_buildings(event.marks, survey.buildings, survey.shifts[:, :2])
    if hidden := int(((labels.values != UNMARKED) & ~survey.assessed).sum()):
        said = f"Marks under cloud or off the mapped area, and so not learned from: {hidden:,}."
        return replace(labels, warnings=[*labels.warnings, said])
    return labels


def learn(
    event: Event,
    surveyor: Surveyor,
    weights: Weights,
    settings: Settings,
    space: Workspace,
    base: Model | None = None,
) -> Assessment:
    survey = surveyor(weights)
    labels = labels_of(event, survey)
    lesson = Lesson(labels, _usable_pairs(event, survey), base)
    if lesson.pairs is None:
        visible = int(((labels.values == DAMAGED) & survey.assessed).sum())
        require_marks(visible, event.inputs.marks or "--marks", "on buildings that can be seen")
    if settings.fine_tune_steps:
        with space.clock.stage("tune backbone"):
            tuned, seen = tune_backbone(survey, labels, settings, space.progress)
        survey, lesson = surveyor(tuned), replace(lesson, seen_by_backbone=seen)
    with space.clock.stage("learn"):
        fit = fit_model(survey, lesson, settings, space.progress)
    with space.clock.stage("score"):
        probability = score_buildings(survey, fit.model)
    warnings = fit.check.warnings + labels.warnings
    return Assessment(
        survey, fit.model, labels, probability, fit.check, warnings, {"learner_prior": fit.prior}
    )


def apply_model(event: Event, survey: Survey, model: Model, space: Workspace) -> Assessment:
    with space.clock.stage("score"):
        probability, distance = score_buildings(survey, model), strangeness(survey, model)
    labels = labels_of(event, survey)
    inherited = [f"When the model was trained: {warning}" for warning in model.warnings]
    warnings = transfer_warnings(distance) + inherited + labels.warnings
    return Assessment(survey, model, labels, probability, None, warnings, {"strangeness": distance})


def _usable_pairs(event: Event, survey: Survey) -> Array | None:
    if not event.inputs.pairs:
        return None
    pairs = read_pairs(Path(event.inputs.pairs), survey.buildings, event.place, event.inputs.crs)
    usable: Array = pairs[np.r_[survey.assessed, False][pairs].all(1)]
    if len(usable) < FEWEST_PAIRS:
        cause = (
            f"has {len(usable)} pairs of visible buildings, and at least {FEWEST_PAIRS} are needed"
        )
        raise InputError(event.inputs.pairs, cause, "Add pairs; several hundred work well")
    return usable
