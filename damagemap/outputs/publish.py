"""Write a run's files. All are drafted first, and then take the old ones' place together."""

import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd
from pyogrio.errors import DataLayerError, DataSourceError
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError

from damagemap.core.columns import AREA_COLUMNS
from damagemap.core.notices import Notice, notice
from damagemap.core.progress import Stopwatch
from damagemap.model.file import save_model
from damagemap.model.model import Model
from damagemap.outputs import raster
from damagemap.outputs.captions import metadata_of
from damagemap.outputs.evidence_tables import conflicts_table, field_check_table
from damagemap.outputs.geopackage import write_geopackage
from damagemap.outputs.qgis_project import write_qgis_files
from damagemap.outputs.report import write_report
from damagemap.outputs.spreadsheet import write_csv
from damagemap.run import edited_files
from damagemap.run import folder as names
from damagemap.run.atomic_commit import move_in
from damagemap.run.audit.sample import current_audit
from damagemap.run.damage_map import PublishedMap
from damagemap.run.evidence.ledger import Ledger
from damagemap.run.evidence_files import audit_text, marks_text
from damagemap.run.extras import save_extras
from damagemap.run.folder import Run, read_record
from damagemap.run.record import RunRecord
from damagemap.run.scenes import Scenes
from damagemap.run.storage import save_assessment
from damagemap.run.versions import keep_version
from damagemap.summary.summary import Summary
from tiles.atomic import scratch_folder, writing
from tiles.errors import InputError

WRITING = "Writing the results"


def publish(
    folder: Path,
    summary: Summary,
    ledger: Ledger,
    scenes: Scenes | None,
    coverage: raster.RasterCoverage,
    model: Model | None = None,
    *,
    clock: Stopwatch | None = None,
    new_version: bool = False,
) -> Run:
    """Write all of a run's files. The caller holds the folder.

    Args:
        folder: The run folder.
        summary: The map and its figures.
        ledger: The log's state that the map was made from.
        scenes: The imagery. Without it, the QGIS project stays as it is.
        coverage: The ground that the raster spans.
        model: A new model; None keeps the one that is there.
        clock: Gets the time that the writing takes.
        new_version: Whether the files that are there are first kept as a version.
    """
    before, shown = _earlier_record(folder), summary.shown
    with failing_clearly(folder):
        if before:
            untouched = () if scenes else (names.QGIS_PROJECT,)
            rewritten = [name for name in edited_files.EDITABLE if name not in untouched]
            edited_files.keep_edited_files(folder, before, rewritten)
    notices = shown.record.publication_notices + folder_notices(folder, shown, scenes)
    record = shown.record.relocated(folder, folder).model_copy(
        update={"publication_notices": notices}
    )
    shown = replace(shown, assessment=replace(shown.assessment, record=record))
    with scratch_folder(folder, names.RESULTS_DRAFT) as draft, failing_clearly(folder):
        with (clock or Stopwatch()).stage("write"):
            _write_outputs(draft, folder, replace(summary, shown=shown), scenes, coverage)
            _write_evidence(draft, shown, ledger)
            save_assessment(shown.assessment, draft)
            save_extras(summary.extras, draft)
            if model:
                save_model(model, draft / names.MODEL)
            if before and not scenes:
                _keep_pictured_report(draft, folder, before)
            if new_version:
                keep_version(folder, draft)
        checksums = (before.checksums if before else {}) | edited_files.checksums(draft)
        seconds = clock.seconds if clock else record.seconds
        record = record.model_copy(update={"checksums": checksums, "seconds": seconds})
        (draft / names.RECORD).write_text(record.model_dump_json(indent=1), encoding="utf-8")
        move_in(draft, folder, names.RECORD)
    return Run(folder, record.model_dump(mode="json"))


def folder_notices(folder: Path, shown: PublishedMap, scenes: Scenes | None) -> list[Notice]:
    """Tell of edited files that were kept, and of scenes that are not at hand."""
    notices = edited_files.edited_file_notices(folder)
    if scenes is None:
        return [*notices, notice("scenes_missing")]
    for version in range(1, shown.record.imagery_version):
        count = int((shown.imagery_version == version).sum())
        if count and version not in scenes.earlier:
            date = shown.record.date_of(version) or f"imagery version {version}"
            notices.append(notice("earlier_scene_missing", date=date, count=count))
    return notices


def _write_outputs(
    draft: Path,
    folder: Path,
    summary: Summary,
    scenes: Scenes | None,
    coverage: raster.RasterCoverage,
) -> None:
    """Write every output into the draft folder."""
    shown, areas = summary.shown, summary.areas.drop(columns="geometry")
    ours = [name for name in AREA_COLUMNS if name in areas]
    facilities = summary.facilities
    tables = {
        names.AREA_TABLE: areas,
        names.AREA_COLUMNS: pd.DataFrame({"column": ours, "meaning": map(AREA_COLUMNS.get, ours)}),
        names.PARENT_TABLE: pd.DataFrame() if summary.parents is None else summary.parents,
        names.FACILITY_TABLE: pd.DataFrame(facilities.drop(columns="geometry")).assign(
            latitude=facilities.geometry.y.round(7), longitude=facilities.geometry.x.round(7)
        ),
        names.CONFLICTS: conflicts_table(shown),
        names.FIELD_CHECK: field_check_table(shown),
    }
    with ThreadPoolExecutor(2) as beside:
        metadata = metadata_of(summary)
        others = [
            beside.submit(raster.write_raster, draft / names.RASTER, shown, coverage, metadata),
            beside.submit(write_report, draft / names.REPORT, summary, scenes),
        ]
        write_geopackage(draft / names.GEOPACKAGE, summary)
        for name, rows in tables.items():
            if len(rows) or name == names.AREA_TABLE or (folder / name).exists():
                write_csv(rows, draft / name)
        if scenes:
            write_qgis_files(draft, folder, summary, scenes)
        for other in others:
            other.result()


def _write_evidence(draft: Path, shown: PublishedMap, ledger: Ledger) -> None:
    (draft / names.VIEWER_MARKS).write_text(marks_text(shown.labels.evidence), encoding="utf-8")
    if audit := current_audit(shown, ledger):
        (draft / names.AUDIT_FILE).write_text(audit_text(audit, shown), encoding="utf-8")


def _earlier_record(folder: Path) -> RunRecord | None:
    with suppress(InputError):
        return read_record(folder)
    return None


def _keep_pictured_report(draft: Path, folder: Path, before: RunRecord) -> None:
    """Keep the last report that was written with the scenes at hand."""
    had_scenes = all(each.code != "scenes_missing" for each in before.publication_notices)
    if had_scenes and (folder / names.REPORT).exists():
        shutil.copyfile(folder / names.REPORT, draft / names.EARLIER_REPORT)


@contextmanager
def failing_clearly(folder: Path) -> Iterator[None]:
    """Turn a failed write, by GDAL too, into one clear error."""
    with writing(folder):
        try:
            yield
        except (DataSourceError, DataLayerError, RasterioError, CPLE_BaseError) as error:
            raise OSError(str(error)) from error
