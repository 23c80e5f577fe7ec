"""`map`, `predict`, `change` and `train`."""

import tempfile
from dataclasses import replace
from pathlib import Path

from damagemap.blocks.cache import BlockCache
from damagemap.core.progress import Progress, silent
from damagemap.core.settings import Settings
from damagemap.inputs.files import Inputs
from damagemap.model.file import save_model
from damagemap.pipeline.first_version import run_into
from damagemap.pipeline.job import FilePath, learning_job, prediction_job, ranking_job
from damagemap.pipeline.steps import execute
from damagemap.run.evidence.ledger import Ledger
from damagemap.run.folder import Run, refuse_overwriting_inputs
from tiles.errors import InputError


def map_damage(
    inputs: Inputs,
    out: FilePath,
    *,
    settings: Settings | None = None,
    model: FilePath | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Run:
    """Learn from the marks and map the event into the folder `out`.

    Args:
        inputs: The event's files.
        out: The run folder. A run that was stopped there resumes.
        settings: How to map; the defaults if None.
        model: A saved model to adapt with these marks.
        overwrite: Whether results of other inputs in `out` may be replaced.
        progress: Called with a stage's name, the steps done and the steps in all.
    """
    job = learning_job(inputs, settings, model, Path(out), progress)
    return run_into(job, Path(out), progress, overwrite=overwrite)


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
    job = prediction_job(inputs, settings, model, Path(out), progress)
    return run_into(job, Path(out), progress, overwrite=overwrite)


def change(
    inputs: Inputs,
    out: FilePath,
    *,
    settings: Settings | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Run:
    """With no marks, rank the buildings by how much they changed. `review` goes on from it."""
    job = ranking_job(inputs, settings, Path(out), progress)
    return run_into(job, Path(out), progress, overwrite=overwrite)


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
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        job = learning_job(inputs, settings, model, Path(name), progress)
        refuse_overwriting_inputs([out], job.event.inputs)
        done = execute(
            replace(job, model_only=True), Ledger(), Path(name), BlockCache(Path(name), progress)
        )
    assert done.model is not None
    save_model(done.model, out)
    return done.assessment.record.warnings
