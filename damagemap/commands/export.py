"""`export`: a run in another format."""

from collections.abc import Sequence
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd

from damagemap.core.progress import Progress, silent
from damagemap.core.status import GRADES, STATUSES
from damagemap.inputs.vectors.tables import plain
from damagemap.outputs.areas import stored_areas, total_by_area
from damagemap.outputs.captions import CHANGE_TEXTS, metadata_of, readme_text, title_of
from damagemap.outputs.export import WRITERS, Described
from damagemap.outputs.package import package_bytes, write_package
from damagemap.outputs.publish import as_published
from damagemap.run.audit.store import AUDIT_FILE, SHEET
from damagemap.run.describe import reopen_pair
from damagemap.run.folder import (
    RECORD,
    RESULTS,
    REVIEW_SHEET,
    VIEWER_MARKS,
    open_run,
    read_output_layer,
    read_record,
    refuse_overwriting_inputs,
)
from damagemap.run.layers import load_map
from tiles.atomic import atomic_path
from tiles.errors import InputError
from tiles.grid import Array

SHEET_FORMATS = ("pdf", "png")
FORMATS = (*WRITERS, *SHEET_FORMATS, "zip")


def export(
    run: str | Path,
    format: str,  # noqa: A002
    out: str | Path,
    *,
    only: str | Sequence[str] | None = None,
    area: str | None = None,
    paper: str = "a4",
    per_area: bool = False,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Path:
    """Write the run in another format, and return the file.

    Args:
        run: A run folder.
        format: For the buildings: geojson, shp (zipped), kml, gpx, csv or parquet. For the map
            sheet: pdf or png. For the whole run with its imagery: zip.
        out: The file to write.
        only: Statuses, grades or changes; other buildings are left out.
        area: The name of the one area whose buildings are written.
        paper: The sheet's size, a4 or a3.
        per_area: Whether a PDF gets one more page for each area.
        overwrite: Whether `out` may be replaced.
        progress: Called with a stage's name, the steps done and the steps in all.
    """
    folder = open_run(run).folder
    out = Path(out)
    kind = format.lower()
    if kind not in FORMATS:
        raise InputError("--format", f"cannot be {format!r}", f"Choose one of {', '.join(FORMATS)}")
    if kind not in WRITERS and (only or area):
        raise InputError(
            "--only" if only else "--area",
            f"has no effect on a {kind}",
            f"Choose one of {', '.join(WRITERS)}",
        )
    if per_area and kind != "pdf":
        raise InputError("--per-area", f"has no effect on a {kind}", "Give --format pdf")
    if kind == "shp" and out.suffix.lower() != ".zip":
        out = out.with_name(f"{out.name}.zip")
    _check_target(folder, out, overwrite=overwrite)
    with atomic_path(out) as draft:
        if kind in WRITERS:
            _write_table(folder, kind, draft, only, area)
        elif kind in SHEET_FORMATS:
            _write_sheet(
                folder, draft.with_name(f"sheet.{kind}"), paper.lower(), per_area=per_area
            ).replace(draft)
        else:
            damage_map = load_map(folder)
            pair = reopen_pair(folder, damage_map.record)
            progress(
                f"The zip will take about {package_bytes(folder, damage_map, pair) / 1e6:,.0f} MB",
                0,
                0,
            )
            write_package(draft, folder, damage_map, pair, progress)
    return out


def _check_target(folder: Path, out: Path, *, overwrite: bool) -> None:
    refuse_overwriting_inputs([out], read_record(folder).inputs_from(folder))
    own = {
        (folder / name).resolve()
        for name in (*RESULTS, RECORD, VIEWER_MARKS, SHEET, REVIEW_SHEET, AUDIT_FILE)
    }
    if out.resolve() in own or out.is_dir():
        raise InputError(out, "is a folder, or one of the run's own files", "Choose another --out")
    if out.exists() and not overwrite:
        raise InputError(out, "already exists", "Give --overwrite, or another --out")


def _write_sheet(folder: Path, path: Path, paper: str, *, per_area: bool) -> Path:
    from damagemap.outputs.sheet import PAPERS_IN, write_sheet  # matplotlib takes a second

    if paper not in PAPERS_IN:
        raise InputError("--paper", f"cannot be {paper!r}", f"Choose {' or '.join(PAPERS_IN)}")
    shown = as_published(folder, load_map(folder))
    areas = stored_areas(folder)
    if per_area and areas is None:
        raise InputError("--per-area", "needs named areas", "Give them to `report --areas` first")
    totals, _ = total_by_area(shown, areas)
    write_sheet(
        path,
        shown,
        totals,
        reopen_pair(folder, shown.record),
        title_of(folder, shown.record),
        paper,
        per_area=per_area,
    )
    return path


def _write_table(
    folder: Path, kind: str, path: Path, only: str | Sequence[str] | None, area: str | None
) -> None:
    record = read_record(folder)
    table = open_run(folder).buildings()
    if only:
        table = table[_is_one_of(table, only if isinstance(only, str) else ",".join(only))]
    if area:
        known = table.get("area_name", pd.Series("", table.index)).map(plain)
        names = read_output_layer(folder, "areas")["area"]
        if plain(area) not in set(names.map(plain)):
            raise InputError(
                "--area", f"cannot be {area!r}", f"Choose one of {', '.join(names[:12])}"
            )
        table = table[known == plain(area)]
    metadata = metadata_of(title_of(folder, record), record)
    readme = readme_text(
        metadata, record, "The Shapefile cuts long names short; attributes.csv has them whole."
    )
    WRITERS[kind](
        table.reset_index(drop=True),
        path,
        Described(metadata, readme, record.own_areas and "area_name" in table),
    )


def _is_one_of(table: gpd.GeoDataFrame, only: str) -> Array:
    wanted = {plain(word).replace(" ", "_") for word in only.split(",")}
    choices = dict.fromkeys((*STATUSES, *GRADES, *CHANGE_TEXTS))
    if unknown := wanted - choices.keys():
        raise InputError(
            "--only", f"cannot be {min(unknown)!r}", f"Choose among {', '.join(choices)}"
        )
    columns = ["status", "grade", "change"] if "observed" in table else ["status"]
    return np.asarray(table[columns].isin(wanted).any(axis=1))
