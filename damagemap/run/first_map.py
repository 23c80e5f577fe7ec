"""Open a job's files, and map them into a folder as that run's version 1."""

import json
import secrets
import shutil
import threading
import time
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path

from damagemap.core.fingerprints import file_fingerprint
from damagemap.core.notices import Notice, notice
from damagemap.core.progress import Progress
from damagemap.core.settings import Settings
from damagemap.inputs.event import open_event
from damagemap.inputs.files import Inputs
from damagemap.inputs.frames import kept_in
from damagemap.inputs.open_data.footprints import with_fetched_footprints
from damagemap.learning.blocks.cache import BlockCache
from damagemap.learning.blocks.runner import Cluster
from damagemap.learning.encoders.devices import choose_device
from damagemap.learning.training.supervision import check_teachable, require_supervision
from damagemap.learning.training.transfer import inputs_for, settings_to_adapt, settings_to_apply
from damagemap.outputs.publish import WRITING
from damagemap.results.places.geography import Geography
from damagemap.results.snapshot import Snapshot
from damagemap.results.store import folder as names
from damagemap.results.store.assessment import GroundChances
from damagemap.results.store.scenes import Scenes
from damagemap.results.store.state import VERSION, RunState
from damagemap.results.summary import Summary
from damagemap.run.migrate.models import open_model
from damagemap.run.migrate.runs import open_store
from damagemap.run.open_run import OpenRun
from damagemap.run.pipeline.assess import assess
from damagemap.run.pipeline.job import Job, Task
from damagemap.run.pipeline.new_run import fingerprints_of, start_run
from damagemap.run.run import Run
from tiles.atomic import write_text
from tiles.errors import InputError

FilePath = str | Path
FIRST_ZONES_SIGN = {"name": "first zones of damagemap"}
OVERWRITE = "Give --overwrite, or another --out"


def open_job(
    task: Task,
    inputs: Inputs,
    settings: Settings | None,
    model: FilePath | None,
    out: Path,
    progress: Progress,
) -> Job:
    """Open and check all files. Inputs that are no files yet are first saved in the run."""
    started, settings = time.perf_counter(), settings or Settings()
    if task == "learn":
        require_supervision(inputs)
    if task == "rank" and not (inputs.pre and inputs.footprints):
        missing = "--footprints" if inputs.pre else "--pre"
        raise InputError(missing, "is missing", "Change is ranked from two scenes and footprints")
    if task == "learn" and settings.learner != "nsu":
        # torch takes seconds to load, so that happens while the files are opened.
        threading.Thread(target=import_module, args=["damagemap.learning.learners.ncpu"]).start()
    base = open_model(model) if model else None
    if base:
        inputs = inputs_for(base, inputs, str(model), needs_finder=task == "apply")
        settings = (settings_to_apply if task == "apply" else settings_to_adapt)(base, settings)
    inputs = inputs.resolved(Path.cwd()).with_paths(partial(kept_in, out / names.UPLOADS))
    inputs = with_fetched_footprints(inputs, out / names.UPLOADS, progress)
    event = open_event(inputs, settings.resolution_m)
    if task == "learn":
        check_teachable(event, settings)
    elif base:  # the imagery is aligned and masked as the model's own was
        parameters = replace(event.pair.parameters, quick_survey=base.quick_survey)
        event = replace(event, pair=replace(event.pair, parameters=parameters))
    content = file_fingerprint(model) if model else None
    opening_s = time.perf_counter() - started
    return Job(event, settings, task, base=base, base_fingerprint=content, opening_s=opening_s)


