"""Map many events from one file. One event's fault does not stop the others."""

import re
import unicodedata
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, model_validator

from damagemap.commands.export import export
from damagemap.commands.fetch import fetch
from damagemap.commands.report import FILES, take_report
from damagemap.commands.requests import FORMATS, Batch, Export, Fetch, Report, Request, Review
from damagemap.commands.review import review
from damagemap.core.config_files import Keys, read_yaml, respell_keys, validate
from damagemap.core.notices import Notice, Severity
from damagemap.core.progress import Progress, silent
from damagemap.core.settings import PRESET_NAMES, PUBLICATION_KEYS, Settings, load_settings
from damagemap.inputs.files import Inputs, listed
from damagemap.learning.blocks.cluster import open_cluster
from damagemap.outputs.package.batch_index import CATALOG, INDEX, SUMMARY, BatchIndex
from damagemap.results.store.assessment import Stage
from damagemap.results.store.folder import REVIEW_SHEET, VERSIONS
from damagemap.results.store.scenes import Scenes
from damagemap.run.first_map import map_into, open_job
from damagemap.run.migrate.runs import open_store
from damagemap.run.open_run import OpenRun
from damagemap.run.pipeline.job import Job, Task
from damagemap.run.pipeline.new_run import fingerprints_of
from damagemap.run.run import Run
from tiles.errors import InputError

LATER_VERBS: dict[str, type[Request]] = {"review": Review, "export": Export}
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


def _read_entries(path: Path) -> dict[str, dict[str, Any]]:
    """Read the events of a batch file, each with the defaults filled in."""
    content = read_yaml(path)
    batch = validate(
        _BatchFile, {"events": content} if isinstance(content, list) else content or {}, path
    )
    listed = batch.events
    if isinstance(listed, dict):
        listed = [{"name": key, **event} for key, event in listed.items()]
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
) -> tuple[Job, Report]:
    """Check one event's keys and files, before any work starts."""

    def located(text: object) -> Path:
        return path.parent / Path(str(text).replace("\\", "/")).expanduser()

    def files(given: Any) -> list[str]:
        """Take files from the batch file's folder. Other words, such as a box, stay."""
        return [str(located(each)) if located(each).exists() else each for each in listed(given)]

    values, source = dict(entry), f"{path}, event {name}"
    config, model = str(values.pop("config", "default")), values.pop("model", None)
    shared = {each.name: values[each.name] for each in Report.flags() if each.name in values}
    shared |= {key: files(shared[key]) for key in FILES if key in shared}
    report = validate(
        Report, {k: v for k, v in shared.items() if k not in ("pre_date", "post_date")}, source
    )
    overrides = {key: values.pop(key) for key in Settings.model_fields if key in values}
    if "weights" in overrides:
        overrides["weights"] = located(overrides["weights"])
    preset = load_settings(config if config.lower() in PRESET_NAMES else located(config))
    settings = validate(Settings, preset.model_dump() | overrides, source)
    for verb, request in LATER_VERBS.items():
        for options in _each(values.pop(verb, [])):
            request.of(**options)
    values = {k: v for k, v in values.items() if k in Inputs.model_fields or k not in shared}
    if "fetch" in values:
        wanted = respell_keys(values.pop("fetch"))
        asked = validate(Fetch, wanted, f"{source}, fetch")
        if not (asked.aoi and asked.event_date):
            raise InputError(f"{source}, fetch", "aoi or event_date is missing", "Give both")
        wanted |= {"aoi": files(asked.aoi), "out": out / name / FETCHED}
        values = fetch(**wanted, progress=progress).model_dump(exclude_none=True) | values
    inputs = validate(Inputs, values, source).resolved(path.parent)
    if not (inputs.has_marks or inputs.pairs or model or (inputs.pre and inputs.footprints)):
        fix = "Add `marks:` or `model:`; or `pre:` and `footprints:`, to rank by change"
        raise InputError(source, "has neither marks nor a model", fix)
    task: Task = "learn" if inputs.has_marks or inputs.pairs else "apply" if model else "rank"
    job = open_job(task, inputs, settings, located(model) if model else None, out / name, progress)
    texts = settings.model_dump(include=set(PUBLICATION_KEYS), exclude_none=True)
    return job, report.model_copy(update=texts | {"event_date": inputs.event_date})


