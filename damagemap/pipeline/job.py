"""A job for the pipeline: its opened files, its task, and what it takes over from before."""

import time
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from damagemap.core.progress import Progress, silent
from damagemap.core.settings import Settings
from damagemap.encoders.spec import Backbone
from damagemap.inputs.event import Event, open_event
from damagemap.inputs.files import Inputs
from damagemap.inputs.frames import kept_in
from damagemap.inputs.open_data.footprints import with_fetched_footprints
from damagemap.model.file import load_model
from damagemap.model.model import Finder, Model
from damagemap.pipeline.tasks import Apply, Learn, Rank, Task
from damagemap.run.assessment import Assessment, Previous
from damagemap.run.describe import input_fingerprints
from damagemap.run.folder import UPLOADS
from damagemap.run.record import Fingerprints, Lineage
from damagemap.training.supervision import check_teachable, require_supervision
from damagemap.training.transfer import inputs_for, settings_to_adapt, settings_to_apply
from tiles.errors import InputError

FilePath = str | Path


@dataclass(frozen=True)
class Job:
    """All that one pass of the pipeline needs. Its files have been opened and checked."""

    event: Event
    settings: Settings
    fingerprints: Fingerprints
    task: Task
    backbone: Backbone | None = None  # None for the pretrained one
    finder: Finder | None = None  # None to learn one, if there are no footprints
    model_only: bool = False  # encode no more buildings than training needs
    opening_s: float = 0
    # For a run that goes on:
    lineage: Lineage = field(default_factory=Lineage)
    earlier: Assessment | None = None  # its buildings keep their numbers, and their last clear view
    previous: Previous | None = None


def learning_job(
    inputs: Inputs,
    settings: Settings | None,
    model_to_adapt: FilePath | None,
    out: Path,
    progress: Progress = silent,
) -> Job:
    """Prepare to learn from the inputs' marks."""
    started = time.perf_counter()
    require_supervision(inputs)
    settings, base = settings or Settings(), None
    if model_to_adapt:
        base = load_model(model_to_adapt)
        inputs = inputs_for(base, inputs, str(model_to_adapt), needs_finder=False)
        settings = settings_to_adapt(base, settings)
    event = _open(inputs, settings, out, progress)
    check_teachable(event, settings)
    return Job(
        event,
        settings,
        input_fingerprints(event, settings, model_to_adapt),
        Learn(base),
        backbone=base.backbone if base else None,
        opening_s=time.perf_counter() - started,
    )


def prediction_job(
    inputs: Inputs, settings: Settings | None, path: FilePath, out: Path, progress: Progress
) -> Job:
    """Prepare to apply the saved model at `path`."""
    started = time.perf_counter()
    model = load_model(path)
    settings = settings_to_apply(model, settings or Settings())
    event = _open(inputs_for(model, inputs, str(path), needs_finder=True), settings, out, progress)
    return Job(
        surveyed_as(model, event),
        settings,
        input_fingerprints(event, settings, path),
        Apply(model),
        model.backbone,
        None if inputs.footprints and inputs.fill_gaps else model.finder,  # footprints teach better
        opening_s=time.perf_counter() - started,
    )


def ranking_job(inputs: Inputs, settings: Settings | None, out: Path, progress: Progress) -> Job:
    """Prepare to rank the buildings by change."""
    started = time.perf_counter()
    if not (inputs.pre and inputs.footprints):
        missing = "--footprints" if inputs.pre else "--pre"
        raise InputError(missing, "is missing", "Change is ranked from two scenes and footprints")
    settings = settings or Settings()
    event = _open(inputs, settings, out, progress)
    fingerprints = input_fingerprints(event, settings, None)
    return Job(event, settings, fingerprints, Rank(), opening_s=time.perf_counter() - started)


def surveyed_as(model: Model, event: Event) -> Event:
    """Return the event with its imagery to be aligned and masked as the model's own was."""
    parameters = replace(event.pair.parameters, quick_survey=model.quick_survey)
    return replace(event, pair=replace(event.pair, parameters=parameters))


def _open(inputs: Inputs, settings: Settings, out: Path, progress: Progress) -> Event:
    """Open the inputs. Those that are no files yet are first saved in the run."""
    inputs = inputs.resolved(Path.cwd()).with_paths(partial(kept_in, out / UPLOADS))
    inputs = with_fetched_footprints(inputs, out / UPLOADS, progress)
    return open_event(inputs, settings.resolution_m)