def map_into(
    job: Job, out: Path, progress: Progress, cluster: Cluster | None = None, *, overwrite: bool
) -> Run:
    """Do the job, and publish it as the run folder `out`."""
    if cluster is None:  # a cluster's head needs no device of its own
        choose_device(job.settings.device)
    is_new, cache = not out.exists(), BlockCache(out / names.CACHE, progress, cluster)
    cache.clock.add_opening(job.opening_s)
    opened = OpenRun(out, store=open_store(out, to_replace=overwrite))
    opened.refuse_outputs(job.event.inputs.local_paths())
    try:
        with opened.command(publish=False) as draft:
            if not overwrite:
                _refuse_other_results(draft.state, job)
            notices = _set_versions_aside(draft.state)
            start_run(draft.state, job)
            show = partial(_write_first_zones, draft.state, progress)
            try:
                receipts = assess(draft.state, replace(job, show_first_zones=show), cache)
            finally:
                if _has_first_zones(out):
                    (out / names.FIRST_ZONES).unlink()
            opened.keep_scenes(draft.state.spec, Scenes(job.event.pair))
            progress(WRITING, 0, 1)
    except InputError:
        if is_new and not any(out.glob(f"{names.CACHE}/*/*.npz")):
            shutil.rmtree(out, ignore_errors=True)
        raise
    # What --overwrite replaces of these is kept under another name.
    manifest = opened.store.manifest
    manifest.checksums = {name: [] for name in names.RESULTS} | manifest.checksums
    opened.save()
    progress(WRITING, 1, 1)
    cache.drop_unused()
    return opened.as_run(receipts + notices)


def _write_first_zones(state: RunState, progress: Progress, surface: GroundChances) -> None:
    """Give people somewhere to look, while the buildings are being outlined."""
    assessment, path = replace(state.assessment, surface=surface), state.folder / names.FIRST_ZONES
    zones = Summary(Snapshot.of(state).shown, Geography(assessment, state.extras), state).zones
    if _has_first_zones(state.folder) or not path.exists():
        write_text(path, json.dumps(FIRST_ZONES_SIGN | json.loads(zones.to_json(to_wgs84=True))))
        progress(f"First zones, all to be checked, are in {path}", 0, 0)


def _has_first_zones(folder: Path) -> bool:
    """Whether the file of that name is damagemap's own."""
    path = folder / names.FIRST_ZONES
    return path.is_file() and path.read_bytes().startswith(
        json.dumps(FIRST_ZONES_SIGN)[:-1].encode()
    )


def _refuse_other_results(state: RunState, job: Job) -> None:
    """Stop if the folder holds results of other inputs. An edited marks file is the same input."""
    folder = state.folder
    if not state.is_started:
        held = [name for name in names.RESULTS if (folder / name).exists()]
        if held:
            raise InputError(folder, f"already holds {', '.join(held)}", OVERWRITE)
        return
    differing = state.spec.fingerprints.differences(fingerprints_of(job))
    changed = [name for name in differing if name in ("pre", "post", "footprints", "model")]
    paths = ("pairs", "aoi", *(("marks", "field_marks") if "marks" in differing else ()))
    before = state.spec.inputs.resolved(state.root)
    changed += [name for name in paths if getattr(before, name) != getattr(job.event.inputs, name)]
    if changed:
        flags = ", ".join(f"--{name.replace('_', '-')}" for name in changed)
        raise InputError(folder, f"holds the results of other inputs ({flags})", OVERWRITE)
    if state.spec.version > 1:
        raise InputError(folder, "has been updated since it was mapped", OVERWRITE)


def _set_versions_aside(state: RunState) -> list[Notice]:
    """Give all versions another folder, before the run starts again at version 1."""
    if not (state.is_started and state.spec.version > 1):
        return []
    folder = f"{names.VERSIONS}-{secrets.token_hex(3)}"
    state.keep_version(f"{folder}/{state.spec.version}")
    for name in state.version_names:
        if name.startswith(f"{names.VERSIONS}/"):
            moved = f"{VERSION}{folder}/{Path(name).name}"
            state.set_facts("version", {VERSION + name: None, moved: state.facts[VERSION + name]})
    return [notice("versions_set_aside", folder=folder)]
