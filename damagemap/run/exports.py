"""An open run in another format. Every export is made from the log as it is now."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd

from damagemap.core.progress import Progress, silent
from damagemap.core.status import CHANGES, GRADES, STATUSES
from damagemap.inputs.vectors.tables import column_named, plain
from damagemap.outputs.captions import Captions
from damagemap.outputs.field.field_pack import write_field_pack
from damagemap.outputs.gis.tables import WRITERS
from damagemap.outputs.package.publication import write_publication
from damagemap.outputs.package.run_zip import run_zip_bytes, write_run_zip, zip_folder
from damagemap.outputs.web.web_map import write_web_map
from damagemap.results.places.routes import MOST_STOPS
from damagemap.results.published_map import PublishedMap
from damagemap.results.store.privacy import named_columns, require_columns
from damagemap.results.summary import Summary
from damagemap.run.open_run import OpenRun
from tiles.atomic import scratch_folder
from tiles.errors import InputError
from tiles.grid import Array

SHEET_FORMATS = ("pdf", "png")
FORMATS = (*WRITERS, *SHEET_FORMATS, "html", "zip", "field-pack", "package")
ZONES = "zones"


def export_table(
    opened: OpenRun,
    kind: str,
    path: Path,
    only: Sequence[str] = (),
    area: str | None = None,
    kept_columns: Sequence[str] = (),
    lang: str | None = None,
) -> None:
    """Write the buildings: all, or those with `only` these statuses, or of one area."""
    summary = opened.view.summary
    if list(map(plain, only)) == [ZONES]:
        if area or kind == "crew-list":
            fix = "Leave out --area, and choose a format such as gpkg or csv"
            raise InputError("--only zones", "gives a table of all zones", fix)
        table = summary.zones
    else:
        table = _with_kept_columns(summary.buildings, summary.shown, kept_columns)
        table = table[_is_wanted(summary, only, area, for_crews=kind == "crew-list")]
    WRITERS[kind](table.reset_index(drop=True), path, Captions(summary, lang))


def export_field_pack(
    opened: OpenRun,
    path: Path,
    teams: int,
    only: Sequence[str] = (),
    area: str | None = None,
    lang: str | None = None,
) -> None:
    """Write routes through the buildings that are worth a visit, and have had none."""
    summary = opened.view.summary
    table = summary.buildings[_is_wanted(summary, only, area, for_crews=True)]
    if not {"unsure", "no access"} & set(map(plain, only)):
        table = table.drop(index=list(summary.shown.labels.visits), errors="ignore")
    if not len(table):
        fix = "Choose other buildings with --only or --area"
        raise InputError("The field pack", "has no building that is left to visit", fix)
    if not (fewest := math.ceil(len(table) / MOST_STOPS)) <= teams <= len(table):
        fix = f"Give {fewest:,} to {len(table):,}; or choose buildings with --only or --area"
        raise InputError("--teams", f"cannot be {teams}, for {len(table):,} buildings", fix)
    with scratch_folder(path.parent) as folder:
        write_field_pack(folder, table, teams, Captions(summary, lang), opened.scenes)
        zip_folder(folder, path)


def export_package(
    opened: OpenRun, path: Path, kept_columns: Sequence[str] = (), lang: str | None = None
) -> None:
    """Write the publication package. Of the user's own columns, it has only the kept ones."""
    summary = opened.view.summary
    columns = pd.DataFrame(columns=summary.buildings.columns.union(summary.areas.columns))
    kept = [column_named(columns, name, "--keep-columns") for name in kept_columns]
    with scratch_folder(path.parent) as folder:
        captions = Captions(replace(summary, kept_columns=kept), lang)
        write_publication(folder, captions)
        zip_folder(folder, path)


def export_sheet(
    opened: OpenRun,
    path: Path,
    paper: str = "a4",
    lang: str | None = None,
    *,
    per_area: bool = False,
) -> None:
    """Write the map sheet. `path` ends in .pdf or .png."""
    from damagemap.outputs.sheet.map_sheet import (  # matplotlib takes a second
        PAPERS_IN,
        write_sheet,
    )

    if paper not in PAPERS_IN:
        raise InputError("--paper", f"cannot be {paper!r}", f"Choose {' or '.join(PAPERS_IN)}")
    summary = opened.view.summary
    if per_area and not summary.own_areas:
        fix = "Give them to `report --areas` first"
        raise InputError("--per-area", "needs named areas", fix, "no_areas")
    write_sheet(path, Captions(summary, lang), opened.require_scenes(), paper, per_area=per_area)


