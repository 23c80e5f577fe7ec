"""Write a run's outputs. They follow from its state, and nothing ever reads them back."""

import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pandas as pd
from pyogrio.errors import DataLayerError, DataSourceError
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError

from damagemap.core.columns import AREA_COLUMNS
from damagemap.core.notices import Notice, notice
from damagemap.derive.snapshot import Snapshot
from damagemap.derive.summary import Summary
from damagemap.outputs.captions import metadata_of
from damagemap.outputs.evidence_files import evidence_texts
from damagemap.outputs.evidence_tables import conflicts_table, field_check_table
from damagemap.outputs.geopackage import write_geopackage
from damagemap.outputs.manifest import (
    EDITABLE,
    MANIFEST,
    Manifest,
    checksum,
    edited_file_notices,
    keep_if_edited,
)
from damagemap.outputs.qgis_project import write_qgis_files
from damagemap.outputs.raster import write_raster
from damagemap.outputs.record import run_record
from damagemap.outputs.replacing import Move, moved_in
from damagemap.outputs.report import write_report
from damagemap.outputs.spreadsheet import write_csv
from damagemap.store import folder as names
from damagemap.store.scenes import Scenes
from tiles.atomic import link_or_copy, writing

WRITING = "Writing the results"
# An output that has nothing to say is not left from before.
OPTIONAL = (
    names.MODEL, names.PARENT_TABLE, names.FACILITY_TABLE, names.CONFLICTS, names.FIELD_CHECK,
    names.GROUND_SHEET,
)  # fmt: skip


def write_outputs(draft: Path, folder: Path, view: Snapshot, scenes: Scenes | None) -> None:
    """Write all outputs of the run in `folder` into the folder `draft`.

    Without the scenes, the QGIS project is not among them.
    """
    before = Manifest.read(folder)
    with failing_clearly(folder):
        for name in EDITABLE:
            if scenes or name != names.QGIS_PROJECT:
                keep_if_edited(folder / name, before.checksums, draft)
        if not scenes and before.had_scenes and (folder / names.REPORT).exists():
            link_or_copy(folder / names.REPORT, draft / names.EARLIER_REPORT)  # for its pictures
        others = set(draft.iterdir())
        for name, text in evidence_texts(view).items():
            (draft / name).write_text(text, encoding="utf-8")
        if view.is_assessed:
            notices = folder_notices(view, scenes, folder, draft)
            _write_map(draft, folder, replace(view.summary, more_notices=notices), scenes)
        checksums = [checksum(draft / name) for name in EDITABLE if (draft / name).exists()]
        if not scenes and (project := folder / names.QGIS_PROJECT).exists():
            checksums += {checksum(project)} & set(before.checksums)
        manifest = Manifest(
            stamp=view.state.stamp,
            files=sorted(file.name for file in set(draft.iterdir()) - others),
            checksums=checksums,
            had_scenes=scenes is not None,
        )
        (draft / MANIFEST).write_text(manifest.model_dump_json(), encoding="utf-8")


@contextmanager
def published(draft: Path, folder: Path, removed: Sequence[str] = ()) -> Iterator[None]:
    """Move a draft's files into the run. They stay only if the block ends without an error."""
    files = sorted(file for file in draft.rglob("*") if file.is_file())
    files.sort(key=lambda file: (file == draft / MANIFEST, file == draft / names.RECORD))
    moves: list[Move] = [(file, folder / file.relative_to(draft)) for file in files]
    if has_outputs := (draft / MANIFEST).exists():
        removed = [*removed, *OPTIONAL]
    gone = (folder / name for name in removed if not (draft / name).exists())
    moves[:0] = [(None, file) for file in gone if file.exists()]
    if has_outputs:
        # After a kill, this says that the outputs show no state, and that none was edited.
        meanwhile, known = draft / ".moving", Manifest.read(folder).checksums
        with writing(folder):
            manifest = Manifest(checksums=known + Manifest.read(draft).checksums)
            meanwhile.write_text(manifest.model_dump_json(), encoding="utf-8")
        moves.insert(0, (meanwhile, folder / MANIFEST))
    with moved_in(moves, draft / ".kept"):
        yield


def folder_notices(view: Snapshot, scenes: Scenes | None, *folders: Path) -> list[Notice]:
    """Tell of edited files that were kept, and of scenes that are not at hand."""
    notices, spec = edited_file_notices(*folders), view.state.spec
    if scenes is None:
        return [*notices, notice("scenes_missing")]
    for version in range(1, spec.imagery_version):
        count = int((view.shown.imagery_version == version).sum())
        if count and version not in scenes.earlier:
            date = spec.date_of(version) or f"imagery version {version}"
            notices.append(notice("earlier_scene_missing", date=date, count=count))
    return notices


def summary_tables(summary: Summary) -> dict[str, pd.DataFrame]:
    """Return the totals and the facilities, by the names of their files."""
    areas, facilities = summary.areas.drop(columns="geometry"), summary.facilities
    ours = [name for name in AREA_COLUMNS if name in areas]
    placed = pd.DataFrame(facilities.drop(columns="geometry")).assign(
        latitude=facilities.geometry.y.round(7), longitude=facilities.geometry.x.round(7)
    )
    unplaced = summary.geography.unplaced_facilities.assign(
        status="not_assessed", checked=False, reason="no_position"
    )
    return {
        names.AREA_TABLE: areas,
        names.AREA_COLUMNS: pd.DataFrame({"column": ours, "meaning": map(AREA_COLUMNS.get, ours)}),
        names.PARENT_TABLE: pd.DataFrame() if summary.parents is None else summary.parents,
        names.FACILITY_TABLE: pd.concat([placed.astype(object), unplaced], ignore_index=True),
    }


def _write_map(draft: Path, folder: Path, summary: Summary, scenes: Scenes | None) -> None:
    shown, tables = summary.shown, summary_tables(summary)
    tables |= {names.CONFLICTS: conflicts_table(shown), names.FIELD_CHECK: field_check_table(shown)}
    with ThreadPoolExecutor(2) as beside:
        others = [
            beside.submit(write_raster, draft / names.RASTER, shown, metadata_of(summary)),
            beside.submit(write_report, draft / names.REPORT, summary, scenes),
        ]
        write_geopackage(draft / names.GEOPACKAGE, summary)
        for name, rows in tables.items():
            if len(rows) or name not in OPTIONAL:
                write_csv(rows, draft / name)
        if scenes:
            write_qgis_files(draft, folder, summary, scenes)
        for other in others:
            other.result()
    if model := summary.state.blobs.get("model"):
        (draft / names.MODEL).write_bytes(model.content())
    record = json.dumps(run_record(summary), indent=1, ensure_ascii=False)
    (draft / names.RECORD).write_text(record, encoding="utf-8")


@contextmanager
def failing_clearly(folder: Path) -> Iterator[None]:
    """Turn a failed write, by GDAL too, into one clear error."""
    with writing(folder):
        try:
            yield
        except (DataSourceError, DataLayerError, RasterioError, CPLE_BaseError) as error:
            raise OSError(str(error)) from error
