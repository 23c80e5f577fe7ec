"""`export`: a run in another format. Every export is made from the log as it is now."""

import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import geopandas as gpd
import pandas as pd

from damagemap.commands.requests import FLAG_FORMATS, FORMATS, Export, RunFolder, spelt
from damagemap.core.notices import warn
from damagemap.core.progress import Progress, silent
from damagemap.inputs.vectors.tables import column_named, plain
from damagemap.outputs.captions import Captions
from damagemap.outputs.field.field_pack import left_text, write_field_pack
from damagemap.outputs.gis.tables import WRITERS
from damagemap.outputs.package.publication import write_publication
from damagemap.outputs.package.run_zip import run_zip_bytes, write_run_zip, zip_folder
from damagemap.outputs.paper.map_sheet import write_sheet
from damagemap.outputs.publish import failing_clearly
from damagemap.outputs.web.answer_page import write_answer_sheet
from damagemap.outputs.web.web_map import write_web_map
from damagemap.results.looks.contact_sheets import GROUP
from damagemap.results.selection import days_routes, wanted_buildings, with_kept_columns
from damagemap.results.snapshot import Asking
from damagemap.results.store import folder as names
from damagemap.results.store.privacy import require_columns
from damagemap.results.store.sheets import issue_sheet, rows_handed_out
from damagemap.results.summary import Summary
from damagemap.run.open_run import OpenRun, no_finished_run
from tiles.atomic import SCRATCH_PREFIX, flush, locked_scratch, rename, scratch_folder
from tiles.errors import InputError

DRAFT_PREFIX = f"{SCRATCH_PREFIX}export-"


def export(
    run: RunFolder,
    format: str,  # noqa: A002
    out: str | Path,
    *,
    progress: Progress = silent,
    **options: Any,
) -> Path:
    """Write the run in another format, and return the file. `options` are the command's flags."""
    asked, out = Export.of(format=format, **options), Path(out)
    for name in FLAG_FORMATS:
        if asked.given([name]).get(name) and not asked.takes(name):
            formats = (each for each in FORMATS if Export(format=each).takes(name))
            fix = f"Leave it out, or give --format {' or '.join(formats)}"
            raise InputError(spelt(name), f"has no effect on a {asked.format}", fix)
    if FORMATS[asked.format].suffix == ".zip" != out.suffix.lower() and asked.format != "zip":
        out = out.with_name(f"{out.name}.zip")
    opened = OpenRun(run)
    _check_target(opened, out, overwrite=asked.overwrite)
    with locked_scratch(out.parent, DRAFT_PREFIX) as scratch, failing_clearly(out):
        draft = scratch / f"{out.stem}{FORMATS[asked.format].suffix}"
        write_export(opened, asked, draft, progress)
        flush(draft)
        rename(draft, out)
    with suppress(InputError):  # the export is right, even where the run cannot be written
        opened.save()
    return out


def write_export(opened: OpenRun, asked: Export, path: Path, progress: Progress = silent) -> None:
    """Write an export as `path`, which has its format's suffix."""
    summary, family = _summary(opened, asked), FORMATS[asked.format].family
    captions = Captions(summary)
    if family == "table":
        WRITERS[asked.format](_table(summary, asked).reset_index(drop=True), path, captions)
    elif family == "sheet":
        if asked.per_area and not summary.own_areas:
            fix = "Give them to `report --areas` first"
            raise InputError("--per-area", "needs named areas", fix, "no_areas")
        write_sheet(path, captions, opened.require_scenes(), asked.paper, per_area=asked.per_area)
    elif family == "web map":
        write_web_map(path, captions, opened.require_scenes() if asked.imagery else None, progress)
    elif family == "zip":
        state, scenes = opened.view.state, opened.require_scenes()
        require_columns(summary.shown.labels.evidence, asked.keep_columns)
        progress(f"The zip will take about {run_zip_bytes(state, scenes) / 1e6:,.0f} MB", 0, 0)
        write_run_zip(path, state, scenes, asked.keep_columns, progress)
    else:
        with scratch_folder(path.parent) as folder:
            writers = {"package": _write_package, "questions": _write_answer_sheets}
            writers.get(family, _write_field_pack)(opened, asked, folder)
            zip_folder(folder, path)


