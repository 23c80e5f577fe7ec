"""`export`: a run in another format. Every export is made from the log as it is now."""

import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import geopandas as gpd
import pandas as pd

from damagemap.commands.requests import FLAG_FORMATS, FORMATS, Export, RunFolder, spelt
from damagemap.core.progress import Progress, silent
from damagemap.inputs.vectors.tables import column_named, plain
from damagemap.outputs.captions import Captions
from damagemap.outputs.field.field_pack import write_field_pack
from damagemap.outputs.gis.tables import WRITERS
from damagemap.outputs.package.publication import write_publication
from damagemap.outputs.package.run_zip import run_zip_bytes, write_run_zip, zip_folder
from damagemap.outputs.publish import failing_clearly
from damagemap.outputs.web.web_map import write_web_map
from damagemap.results.places.routes import MOST_STOPS
from damagemap.results.selection import wanted_buildings, with_kept_columns
from damagemap.results.store import folder as names
from damagemap.results.store.privacy import require_columns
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
    summary, family = opened.view.summary, FORMATS[asked.format].family
    captions = Captions(summary, asked.lang)
    if family == "table":
        WRITERS[asked.format](_table(summary, asked).reset_index(drop=True), path, captions)
    elif family == "sheet":
        from damagemap.outputs.sheet.map_sheet import write_sheet  # matplotlib takes a second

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
            (_write_package if family == "package" else _write_field_pack)(opened, asked, folder)
            zip_folder(folder, path)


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
    """Write routes through the buildings that are worth a visit, and have had none."""
    summary, teams = opened.view.summary, asked.teams
    table = summary.buildings[wanted_buildings(summary, asked.only, asked.area, for_crews=True)]
    if not {"unsure", "no access"} & set(map(plain, asked.only)):
        table = table.drop(index=list(summary.shown.labels.visits), errors="ignore")
    if not len(table):
        fix = "Choose other buildings with --only or --area"
        raise InputError("The field pack", "has no building that is left to visit", fix)
    if not (fewest := math.ceil(len(table) / MOST_STOPS)) <= teams <= len(table):
        fix = f"Give {fewest:,} to {len(table):,}; or choose buildings with --only or --area"
        raise InputError("--teams", f"cannot be {teams}, for {len(table):,} buildings", fix)
    write_field_pack(folder, table, teams, Captions(summary, asked.lang), opened.scenes)


def _write_package(opened: OpenRun, asked: Export, folder: Path) -> None:
    """Write the publication package. Of the user's own columns, it has only the kept ones."""
    summary = opened.view.summary
    columns = pd.DataFrame(columns=summary.buildings.columns.union(summary.areas.columns))
    kept = [column_named(columns, name, "--keep-columns") for name in asked.keep_columns]
    write_publication(folder, Captions(replace(summary, kept_columns=kept), asked.lang))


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
