"""An open run in another format. Every export is made from the log as it is now."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import geopandas as gpd
import numpy as np

from damagemap.core.progress import Progress, silent
from damagemap.core.status import GRADES, STATUSES
from damagemap.inputs.vectors.tables import plain
from damagemap.outputs.areas import stored_areas, total_by_area
from damagemap.outputs.captions import CHANGE_TEXTS, metadata_of, readme_text, title_of
from damagemap.outputs.export import WRITERS, Described
from damagemap.outputs.package import package_bytes, write_package
from damagemap.outputs.publish import buildings_table
from damagemap.run.damage_map import PublishedMap
from damagemap.run.evidence.privacy import named_columns, require_columns
from damagemap.session.open_run import OpenRun
from tiles.errors import InputError
from tiles.grid import Array

SHEET_FORMATS = ("pdf", "png")
FORMATS = (*WRITERS, *SHEET_FORMATS, "zip")
SHAPEFILE_NOTE = "The Shapefile cuts long names short; attributes.csv has them whole."


def export_table(
    opened: OpenRun,
    kind: str,
    path: Path,
    only: Sequence[str] = (),
    area: str | None = None,
    kept_columns: Sequence[str] = (),
) -> None:
    """Write the buildings: all, or those with `only` these statuses, or of one area."""
    shown, areas = opened.view.shown, stored_areas(opened.folder)
    table, totals = buildings_table(shown, areas)
    table = _with_kept_columns(table, shown, kept_columns)
    if only:
        table = table[_is_one_of(table, only)]
    if area:
        if plain(area) not in set(totals["area"].map(plain)):
            fix = f"Choose one of {', '.join(totals['area'][:12])}"
            raise InputError("--area", f"cannot be {area!r}", fix)
        table = table[table["area_name"].map(plain) == plain(area)]
    metadata = metadata_of(title_of(opened.folder, shown.record), shown.record)
    readme = readme_text(metadata, shown.record, SHAPEFILE_NOTE)
    WRITERS[kind](
        table.reset_index(drop=True), path, Described(metadata, readme, areas is not None)
    )


def export_sheet(opened: OpenRun, path: Path, paper: str = "a4", *, per_area: bool = False) -> None:
    """Write the map sheet. `path` ends in .pdf or .png."""
    from damagemap.outputs.sheet import PAPERS_IN, write_sheet  # matplotlib takes a second

    if paper not in PAPERS_IN:
        raise InputError("--paper", f"cannot be {paper!r}", f"Choose {' or '.join(PAPERS_IN)}")
    shown, areas = opened.view.shown, stored_areas(opened.folder)
    if per_area and areas is None:
        fix = "Give them to `report --areas` first"
        raise InputError("--per-area", "needs named areas", fix, "no_areas")
    shown = replace(shown, assessment=shown.assessment.with_record(own_areas=areas is not None))
    totals, _ = total_by_area(shown, areas)
    title = title_of(opened.folder, shown.record)
    write_sheet(path, shown, totals, opened.require_scenes(), title, paper, per_area=per_area)


def export_zip(
    opened: OpenRun, path: Path, kept_columns: Sequence[str] = (), progress: Progress = silent
) -> None:
    """Write the whole run with its imagery."""
    view, scenes = opened.view, opened.require_scenes()
    require_columns(view.damage_map.labels.evidence, kept_columns)
    size_mb = package_bytes(opened.folder, view.assessment, scenes) / 1e6
    progress(f"The zip will take about {size_mb:,.0f} MB", 0, 0)
    write_package(path, opened.folder, view.assessment, view.ledger, scenes, kept_columns, progress)


def _with_kept_columns(
    table: gpd.GeoDataFrame, shown: PublishedMap, names: Sequence[str]
) -> gpd.GeoDataFrame:
    """Add the named columns of marks and visits, each from a building's leading mark."""
    require_columns(shown.labels.evidence, names)
    columns: dict[str, Array] = {}
    for row, mark in sorted(shown.labels.evidence, key=lambda each: each.mark.authority):
        for name, value in named_columns(mark.attributes, names).items():
            if row >= 0 and mark.used and value is not None:
                columns.setdefault(name, np.full(len(table), None, object))[row] = str(value)
    taken = set(map(plain, table.columns))
    return table.assign(
        **{f"{n}_visit" if plain(n) in taken else n: values for n, values in columns.items()}
    )


def _is_one_of(table: gpd.GeoDataFrame, only: Sequence[str]) -> Array:
    wanted = {plain(word).replace(" ", "_") for word in only}
    choices = dict.fromkeys((*STATUSES, *GRADES, *CHANGE_TEXTS))
    if unknown := wanted - choices.keys():
        fix = f"Choose among {', '.join(choices)}"
        raise InputError("--only", f"cannot be {min(unknown)!r}", fix)
    return np.asarray(table[["status", "grade", "change"]].isin(wanted).any(axis=1))