def _each(given: Any) -> list[dict[str, Any]]:
    """Return the options of one request or of several. A bare word is an export's format."""
    several = given if isinstance(given, list) else [given]
    return [respell_keys(each) if isinstance(each, dict) else {"format": each} for each in several]


def _bring_up_to_date(folder: Path, job: Job, report: Report, entry: dict[str, Any]) -> OpenRun:
    """Give a finished run the entry's title, credits and extras; and write what it asks for."""
    opened = OpenRun(folder)
    if (spec := opened.view.state.spec).imagery_version == 1:
        opened.keep_scenes(spec, Scenes(job.event.pair))
    with opened.command() as draft:
        take_report(opened, draft.state, report)
    for options in _each(entry.get("review", [])):
        if not (folder / REVIEW_SHEET).exists():
            review(folder, **options)
    for options in _each(entry.get("export", [])):
        kind = Export.of(**options).format
        file = folder / "exports" / f"{kind}{FORMATS[kind].suffix}"
        options["overwrite"] = True
        export(folder, out=file, **options)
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
    events: str | Path, out: str | Path, *, progress: Progress = silent, **options: Any
) -> list[Outcome]:
    """Map each event into `out/NAME`, skipping those that are up to date.

    Each also gets its sheet. index.html, summary.csv and catalog.json list them all.
    """
    asked, path, out = Batch.of(**options), Path(events), Path(out)
    machine = asked.machine | ({"weights": Path(asked.weights).resolve()} if asked.weights else {})
    entries = {name: entry | machine for name, entry in _read_entries(path).items()}
    index = BatchIndex(out)
    outcomes: dict[str, Outcome] = {}

    def publish(
        name: str, job: Job, report: Report, state: Literal["mapped", "up to date"]
    ) -> None:
        try:
            opened = _bring_up_to_date(out / name, job, report, entries[name])
            index.add(name, state, opened.view.summary, opened.require_scenes())
            outcomes[name] = Outcome(name, state, opened.as_run())
        except Exception as error:
            fail(name, error)

    def fail(name: str, error: Exception) -> None:
        index.add_failure(name, str(entries[name].get("title") or name), error)
        outcomes[name] = Outcome(name, "failed", error=error)

    for done, (name, entry) in enumerate(entries.items(), 1):
        try:
            job, report = _check_entry(path, name, entry, out, progress)
            if _is_finished(out / name, job):
                publish(name, job, report, "up to date")
        except Exception as error:
            fail(name, error)
            progress(f"{name} cannot be mapped: {error}", 0, 0)
        progress("Checking the events", done, len(entries))
    waiting = [name for name in entries if name not in outcomes]
    opening = open_cluster(asked.workers, asked.scheduler, progress) if waiting else nullcontext()
    with opening as cluster, ThreadPoolExecutor(1) as beside:
        publishing: Future[None] | None = None
        for name in waiting:

            def labelled(stage: str, done: int, total: int, name: str = name) -> None:
                progress(f"{name}: {stage}", done, total)

            try:
                # Opened again, so that memory holds one event at a time.
                job, report = _check_entry(path, name, entries[name], out, labelled)
                replace = asked.overwrite or _may_replace(out / name)
                map_into(job, out / name, labelled, cluster, overwrite=replace)
                (out / name / OWNED).touch()
                # It is published while the next is read.
                if publishing:  # so that at most one event waits in memory
                    publishing.result()
                publishing = beside.submit(publish, name, job, report, "mapped")
            except Exception as error:
                fail(name, error)
    index.write(list(entries))
    return [outcomes[name] for name in entries]
