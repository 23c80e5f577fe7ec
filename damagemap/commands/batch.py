"""Map many events from one file. One event's fault does not stop the others."""

import re
import unicodedata
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, model_validator

from damagemap.commands.fetch import fetch
from damagemap.core.config_files import Keys, Text, read_yaml, respell_keys, validate
from damagemap.core.notices import Notice, Severity
from damagemap.core.progress import Progress, silent
from damagemap.core.settings import PRESET_NAMES, Settings, load_settings
from damagemap.inputs.files import Inputs, parse_box
from damagemap.learning.blocks.cluster import open_runner
from damagemap.outputs.package.batch_index import CATALOG, INDEX, SUMMARY, BatchIndex
from damagemap.results.store.assessment import Stage
from damagemap.results.store.folder import VERSIONS
from damagemap.results.store.scenes import Scenes
from damagemap.run.evidence.conflicts import Speaker, record_texts
from damagemap.run.first_map import map_into, open_job
from damagemap.run.migrate.runs import open_store
from damagemap.run.open_run import OpenRun
from damagemap.run.pipeline.extra_files import ExtraFiles, add_extras
from damagemap.run.pipeline.job import Job
from damagemap.run.pipeline.new_run import fingerprints_of
from damagemap.run.run import Run
from tiles.errors import InputError

FETCHED = "fetched"
OWNED = ".batch"  # in a run folder that a batch made, and so may redo when its inputs change
FOLDER_NAME = re.compile(r'(?!\.)[^\x00-\x1f<>:"/\\|?*]{1,80}(?<![. ])')  # on every system


@dataclass(frozen=True)
class Outcome:
    """What became of one event. `run` is set unless it failed; `error` only if it did."""

    name: str
    state: Literal["mapped", "up to date", "failed"]
    run: Run | None = None
    error: Exception | None = None

    @property
    def severe_warnings(self) -> list[str]:
        """The warnings that its map may be wrong as a whole."""
        stored = self.run.record["mapping_notices"] if self.run else []
        notices = map(Notice.model_validate, stored)
        return [str(each) for each in notices if each.severity is Severity.CRITICAL]


class _BatchFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    defaults: Keys = {}
    events: list[Keys] | dict[str, Keys]

    @model_validator(mode="before")
    @classmethod
    def _in_any_spelling(cls, content: Any) -> Any:
        return respell_keys(content)


class _Fetch(BaseModel):
    model_config = ConfigDict(extra="forbid")

    aoi: Text
    event_date: str
    pre: Text | None = None
    post: Text | None = None
    footprints: str = "overture"
    full_resolution: bool = False

    @model_validator(mode="before")
    @classmethod
    def _in_any_spelling(cls, content: Any) -> Any:
        return respell_keys(content)


def _read_entries(path: Path) -> dict[str, dict[str, Any]]:
    """Read the events of a batch file, each with the defaults filled in."""
    content = read_yaml(path)
    batch = validate(
        _BatchFile, {"events": content} if isinstance(content, list) else content or {}, path
    )
    listed = (
        batch.events
        if isinstance(batch.events, list)
        else [{"name": n, **e} for n, e in batch.events.items()]
    )
    entries: dict[str, dict[str, Any]] = {}
    for position, entry in enumerate(listed, 1):
        name = unicodedata.normalize("NFC", str(entry.pop("name", "")))
        taken = (SUMMARY, INDEX, CATALOG, *map(str.casefold, entries))
        if not FOLDER_NAME.fullmatch(name) or name.casefold() in taken:
            cause = f"event {position} needs a name of its own that can be a folder's, not {name!r}"
            raise InputError(path, cause, "Use letters, digits, spaces and hyphens")
        entries[name] = batch.defaults | entry
    if not entries:
        raise InputError(path, "lists no events", "Add them under `events:`")
    return entries


