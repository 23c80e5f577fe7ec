"""A run's outputs. They are a cache of its state, and are written after each commit."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pandas as pd
from pyogrio.errors import DataLayerError, DataSourceError
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError

from damagemap.core.columns import AREA_COLUMNS
from damagemap.core.fingerprints import fingerprint
from damagemap.core.notices import Notice, notice
from damagemap.outputs.captions import Captions
from damagemap.outputs.evidence_files import evidence_tables, write_evidence_files
from damagemap.outputs.gis.geopackage import write_geopackage
from damagemap.outputs.gis.qgis_project import write_qgis_files
from damagemap.outputs.gis.raster import write_raster
from damagemap.outputs.metadata import metadata_of
from damagemap.outputs.record import run_record
from damagemap.outputs.replacing import Output, peoples_file_notices, replace_outputs
from damagemap.outputs.spreadsheet import write_csv
from damagemap.outputs.web.answer_page import write_answer_sheet
from damagemap.outputs.web.report import write_report
from damagemap.results.snapshot import Snapshot
from damagemap.results.store import folder as names
from damagemap.results.store.log import Store
from damagemap.results.store.scenes import Scenes
from damagemap.results.store.sheets import present_sheets
from damagemap.results.store.spec import Spec
from damagemap.results.store.state import PHOTO, VERSION
from damagemap.results.summary import Summary
from tiles.atomic import link_or_copy, writing

WRITING = "Writing the results"


ScenesOf = Callable[[Spec], Scenes | None]


def publish(
    store: Store, view: Snapshot, scenes_of: ScenesOf, scratch: Path, *, again: bool = False
) -> None:
    """Bring all outputs up to this view, those of the earlier versions too."""
    state, scenes = view.state, scenes_of(view.state.spec)
    outputs = version_outputs(view, scenes, lambda: folder_notices(view, scenes, store))

    def write_version(name: str, draft: Path) -> None:
        earlier = Snapshot.of(state.version(name))
        (draft / name).mkdir(parents=True)
        for _, write in version_outputs(earlier, scenes_of(earlier.state.spec), list).values():
            if write:
                write(draft / name)

    def write_photos(draft: Path) -> None:
        for key in photos:
            (draft / names.PHOTOS).mkdir(exist_ok=True)
            (draft / names.PHOTOS / f"{key}.jpg").write_bytes(state.photo(key) or b"")

    for name in state.version_names:
        # The scenes' places are in its QGIS project, and their dates in all of it.
        key = fingerprint(state.facts[VERSION + name], state.version(name).spec.scenes_key)
        outputs[name] = Output(key, partial(write_version, name))
    photos = [kind.removeprefix(PHOTO) for kind in state.blobs if kind.startswith(PHOTO)]
    photos = list(filter(str.isalnum, photos))
    outputs["photos"] = Output(fingerprint(photos), write_photos)
    for name, sheet in present_sheets(state).items():
        is_filled_in = again and (store.folder / name).exists()
        write = partial(write_answer_sheet, view, sheet, scenes)
        outputs[name] = Output(sheet.name, None if is_filled_in else write)
    if not scenes and (report := store.folder / names.REPORT).exists():  # for its pictures
        is_kept = (store.folder / names.EARLIER_REPORT).exists()
        outputs["earlier report"] = Output(
            "",
            None if is_kept else lambda draft: link_or_copy(report, draft / names.EARLIER_REPORT),
        )
    with failing_clearly(store.folder):
        replace_outputs(store, outputs, state.actions[-1].at, scratch, again=again)


def version_outputs(
    view: Snapshot, scenes: Scenes | None, notices: Callable[[], list[Notice]]
) -> dict[str, Output]:
    """List the outputs of one version, from the slowest."""
    state = view.state
    outputs = {"evidence": Output(state.stamp, partial(write_evidence_files, view))}
    if not view.is_assessed:
        return outputs
    summary = view.summary

    def write_described(draft: Path) -> None:
        described = summary.with_notices(notices())
        write_report(draft / names.REPORT, described, scenes)
        record = json.dumps(run_record(described), indent=1, ensure_ascii=False)
        (draft / names.RECORD).write_text(record, encoding="utf-8")

    def write_tables(draft: Path) -> None:
        for name, rows in (summary_tables(summary) | evidence_tables(summary.shown)).items():
            if len(rows) or name == names.AREA_TABLE:
                write_csv(rows, draft / name)

    if model := state.blobs.get("model"):
        outputs["model"] = Output(
            model.path.name, lambda draft: (draft / names.MODEL).write_bytes(model.content())
        )
    writers: dict[str, Callable[[Path], object] | None] = {
        "geopackage": lambda draft: write_geopackage(draft / names.GEOPACKAGE, summary),
        "report": write_described,
        "tables": write_tables,
        "qgis": partial(write_qgis_files, summary, scenes) if scenes else None,
    }
    key = f"{state.stamp} {scenes is None}"
    drawn = state.blobs["assessment"].path.name, view.probability, view.shown.is_building
    raster_key = fingerprint(*drawn, metadata_of(summary))
    raster = Output(raster_key, lambda draft: write_raster(draft / names.RASTER, summary))
    return (
        {"raster": raster} | {name: Output(key, write) for name, write in writers.items()} | outputs
    )


def folder_notices(view: Snapshot, scenes: Scenes | None, store: Store) -> list[Notice]:
    """Tell of edited files that were kept, and of scenes that are not at hand."""
    notices, spec = peoples_file_notices(store), view.state.spec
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
    areas, _ = summary.areas.drop(columns="geometry"), Captions(summary).words
    meanings = [(name, _(meaning)) for name, meaning in AREA_COLUMNS.items() if name in areas]
    return {
        names.AREA_TABLE: areas,
        names.AREA_COLUMNS: pd.DataFrame(meanings, columns=["column", "meaning"]),
        names.PARENT_TABLE: pd.DataFrame() if summary.parents is None else summary.parents,
        names.FACILITY_TABLE: summary.all_facilities,
    }


@contextmanager
def failing_clearly(folder: Path) -> Iterator[None]:
    """Turn a failed write, by GDAL too, into one clear error."""
    with writing(folder):
        try:
            yield
        except (DataSourceError, DataLayerError, RasterioError, CPLE_BaseError) as error:
            raise OSError(str(error)) from error
