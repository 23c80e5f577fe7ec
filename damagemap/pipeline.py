"""The three jobs: map an event from marks, train a model, and apply a saved one."""

import tempfile
import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from damagemap import stages
from damagemap.encoding.encoder import choose_device
from damagemap.encoding.weights import load_pretrained
from damagemap.event import Event, open_event
from damagemap.inputs import Inputs
from damagemap.marks import match_marks
from damagemap.model import Model, load_model, save_model
from damagemap.outputs.publish import publish_assessment
from damagemap.outputs.record import input_fingerprints
from damagemap.progress import Progress, silent
from damagemap.run_folder import (
    CACHE,
    RESULTS,
    Run,
    exclusive,
    refuse_foreign,
    refuse_overwriting_inputs,
)
from damagemap.settings import Settings
from damagemap.survey.runner import Runner, run_locally
from damagemap.survey.survey import BlockRows
from damagemap.survey.workspace import Workspace
from damagemap.transfer import inputs_for, settings_to_adapt, settings_to_apply
from tiles.errors import InputError

FilePath = str | Path


@dataclass(frozen=True)
class Order:
    """A job whose files have all been opened and checked."""

    event: Event
    settings: Settings
    model: Model | None
    learns: bool
    fingerprints: dict[str, str | None]
    opening_s: float


def check_order(
    inputs: Inputs, settings: Settings | None, model_path: FilePath | None, *, learns: bool
) -> Order:
    started = time.perf_counter()
    inputs, settings = inputs.resolved(Path.cwd()), settings or Settings()
    model = load_model(model_path) if model_path else None
    if model:
        inputs = inputs_for(model, inputs, str(model_path))
        settings = (settings_to_adapt if learns else settings_to_apply)(model, settings)
        if not (learns or inputs.footprints or model.finder):
            fix = "Give --footprints, or train a model without them"
            raise InputError(
                str(model_path), "was trained with footprints, and cannot find buildings", fix
            )
    choose_device(settings.device)
    event = open_event(inputs, settings.resolution_m)
    if learns:
        stages.check_teachable(event, settings)
    fingerprints = input_fingerprints(event, settings, model_path)
    return Order(event, settings, model, learns, fingerprints, time.perf_counter() - started)


def assess(order: Order, space: Workspace, *, every_block: bool = True) -> stages.Assessment:
    event, settings, model = order.event, order.settings, order.model
    if model and not order.learns:
        survey = stages.survey_event(event, model.finder, settings, space, model.backbone)
        return stages.apply_model(event, survey, model, space)
    weights = model.backbone if model else load_pretrained(settings.backbone, settings.weights)
    finder = stages.learn_finder_if_needed(event, settings, weights, space)
    choose = list if every_block else partial(_enough_to_train, event, settings)
    surveyor = partial(stages.survey_event, event, finder, settings, space, choose=choose)
    assessment = stages.learn(event, surveyor, weights, settings, space, base=model)
    return replace(assessment, model=replace(assessment.model, finder=finder))


def carry_out(
    order: Order, out: Path, progress: Progress, runner: Runner = run_locally, *, overwrite: bool
) -> Run:
    refuse_overwriting_inputs([out / name for name in RESULTS], order.event.inputs)
    with exclusive(out):
        if not overwrite:
            refuse_foreign(out, order.event.inputs, order.fingerprints)
        space = Workspace(out / CACHE, progress, runner)
        space.clock.seconds["open"] = round(order.opening_s, 2)
        assessment = assess(order, space)
        run = publish_assessment(out, order.event, assessment, order.fingerprints, space)
        space.drop_unused()
    return run


def map_damage(
    inputs: Inputs,
    out: FilePath,
    *,
    settings: Settings | None = None,
    model: FilePath | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Run:
    """Learn from the marks and map the event into the folder `out`. `model` is one to adapt."""
    order = check_order(inputs, settings, model, learns=True)
    return carry_out(order, Path(out), progress, overwrite=overwrite)


def predict(
    model: FilePath,
    inputs: Inputs,
    out: FilePath,
    *,
    settings: Settings | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Run:
    """Map an event with a saved model, offline. Of `settings`, only how to compute is used."""
    order = check_order(inputs, settings, model, learns=False)
    return carry_out(order, Path(out), progress, overwrite=overwrite)


def train(
    inputs: Inputs,
    out: FilePath,
    *,
    settings: Settings | None = None,
    model: FilePath | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> list[str]:
    """Learn from the marks and save the model as the file `out`. Returns the warnings."""
    out = Path(out)
    if out.is_dir() or (out.exists() and not overwrite):
        raise InputError(
            out, "already exists", "Give a new file name, or --overwrite to replace a model"
        )
    order = check_order(inputs, settings, model, learns=True)
    refuse_overwriting_inputs([out], order.event.inputs)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
        assessment = assess(order, Workspace(Path(cache), progress), every_block=bool(inputs.pairs))
    save_model(assessment.model, out)
    return assessment.warnings + order.event.warnings


def _enough_to_train(event: Event, settings: Settings, blocks: list[BlockRows]) -> list[BlockRows]:
    """The blocks with marks, and others at random until they hold the sample twice over."""
    assert event.footprints is not None
    marked = match_marks(event.marks, event.footprints)[1]
    rows = [np.concatenate([numbers for _, numbers in block]) for block in blocks]
    order = np.random.default_rng(settings.seed).permutation(len(blocks))
    needed = (
        np.searchsorted(np.cumsum([len(rows[i]) for i in order]), 2 * settings.max_unlabelled) + 1
    )
    sampled = set(order[:needed])
    return [
        block for i, block in enumerate(blocks) if i in sampled or np.isin(rows[i], marked).any()
    ]
