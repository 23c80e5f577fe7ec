"""Write a run's files. All are drafted first, and then take the old ones' place together."""

import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pyogrio

from damagemap.core.progress import Stopwatch
from damagemap.core.status import Status
from damagemap.model.file import save_model
from damagemap.model.model import Model
from damagemap.outputs import raster
from damagemap.outputs.areas import stored_areas, total_by_area
from damagemap.outputs.captions import metadata_of, title_of
from damagemap.outputs.evidence_tables import conflicts_table, field_check_table
from damagemap.outputs.geopackage import write_geopackage
from damagemap.outputs.qgis_project import write_qgis_files
from damagemap.outputs.report import write_report
from damagemap.outputs.spreadsheet import write_csv
from damagemap.run import folder as names
from damagemap.run.audit.applying import with_audit
from damagemap.run.audit.store import AuditStore
from damagemap.run.counting import estimate_of
from damagemap.run.damage_map import REASONS, DamageMap
from damagemap.run.describe import reopen_pair
from damagemap.run.folder import Run, read_record
from damagemap.run.layers import buildings_layer
from damagemap.run.moving_in import move_in
from damagemap.run.record import AUDITED, UNCHECKED
from damagemap.run.versions import keep_version
from tiles.atomic import scratch_folder, writing
from tiles.errors import InputError
from tiles.grid import crs_name
from tiles.pair import ScenePair

WRITING = "Writing the results"
DORMANT_AUDIT = (
    "This folder holds an audit of another area or of earlier imagery, so it is not applied. It is "
    "kept, and applies again when the same buildings are mapped from the same imagery."
)
NO_SCENES = (
    "The scenes have moved or changed, so this report has no pictures. The last one with pictures "
    f"is kept as {names.EARLIER_REPORT}. Put the scenes back, or map again."
)


def as_published(folder: Path, damage_map: DamageMap, notices: Sequence[str] = ()) -> DamageMap:
    """With the audit applied, and with the figures that every output then shares in its record."""
    store = AuditStore(folder, damage_map)
    shown, audit = with_audit(damage_map, store.read())
    counted = {
        "Buildings where people disagree, and the model's word stands": shown.labels.disputed.sum(),
        "Buildings to review, because a later image disagrees with a person": len(
            shown.to_recheck()
        ),
    }
    notices = [*notices, *(f"{what}: {count:,}." for what, count in counted.items() if count)]
    if store.is_dormant:
        notices.append(DORMANT_AUDIT)
    unassessed = shown.quality[shown.verdicts() == Status.NOT_ASSESSED]
    estimate = estimate_of(shown, audit)
    figures = {
        "threshold": shown.threshold,
        "estimate": estimate,
        "counts": shown.counts(),
        "grades": shown.grade_counts(),
        "changes": dict(Counter(filter(None, shown.changes()))),
        "counts_are": AUDITED if estimate.basis == "audit" else UNCHECKED,
        "audit": audit,
        "not_assessed": {
            REASONS[q]: n for q, n in Counter(unassessed.tolist()).most_common() if q in REASONS
        },
        "warnings": [*damage_map.record.warnings, *notices],
        "notices": notices,
    }
    return replace(shown, record=damage_map.record.model_copy(update=figures))


def publish(
    folder: Path,
    damage_map: DamageMap,
    pair: ScenePair | None,
    coverage: raster.RasterCoverage,
    model: Model | None = None,
    areas: gpd.GeoDataFrame | None = None,
    clock: Stopwatch | None = None,
    *,
    new_version: bool = False,
    notices: Sequence[str] = (),
) -> Run:
    """The caller holds the folder. Without `pair`, the imagery's layers are left as they are."""
    stopwatch = clock or Stopwatch()
    shown = as_published(folder, damage_map, notices if pair else [*notices, NO_SCENES])
    areas = stored_areas(folder) if areas is None else areas
    record = shown.record.model_copy(update={"own_areas": areas is not None})
    shown = replace(shown, record=record)
    totals, area_names = total_by_area(shown, areas)
    table = buildings_layer(shown).assign(area_name=pd.array(area_names, "string"))
    title = title_of(folder, record)
    metadata = metadata_of(title, record)
    tables = {names.CONFLICTS: conflicts_table(shown), names.FIELD_CHECK: field_check_table(shown)}
    with scratch_folder(folder, names.RESULTS_DRAFT) as draft, ThreadPoolExecutor(2) as beside:
        with stopwatch.stage("write"), _failing_clearly(folder):
            others = [
                beside.submit(raster.write_raster, draft / names.RASTER, shown, coverage, metadata),
                beside.submit(write_report, draft / names.REPORT, shown, totals, pair, title),
            ]
            write_geopackage(draft / names.GEOPACKAGE, shown, table, totals, metadata)
            write_csv(totals.drop(columns="geometry"), draft / names.AREA_TABLE)
            for name, rows in tables.items():
                if len(rows) or (folder / name).exists():
                    write_csv(rows, draft / name)
            if pair:
                write_qgis_files(draft, folder, shown, pair, crs_name(totals.crs), title)
            elif (folder / names.RECORD).exists() and NO_SCENES not in read_record(folder).notices:
                with suppress(FileNotFoundError):
                    shutil.copyfile(folder / names.REPORT, draft / names.EARLIER_REPORT)
            if model:
                save_model(model, draft / names.MODEL)
            if new_version:
                keep_version(folder, draft)
            for other in others:
                other.result()
        if clock:
            record = record.model_copy(update={"seconds": clock.seconds})
        with writing(folder):
            (draft / names.RECORD).write_text(record.model_dump_json(indent=1), encoding="utf-8")
            move_in(draft, folder, names.RECORD)
    return Run(folder, record.model_dump(mode="json"))


@contextmanager
def _failing_clearly(folder: Path) -> Iterator[None]:
    with writing(folder):
        try:
            yield
        except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
            raise OSError(str(error)) from error


def republish(
    folder: Path,
    damage_map: DamageMap,
    areas: gpd.GeoDataFrame | None = None,
    notices: Sequence[str] = (),
) -> Run:
    """Write the outputs again with new answers, threshold or areas. It works without the scenes."""
    try:
        pair = reopen_pair(folder, damage_map.record)
    except InputError:
        pair = None
    coverage = raster.stored_coverage(folder / names.RASTER, not damage_map.record.has_footprints)
    return publish(folder, damage_map, pair, coverage, areas=areas, notices=notices)
