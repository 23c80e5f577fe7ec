"""Write a run's files. All are drafted first; run.json goes in last, and marks them whole."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import geopandas as gpd

from damagemap.core.progress import Stopwatch
from damagemap.inputs.event import open_pair
from damagemap.model.file import save_model
from damagemap.model.model import Model
from damagemap.outputs import raster
from damagemap.outputs.areas import stored_areas, total_by_area
from damagemap.outputs.geopackage import write_geopackage
from damagemap.outputs.qgis_project import write_qgis_files
from damagemap.outputs.report import write_report
from damagemap.outputs.spreadsheet import write_csv
from damagemap.run import folder as names
from damagemap.run.audit.store import AuditStore
from damagemap.run.damage_map import DamageMap
from damagemap.run.folder import Run
from tiles.atomic import move_into_place, scratch_folder
from tiles.errors import InputError
from tiles.grid import crs_name
from tiles.pair import ScenePair

WRITING = "Writing the results"


def publish(
    folder: Path,
    damage_map: DamageMap,
    pair: ScenePair | None,
    coverage: raster.RasterCoverage,
    model: Model | None = None,
    areas: gpd.GeoDataFrame | None = None,
    clock: Stopwatch | None = None,
) -> Run:
    """The caller holds the folder. Without `pair`, the imagery's layers are left as they are."""
    stopwatch = clock or Stopwatch()
    store = AuditStore(folder, damage_map.buildings.anchors, damage_map.probability)
    shown = damage_map.with_audit_answers(store)
    table = shown.table()
    audit = store.summary(damage_map.threshold)
    if audit and audit.damaged:
        table["calibrated_prob"] = table["damage_prob"].where(
            table["source"] != "model", store.calibrated()
        )
    areas = stored_areas(folder) if areas is None else areas
    published = {
        "threshold": damage_map.threshold,
        "counts": shown.counts(),
        "audit": audit,
        "not_assessed": table["reason"].value_counts().to_dict(),
        "own_areas": areas is not None,
    }
    record = damage_map.record.model_copy(update=published)
    shown = replace(shown, record=record)
    totals = total_by_area(shown, areas)
    with scratch_folder(folder, names.RESULTS_DRAFT) as draft, ThreadPoolExecutor(1) as beside:
        with stopwatch.stage("write"):
            rastered = beside.submit(raster.write_raster, draft / names.RASTER, shown, coverage)
            write_geopackage(
                draft / names.GEOPACKAGE, table, damage_map.marks_table(), totals, shown
            )
            write_csv(totals.drop(columns="geometry"), draft / names.AREA_TABLE)
            write_report(draft / names.REPORT, shown, totals, pair, folder.resolve().name)
            if pair:
                write_qgis_files(draft, folder, shown, pair, crs_name(totals.crs))
            if model:
                save_model(model, draft / names.MODEL)
            rastered.result()
        if clock:
            record = record.model_copy(update={"seconds": clock.seconds})
        (draft / names.RECORD).write_text(record.model_dump_json(indent=1), encoding="utf-8")
        _move_in(draft, folder, unfinished_meanwhile=model is not None)
    return Run(folder, record.model_dump(mode="json"))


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


def republish(folder: Path, damage_map: DamageMap, areas: gpd.GeoDataFrame | None = None) -> Run:
    """Write the outputs again with new answers, threshold or areas. It works without the scenes."""
    try:
        pair = open_pair(
            damage_map.record.inputs_from(folder), damage_map.buildings.grid.resolution_m
        )
    except InputError:
        pair = None
    was_searched = not damage_map.record.has_footprints
    return publish(
        folder,
        damage_map,
        pair,
        raster.stored_coverage(folder / names.RASTER, was_searched),
        areas=areas,
    )