def _summary(opened: OpenRun, asked: Export) -> Summary:
    return replace(opened.view.summary, lang=asked.lang) if asked.lang else opened.view.summary


def _table(summary: Summary, asked: Export) -> gpd.GeoDataFrame:
    """Return the buildings: all, or those with `only` these statuses, or of one area."""
    for_crews = asked.format == "crew-list"
    if list(map(plain, asked.only)) != ["zones"]:
        table = with_kept_columns(summary.buildings, summary.shown, asked.keep_columns)
        return table[wanted_buildings(summary, asked.only, asked.area, for_crews=for_crews)]
    if asked.area or for_crews:
        fix = "Leave out --area, and choose a format such as gpkg or csv"
        raise InputError("--only zones", "gives a table of all zones", fix)
    return summary.zones


def _write_field_pack(opened: OpenRun, asked: Export, folder: Path) -> None:
    """Write a day's routes, through the buildings where a visit is worth most."""
    summary = _summary(opened, asked)
    routes, left = days_routes(summary, asked.only, asked.area, asked.teams, asked.stops, asked.day)
    write_field_pack(folder, routes, left, Captions(summary), opened.scenes)
    if len(left):
        warn(
            f"{left_text(Captions(summary, 'en'), left)} Once these visits are handed back, the "
            f"next pack goes on from there. Before that, ask for day {asked.day + 1}."
        )


def _write_answer_sheets(opened: OpenRun, asked: Export, folder: Path) -> None:
    """Write a sheet for each volunteer. No building is on two, or on one that is out already."""
    scenes, asking = opened.require_scenes(), Asking(asked.goal, asked.area, asked.alike)
    with opened.recording() as state:
        view = opened.view
        passed = rows_handed_out(state).union(view.damage_map.labels.answers)
        questions = view.to_review(asked.teams * asked.size, asking, passed)
        if not questions:
            raise InputError("The sheets", "have no building left to ask", "Choose another --goal")
        step = GROUP if asked.alike else 1  # a contact sheet's groups stay whole
        size = step * math.ceil(len(questions) / asked.teams / step)
        for start in range(0, len(questions), size):
            style = {"alike": asked.alike, "lang": asked.lang, "for_volunteer": True}
            sheet = issue_sheet(state, "review", questions[start : start + size], **style)
            write_answer_sheet(view, sheet, scenes, folder)


def _write_package(opened: OpenRun, asked: Export, folder: Path) -> None:
    """Write the publication package. Of the user's own columns, it has only the kept ones."""
    summary = opened.view.summary
    columns = pd.DataFrame(columns=summary.buildings.columns.union(summary.areas.columns))
    kept = [column_named(columns, name, "--keep-columns") for name in asked.keep_columns]
    write_publication(folder, Captions(replace(summary, kept_columns=kept, lang=asked.lang)))


def _check_target(opened: OpenRun, out: Path, *, overwrite: bool) -> None:
    state = opened.view.state
    if not opened.view.is_assessed:
        raise no_finished_run(opened.folder)
    names.refuse_overwriting_inputs([out], state.spec.inputs.resolved(state.root).local_paths())
    own = {
        (opened.folder / name).resolve() for name in (names.LOG, *opened.store.manifest.checksums)
    }
    if out.resolve() in own or out.is_dir() or out.resolve().parent == state.root / names.STATE:
        raise InputError(out, "is a folder, or one of the run's own files", "Choose another --out")
    if out.exists() and not overwrite:
        raise InputError(out, "already exists", "Give --overwrite, or another --out")