def export_web_map(
    opened: OpenRun,
    path: Path,
    lang: str | None = None,
    progress: Progress = silent,
    *,
    imagery: bool = False,
) -> None:
    """Write the web map, with or without the imagery."""
    scenes = opened.require_scenes() if imagery else None
    write_web_map(path, Captions(opened.view.summary, lang), scenes, progress)


def export_zip(
    opened: OpenRun, path: Path, kept_columns: Sequence[str] = (), progress: Progress = silent
) -> None:
    """Write the whole run with its imagery."""
    view, scenes = opened.view, opened.require_scenes()
    require_columns(view.damage_map.labels.evidence, kept_columns)
    size_mb = run_zip_bytes(view.state, scenes) / 1e6
    progress(f"The zip will take about {size_mb:,.0f} MB", 0, 0)
    write_run_zip(path, view.state, scenes, kept_columns, progress)


def _is_wanted(
    summary: Summary, only: Sequence[str], area: str | None, *, for_crews: bool
) -> Array:
    """Choose among the buildings. By default, crews get those that may be damaged."""
    table = summary.buildings
    rows, is_wanted = table.index, np.ones(len(table), bool)
    if only:
        is_wanted = _is_one_of(table, only)
    elif for_crews:
        is_wanted = _is_one_of(table, ["damaged", "uncertain"]) & summary.shown.in_area[rows]
        is_facility = np.isin(rows, summary.geography.facility_rows)
        is_wanted |= is_facility & _is_one_of(table, ["not_assessed"])
    if area:
        return is_wanted & np.isin(summary.geography.area_of[rows], _areas_called(summary, area))
    return is_wanted


def _with_kept_columns(
    table: gpd.GeoDataFrame, shown: PublishedMap, names: Sequence[str]
) -> gpd.GeoDataFrame:
    """Add the named columns of marks and visits, each from a building's leading mark."""
    require_columns(shown.labels.evidence, names)
    columns: dict[str, Array] = {}
    for row, mark in sorted(shown.labels.evidence, key=lambda each: each.mark.authority):
        for name, value in named_columns(mark.attributes, names).items():
            if row >= 0 and mark.used and value is not None:
                columns.setdefault(name, np.full(len(shown), None, object))[row] = str(value)
    taken = set(map(plain, table.columns))
    return table.assign(
        **{
            f"{n}_visit" if plain(n) in taken else n: values[table.index]
            for n, values in columns.items()
        }
    )


def _is_one_of(table: gpd.GeoDataFrame, only: Sequence[str]) -> Array:
    wanted = {plain(word).replace(" ", "_") for word in only}
    choices = dict.fromkeys((*STATUSES, *GRADES, *CHANGES, "unsure", "no_access"))
    if unknown := wanted - choices.keys():
        fix = f"Choose among {', '.join(choices)}"
        raise InputError("--only", f"cannot be {min(unknown)!r}", fix)
    is_wanted = table[["status", "grade", "change"]].isin(wanted).any(axis=1)
    if "visit" in table:
        is_wanted |= table["visit"].isin(wanted & {"unsure", "no_access"})
    return np.asarray(is_wanted)


def _areas_called(summary: Summary, name: str) -> list[int]:
    """Return the area with this code or name; or else all areas of the parent with it."""
    areas = summary.areas
    for column in ("area_code", "area", "parent_code", "parent"):
        known = areas[column].dropna()
        for is_called in (known == name, known.map(plain) == plain(name)):
            if is_called.any():
                return list(known.index[is_called])
    similar = areas["area"][areas["area"].map(plain).str.startswith(plain(name))]
    fix = f"Choose one of {', '.join((similar if len(similar) else areas['area'])[:12])}"
    raise InputError("--area", f"cannot be {name!r}", fix)