def _check_entry(
    path: Path, name: str, entry: dict[str, Any], out: Path, progress: Progress
) -> Job:
    """Check one event's keys and files, before any work starts."""

    def located(text: object) -> Path:
        return path.parent / Path(str(text).replace("\\", "/")).expanduser()

    values, source = dict(entry), f"{path}, event {name}"
    config = str(values.pop("config", "default"))
    model = values.pop("model", None)
    overrides = {key: values.pop(key) for key in Settings.model_fields if key in values}
    if "weights" in overrides:
        overrides["weights"] = located(overrides["weights"])
    preset = load_settings(config if config.lower() in PRESET_NAMES else located(config))
    settings = validate(Settings, preset.model_dump() | overrides, source)
    validate(ExtraFiles, {k: values.pop(k) for k in ExtraFiles.model_fields if k in values}, source)
    if "fetch" in values:
        wanted = validate(_Fetch, values.pop("fetch"), f"{source}, fetch")
        box = wanted.aoi if parse_box(wanted.aoi) else located(wanted.aoi)
        fetched = fetch(
            box,
            wanted.event_date,
            out / name / FETCHED,
            pre=wanted.pre,
            post=wanted.post,
            footprints=wanted.footprints,
            full_resolution=wanted.full_resolution,
            progress=progress,
        )
        values = fetched.model_dump(exclude_none=True) | {"event_date": wanted.event_date} | values
    inputs = validate(Inputs, values, source).resolved(path.parent)
    model_path = located(model) if model else None
    if inputs.has_marks or inputs.pairs:
        return open_job("learn", inputs, settings, model_path, out / name, progress)
    if model_path:
        return open_job("apply", inputs, settings, model_path, out / name, progress)
    if not (inputs.pre and inputs.footprints):
        fix = "Add `marks:` or `model:`; or `pre:` and `footprints:`, to rank by change"
        raise InputError(source, "has neither marks nor a model", fix)
    return open_job("rank", inputs, settings, None, out / name, progress)


def _bring_up_to_date(folder: Path, job: Job, path: Path, entry: dict[str, Any]) -> OpenRun:
    """Give a finished run the entry's title, credits and extras, and the answers in its log."""
    opened = OpenRun(folder)
    if (spec := opened.view.state.spec).imagery_version == 1:
        opened.keep_scenes(spec, Scenes(job.event.pair))
    extras = ExtraFiles(**{key: entry[key] for key in ExtraFiles.model_fields if key in entry})
    with opened.command() as draft:
        texts = job.settings.model_dump() | {"event_date": job.event.inputs.event_date}
        record_texts(draft.state, Speaker(), texts)
        add_extras(draft.state, opened.scenes, extras.resolved(path.parent), job.event.inputs.crs)
    return opened


def _is_finished(folder: Path, job: Job) -> bool:
    """Whether the folder holds this job's result, or a run that people went on from it to."""
    with suppress(InputError):  # a damaged run is mapped again
        state = open_store(folder).read()
        if state.is_started and not state.spec.fingerprints.differences(fingerprints_of(job)):
            return state.assessment.diagnostics.stage is not Stage.UNMAPPED
    return False


def _may_replace(folder: Path) -> bool:
    """Whether a batch made this run, and nobody has made a later version of it."""
    return (folder / OWNED).exists() and not (folder / VERSIONS).exists()


def run_batch(
    events: str | Path,
    out: str | Path,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> list[Outcome]:
    """Map each event into `out/NAME`, skipping those that are up to date.

    Each also gets its sheet. index.html, summary.csv and catalog.json list them all.
    """
    path, out = Path(events), Path(out)
    entries, index = _read_entries(path), BatchIndex(out)
    outcomes: dict[str, Outcome] = {}

    def publish(name: str, job: Job, state: Literal["mapped", "up to date"]) -> None:
        try:
            opened = _bring_up_to_date(out / name, job, path, entries[name])
            index.add(name, state, opened.view.summary, opened.require_scenes())
            outcomes[name] = Outcome(name, state, opened.as_run())
        except Exception as error:
            fail(name, error)

    def fail(name: str, error: Exception) -> None:
        index.add_failure(name, str(entries[name].get("title") or name), error)
        outcomes[name] = Outcome(name, "failed", error=error)

    for done, (name, entry) in enumerate(entries.items(), 1):
        try:
            job = _check_entry(path, name, entry, out, progress)
            if _is_finished(out / name, job):
                publish(name, job, "up to date")
        except Exception as error:
            fail(name, error)
            progress(f"{name} cannot be mapped: {error}", 0, 0)
        progress("Checking the events", done, len(entries))
    waiting = [name for name in entries if name not in outcomes]
    cluster = open_runner(workers, scheduler, progress) if waiting else open_runner()
    with cluster as runner, ThreadPoolExecutor(1) as beside:
        publishing: Future[None] | None = None
        for name in waiting:

            def labelled(stage: str, done: int, total: int, name: str = name) -> None:
                progress(f"{name}: {stage}", done, total)

            try:
                # Opened again, so that memory holds one event at a time.
                job = _check_entry(path, name, entries[name], out, labelled)
                replace = overwrite or _may_replace(out / name)
                map_into(job, out / name, labelled, runner, overwrite=replace)
                (out / name / OWNED).touch()
                if publishing:  # so that at most one event waits in memory
                    publishing.result()
                publishing = beside.submit(publish, name, job, "mapped")  # while the next is read
            except Exception as error:
                fail(name, error)
    index.write(list(entries))
    return [outcomes[name] for name in entries]
