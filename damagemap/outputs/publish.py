"""Write a run's files. All are drafted first; run.json goes in last, and marks them whole."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import geopandas as gpd

from damagemap import run_folder as names
from damagemap.auditing.book import AuditBook
from damagemap.event import Event, open_pair
from damagemap.model import Model, save_model
from damagemap.outputs import raster
from damagemap.outputs.areas import read_areas, stored_areas, total_by_area
from damagemap.outputs.geopackage import write_geopackage
from damagemap.outputs.qgis_project import write_qgis_files
from damagemap.outputs.record import as_result
from damagemap.outputs.report import write_report
from damagemap.outputs.result import UNCHECKED, Result, load_result
from damagemap.outputs.spreadsheet import write_csv
from damagemap.progress import Stopwatch
from damagemap.run_folder import Run
from damagemap.stages import Assessment
from damagemap.survey.workspace import Workspace
from tiles.atomic import move_into_place, scratch_folder
from tiles.errors import InputError
from tiles.grid import crs_name
from tiles.pair import ScenePair

WRITING = "Writing the results"


def publish_assessment(
    folder: Path,
    event: Event,
    assessment: Assessment,
    fingerprints: dict[str, str | None],
    space: Workspace,
) -> Run:
    space.progress(WRITING, 0, 1)
    result = as_result(folder, event, assessment, fingerprints)
    result.record["blocks_computed"] = space.blocks_computed
    run = publish(
        folder,
        result,
        event.pair,
        raster.surveyed_ground(assessment.survey),
        assessment.model,
        clock=space.clock,
    )
    space.progress(WRITING, 1, 1)
    return run


def publish(
    folder: Path,
    result: Result,
    pair: ScenePair | None,
    ground: raster.Ground,
    model: Model | None = None,
    areas: gpd.GeoDataFrame | None = None,
    clock: Stopwatch | None = None,
) -> Run:
    """The caller holds the folder. Without `pair`, the imagery's layers are left as they are."""
    record, stopwatch = dict(result.record), clock or Stopwatch()
    book = AuditBook(folder, result.buildings.anchors, result.probability)
    shown = result.with_audit_answers(book)
    table = shown.table()
    record["audit"] = audit = book.summary(result.threshold)
    if audit and audit["damaged"]:
        table["calibrated_prob"] = table["damage_prob"].where(
            table["source"] != "model", book.calibrated()
        )
    areas = stored_areas(folder) if areas is None else areas
    record |= {
        "threshold": result.threshold,
        "counts": shown.counts(),
        "counts_are": UNCHECKED,
        "not_assessed": table["reason"].value_counts().to_dict(),
        "own_areas": areas is not None,
    }
    shown = replace(shown, record=record)
    totals = total_by_area(shown, areas)
    with scratch_folder(folder, names.RESULTS_DRAFT) as draft, ThreadPoolExecutor(1) as beside:
        with stopwatch.stage("write"):
            rastered = beside.submit(raster.write_raster, draft / names.RASTER, shown, ground)
            write_geopackage(draft / names.GEOPACKAGE, table, result.marks_table(), totals, shown)
            write_csv(totals.drop(columns="geometry"), draft / names.AREA_TABLE)
            write_report(draft / names.REPORT, shown, totals, pair, folder.resolve().name)
            if pair:
                write_qgis_files(draft, folder, shown, pair, crs_name(totals.crs))
            if model:
                save_model(model, draft / names.MODEL)
            rastered.result()
        if clock:
            record["seconds"] = clock.seconds
        (draft / names.RECORD).write_text(
            json.dumps(record, indent=1, ensure_ascii=False), encoding="utf-8"
        )
        _move_in(draft, folder, unfinished_meanwhile=model is not None)
    return Run(folder, record)


def _move_in(draft: Path, folder: Path, *, unfinished_meanwhile: bool) -> None:
    if unfinished_meanwhile:
        (folder / names.RECORD).unlink(missing_ok=True)
    # What GDAL and SQLite keep beside the old files would be applied to the new ones.
    for stale in (f"{names.RASTER}.aux.xml", f"{names.GEOPACKAGE}-wal", f"{names.GEOPACKAGE}-shm"):
        (folder / stale).unlink(missing_ok=True)
    for file in sorted(
        (f for f in draft.rglob("*") if f.is_file()), key=lambda f: f.name == names.RECORD
    ):
        target = folder / file.relative_to(draft)
        target.parent.mkdir(exist_ok=True)
        move_into_place(file, target)


def republish(folder: Path, result: Result, areas: gpd.GeoDataFrame | None = None) -> Run:
    """Write the outputs again with new answers, threshold or areas. It works without the scenes."""
    try:
        pair = open_pair(
            names.stored_inputs(folder, result.record), result.buildings.grid.resolution_m
        )
    except InputError:
        pair = None
    found_buildings = "footprints" not in result.record["inputs"]
    return publish(
        folder,
        result,
        pair,
        raster.stored_ground(folder / names.RASTER, found_buildings),
        areas=areas,
    )


def report(run: str | Path, areas: str | Path | None = None) -> Run:
    """Write the report and the area totals again. `areas` is kept for later reports."""
    folder = names.open_run(run).folder
    with names.exclusive(folder):
        result = load_result(folder)
        return republish(folder, result, read_areas(Path(areas), result) if areas else None)
