"""From the start page's form to a new run folder."""

import itertools
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

from damagemap.commands.requests import Map
from damagemap.commands.viewer.run_list import find_runs, is_taken
from damagemap.commands.viewer.uploads import (
    TYPED_FIELDS,
    left_out_of_scene,
    safe_name,
    take_layer,
    take_scene,
    typed_options,
)
from damagemap.core.fingerprints import fingerprint
from damagemap.core.notices import notice
from damagemap.core.progress import silent
from damagemap.core.settings import Settings
from damagemap.inputs.event import Event, open_event, pair_notices, read_area
from damagemap.inputs.files import FOOTPRINT_SERVICES, Inputs, Reading, parse_box
from damagemap.inputs.labels import Evidence, label_buildings
from damagemap.inputs.open_data.footprints import with_fetched_footprints
from damagemap.results.store import folder as names
from damagemap.results.store.log import Store
from damagemap.run.evidence.files import take_in_files
from damagemap.run.evidence.placing import place_entries
from damagemap.run.pipeline.job import Job
from damagemap.run.pipeline.new_run import start_run
from tiles.atomic import scratch_folder
from tiles.errors import InputError

SCENES = ("pre", "post")
LAYERS = ("footprints", "marks")
REPEAT_S = 60
Form = dict[str, Any]


class RunMaker:
    def __init__(self, runs: Path, scratch: Path, fetch: Callable[..., Inputs]) -> None:
        self._runs = runs
        self._fetch = fetch
        self._scratch = scratch
        self._lock = threading.Lock()
        self.progress: dict[str, Any] = {}  # of the latest fetch
        self._made: dict[str, tuple[Path, float]] = {}

    def check(self, form: Form) -> Event:
        with scratch_folder(self._scratch) as draft:
            event = _opened(form, draft, fetching=False)
        return replace(event, notices=event.notices + pair_notices(event.pair))

    def from_uploads(self, form: Form) -> Path:
        return self._create(form, lambda draft: _opened(form, draft, fetching=True))

    def from_open_data(self, form: Form) -> Path:
        def fetched(draft: Path) -> Event:
            # Kept if it fails, so that the next try resumes.
            folder = self._scratch / fingerprint({key: form[key] for key in form.keys() - {"name"}})
            choices = {side: ",".join(form[side] or ["none"]) for side in SCENES}
            choices["footprints"] = form["footprints"]
            self._report("Asking the catalogs", 0, 0)
            inputs = self._fetch(
                typed_box(form), form["event_date"], folder, progress=self._report, **choices
            )
            kept = folder.rename(draft / names.UPLOADS)
            return open_event(
                inputs.with_paths(lambda path: str(kept / Path(path).name)), Settings().resolution_m
            )

        return self._create(form, fetched)

    def box_of_upload(self, files: list[str]) -> str:
        """Return the box around an uploaded layer, as west, south, east and north."""
        with scratch_folder(self._scratch) as draft:
            area = read_area(
                str(take_layer([Path(file) for file in files], draft / "area")), None, Reading()
            )
        return ", ".join(f"{side:.5f}" for side in area.bounds)

    def _report(self, stage: str, done: int, total: int) -> None:
        self.progress = {"stage": stage, "done": done, "total": total}

    def _create(self, form: Form, fill: Callable[[Path], Event]) -> Path:
        name = (form["name"] or "").strip()[:80] or f"Map of {date.today()}"
        key = fingerprint(form)
        with self._lock, scratch_folder(self._scratch) as draft:
            folder, when = self._made.get(key, (draft, 0))
            if time.time() - when < REPEAT_S and folder.exists():  # a double click
                return folder
            event = fill(draft)
            stem = safe_name(name).rstrip(". ")
            endings = ("" if n == 1 else f" ({n})" for n in itertools.count(1))
            runs = find_runs(self._runs)
            free = (each for each in endings if not (self._runs / f"{stem}{each}").exists())
            ending = next(each for each in free if not is_taken(name + each, runs))
            start_unmapped(draft, event, name + ending)
            self._made[key] = draft.rename(self._runs / f"{stem}{ending}"), time.time()
            return self._made[key][0]


def start_unmapped(folder: Path, event: Event, name: str) -> None:
    """Make the folder a run that holds the event and its marks, and has no map yet."""
    if event.footprints is None:
        evidence = [Evidence(-1, mark._replace(area=None)) for mark in event.marks.items]
    else:
        evidence = label_buildings(event.marks, event.footprints).evidence
    with Store(folder).commit() as state:
        start_run(state, Job(event, Settings()))
        place_entries(state, state.assessment.buildings, state.assessment.numbering)
        take_in_files(state, event.inputs, event.marks, evidence)
        state.set_facts("name", {"name": name})


def typed_box(form: Form) -> str:
    """Return the form's box. It must be numbers, because a page may name no file or address."""
    if not parse_box(form["aoi"] or ""):
        raise InputError("--aoi", "is not four numbers", "Type west, south, east, north in degrees")
    return str(form["aoi"])


def _opened(form: Form, folder: Path, *, fetching: bool) -> Event:
    """Move the form's files into the folder, and open them as an event."""
    if not form["post"]:
        raise InputError("After", "has no file yet", "Upload the scene from after the event")
    values: dict[str, Any] = typed_options(Map, {name: form.get(name) for name in TYPED_FIELDS})
    values["fill_gaps"] = form.get("fill_gaps") or None
    notes = []
    for name in filter(form.get, (*SCENES, *LAYERS)):
        files = [Path(file) for file in form[name]]
        take = take_scene if name in SCENES else take_layer
        values[name] = take(files, folder / names.UPLOADS / name)
        if name in SCENES and (unused := left_out_of_scene(files)):
            notes.append(notice("uploads_unused", files=", ".join(f.name for f in unused[:10])))
    inputs = Inputs(**values, event_date=(form.get("event_date") or "").strip() or None)
    if (service := form.get("service")) in FOOTPRINT_SERVICES and not inputs.footprints:
        if fetching:
            inputs = with_fetched_footprints(
                inputs.model_copy(update={"footprints": service}), folder / names.UPLOADS, silent
            )
        else:
            notes.append(notice("footprints_fetched_later"))
    event = open_event(inputs, Settings().resolution_m)
    return replace(event, notices=notes + event.notices)
