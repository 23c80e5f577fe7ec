"""`map`, `predict`, `change` and `train`."""

import tempfile
from dataclasses import replace
from pathlib import Path

from damagemap.core.progress import Progress, silent
from damagemap.core.settings import Settings
from damagemap.inputs.files import Inputs
from damagemap.learning.blocks.cache import BlockCache
from damagemap.results.snapshot import Snapshot
from damagemap.results.store.folder import refuse_overwriting_inputs
from damagemap.results.store.state import RunState
from damagemap.run.first_map import FilePath, map_into, open_job
from damagemap.run.pipeline.assess import assess
from damagemap.run.pipeline.new_run import start_run
from damagemap.run.run import Run
from tiles.atomic import atomic_path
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
    job = open_job("learn", inputs, settings, model, Path(out), progress)
    return map_into(job, Path(out), progress, overwrite=overwrite)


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
    job = open_job("apply", inputs, settings, model, Path(out), progress)
    return map_into(job, Path(out), progress, overwrite=overwrite)


def change(
    inputs: Inputs,
    out: FilePath,
    *,
    settings: Settings | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Run:
    """With no marks, rank the buildings by how much they changed. `review` goes on from it."""
    job = open_job("rank", inputs, settings, None, Path(out), progress)
    return map_into(job, Path(out), progress, overwrite=overwrite)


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
        fix = "Give a new file name, or --overwrite to replace a model"
        raise InputError(out, "already exists", fix)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        job = open_job("learn", inputs, settings, model, Path(name), progress)
        refuse_overwriting_inputs([out], job.event.inputs.local_paths())
        state = RunState(Path(name))
        start_run(state, job)
        assess(state, replace(job, model_only=True), BlockCache(Path(name), progress))
    with atomic_path(out) as draft:
        draft.write_bytes(state.blobs["model"].content())
    return list(map(str, Snapshot.of(state).summary.mapping_notices))
