"""Map many events from one file. One event's fault does not stop the others."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from pydantic import BaseModel, ConfigDict, model_validator

from damagemap.blocks.cluster import open_runner
from damagemap.core.config_files import Keys, read_yaml, respell_keys, validate
from damagemap.core.progress import Progress, silent
from damagemap.core.settings import PRESET_NAMES, Settings, load_settings
from damagemap.core.status import STATUSES
from damagemap.inputs.files import Inputs
from damagemap.outputs.spreadsheet import write_csv
from damagemap.pipeline import RunSpec, prepare, run_into
from damagemap.run.folder import RESULTS, Run, open_run, read_record
from damagemap.run.record import UNCHECKED
from tiles.errors import InputError

SUMMARY = "summary.csv"
OWNED = ".batch"  # in a run folder that a batch made, and so may redo when its inputs change
FOLDER_NAME = re.compile(r'(?!\.)[^\x00-\x1f<>:"/\\|?*]{1,80}(?<![. ])')  # on every system


@dataclass(frozen=True)
class Outcome:
    """What became of one event. `run` is set unless it failed; `error` only if it did."""

    name: str
    state: Literal["mapped", "up to date", "failed"]
    run: Run | None = None
    error: Exception | None = None


class _BatchFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    defaults: Keys = {}
    events: list[Keys] | dict[str, Keys]

    @model_validator(mode="before")
    @classmethod
    def _in_any_spelling(cls, content: Any) -> Any:
        return respell_keys(content)


def _read_entries(path: Path) -> dict[str, dict[str, Any]]:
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
        if not FOLDER_NAME.fullmatch(name) or name.casefold() in (
            SUMMARY,
            *map(str.casefold, entries),
        ):
            cause = f"event {position} needs a name of its own that can be a folder's, not {name!r}"
            raise InputError(path, cause, "Use letters, digits, spaces and hyphens")
        entries[name] = batch.defaults | entry
    if not entries:
        raise InputError(path, "lists no events", "Add them under `events:`")
    return entries


def _check_entry(path: Path, name: str, entry: dict[str, Any]) -> RunSpec:
    def located(text: object) -> Path:
        return path.parent / Path(str(text).replace("\\", "/")).expanduser()

    values, source = dict(entry), f"{path}, event {name}"
    config, model = str(values.pop("config", "default")), values.pop("model", None)
    overrides = {key: values.pop(key) for key in Settings.model_fields if key in values}
    if "weights" in overrides:
        overrides["weights"] = located(overrides["weights"])
    preset = load_settings(config if config.lower() in PRESET_NAMES else located(config))
    settings = validate(Settings, preset.model_dump() | overrides, source)
    inputs = validate(Inputs, values, source).resolved(path.parent)
    learns = bool(inputs.marks or inputs.pairs)
    if not learns and not model:
        raise InputError(source, "has neither marks nor a model", "Add `marks:` or `model:`")
    return prepare(inputs, settings, located(model) if model else None, learns=learns)


def _finished(folder: Path, spec: RunSpec) -> Run | None:
    try:
        run = open_run(folder)
    except InputError:
        return None
    is_whole = all((folder / name).exists() for name in RESULTS)
    return run if is_whole and read_record(folder).fingerprints == spec.fingerprints else None


def run_batch(
    events: str | Path,
    out: str | Path,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> list[Outcome]:
    """Map each event into `out/NAME`, skipping those that are up to date, and write summary.csv."""
    path, out = Path(events), Path(out)
    entries = _read_entries(path)
    outcomes: dict[str, Outcome] = {}
    for done, (name, entry) in enumerate(entries.items(), 1):
        try:
            if run := _finished(out / name, _check_entry(path, name, entry)):
                outcomes[name] = Outcome(name, "up to date", run)
        except Exception as error:
            outcomes[name] = Outcome(name, "failed", error=error)
            progress(f"{name} cannot be mapped: {error}", 0, 0)
        progress("Checking the events", done, len(entries))
    waiting = [name for name in entries if name not in outcomes]
    with open_runner(workers, scheduler) if waiting else open_runner() as runner:
        for name in waiting:

            def labelled(stage: str, done: int, total: int, name: str = name) -> None:
                progress(f"{name}: {stage}", done, total)

            try:
                # Opened again, so that memory holds one event at a time.
                spec = _check_entry(path, name, entries[name])
                replace = overwrite or (out / name / OWNED).exists()
                run = run_into(spec, out / name, labelled, runner, overwrite=replace)
                (out / name / OWNED).touch()
                outcomes[name] = Outcome(name, "mapped", run)
            except Exception as error:
                outcomes[name] = Outcome(name, "failed", error=error)
    ordered = [outcomes[name] for name in entries]
    write_csv(pd.DataFrame(map(_summary_row, ordered), dtype=object), out / SUMMARY)
    return ordered


def _summary_row(outcome: Outcome) -> dict[str, Any]:
    run = outcome.run
    counts = run.counts if run else dict.fromkeys(STATUSES)
    notes = " ".join(run.warnings) if run else str(outcome.error)
    return {
        "event": outcome.name,
        "state": outcome.state,
        **counts,
        "counts_are": run and UNCHECKED,
        "notes": notes,
    }
