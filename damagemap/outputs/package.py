"""The whole run as one zip that opens anywhere, without local paths or the names of people."""

import json
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import geopandas as gpd

from damagemap.core.progress import Progress
from damagemap.inputs.event import open_pair
from damagemap.inputs.files import Inputs
from damagemap.outputs.areas import stored_areas
from damagemap.outputs.captions import metadata_of, readme_text, title_of
from damagemap.outputs.publish import publish
from damagemap.outputs.raster import stored_coverage
from damagemap.run import folder as names
from damagemap.run.audit.store import AUDIT_FILE, AuditStore
from damagemap.run.damage_map import DamageMap
from damagemap.run.describe import scene_contents
from damagemap.run.folder import is_own_file, open_run, read_record
from damagemap.run.layers import load_map
from damagemap.run.mark_store import store_of
from damagemap.run.project_file import change_project
from damagemap.run.record import RunRecord
from damagemap.run.versions import version_folder
from tiles.atomic import scratch_folder, write_text
from tiles.clipping import clipped_bytes, write_clipped
from tiles.grid import LONLAT
from tiles.pair import ScenePair
from tiles.scene import Scene

MARGIN_DEGREES = 0.002  # about 200 m, for chips, alignment and context
CONTENTS = (
    "Open damage.qgz in QGIS, or report.html in a browser. To review or update the map, run "
    "`damagemap serve` on this folder. The imagery is the latest, clipped to the area."
)


def _scenes(pair: ScenePair) -> dict[str, Scene]:
    return {date: scene for date, scene in (("pre", pair.pre), ("post", pair.post)) if scene}


def _area(damage_map: DamageMap) -> Any:
    return damage_map.coverage.buffer(MARGIN_DEGREES)


def package_bytes(folder: Path, damage_map: DamageMap, pair: ScenePair) -> int:
    files = [folder / name for name in names.RESULTS] + list(folder.glob(f"{names.VERSIONS}/*/*"))
    imagery = sum(clipped_bytes(scene, _area(damage_map)) for scene in _scenes(pair).values())
    return imagery + sum(file.stat().st_size for file in files if file.is_file())


def write_package(
    path: Path, folder: Path, damage_map: DamageMap, pair: ScenePair, progress: Progress
) -> None:
    record = damage_map.record
    title = title_of(folder, damage_map.record)
    with scratch_folder(path.parent) as scratch:
        copy = scratch.resolve() / "run"
        inputs: dict[str, Any] = {"marks": names.VIEWER_MARKS}
        for done, (date, scene) in enumerate(_scenes(pair).items()):
            progress("Clipping the imagery", done, len(_scenes(pair)))
            inputs[date] = f"{names.IMAGERY}/{date}"
            write_clipped(scene, _area(damage_map), copy / inputs[date], date)
            if f"{date}_date" in record.inputs:
                inputs[f"{date}_date"] = record.inputs[f"{date}_date"]
        (copy / names.UPLOADS).mkdir()
        if record.has_footprints:
            inputs["footprints"] = f"{names.UPLOADS}/footprints.parquet"
            damage_map.buildings.frame.to_parquet(copy / inputs["footprints"])
        if "aoi" in record.inputs:
            inputs["aoi"] = f"{names.UPLOADS}/area.parquet"
            gpd.GeoDataFrame(geometry=[damage_map.coverage], crs=LONLAT).to_parquet(
                copy / inputs["aoi"]
            )
        _copy_answers(folder, copy, damage_map)
        for version in range(1, record.version):
            _copy_version(version_folder(folder, version), version_folder(copy, version))
        if record.drawn_area:
            change_project(copy, area=record.drawn_area)
        clipped = open_pair(Inputs(**inputs).resolved(copy), record.grid.resolution_m, record.grid)
        moved = _without_paths(record, title).model_copy(
            update={"inputs": inputs, "scene_contents": scene_contents(clipped)}
        )
        coverage = stored_coverage(folder / names.RASTER, not record.has_footprints)
        published = publish(
            copy, replace(damage_map, record=moved), clipped, coverage, areas=stored_areas(folder)
        )
        final = RunRecord.model_validate(published.record)
        (copy / "README.txt").write_text(
            readme_text(metadata_of(title, final), final, CONTENTS), encoding="utf-8-sig"
        )
        with zipfile.ZipFile(path, "w", strict_timestamps=False) as archive:
            for file in sorted(copy.rglob("[!.]*")):
                packing = zipfile.ZIP_STORED if file.suffix == ".tif" else zipfile.ZIP_DEFLATED
                archive.write(file, file.relative_to(copy), packing)


def _copy_answers(folder: Path, copy: Path, damage_map: DamageMap) -> None:
    write_text(copy / names.VIEWER_MARKS, store_of(folder, damage_map).without_names())
    if audit := AuditStore(folder, damage_map).without_names():
        write_text(copy / AUDIT_FILE, audit)
    if is_own_file(folder / names.MODEL, folder):
        shutil.copyfile(folder / names.MODEL, copy / names.MODEL)


def _copy_version(folder: Path, copy: Path) -> None:
    copy.mkdir(parents=True)
    _copy_answers(folder, copy, load_map(folder))
    for name in (names.GEOPACKAGE, names.RASTER, names.REPORT, names.AREA_TABLE):
        if is_own_file(folder / name, folder):
            shutil.copyfile(folder / name, copy / name)
    record = read_record(folder)
    inputs = (
        Inputs(**record.inputs)
        .with_paths(lambda path: Path(path).name)
        .model_dump(mode="json", exclude_none=True)
    )
    stored = _without_paths(record, record.settings.title).model_dump(mode="json") | {
        "inputs": inputs
    }
    write_text(
        copy / names.RECORD,
        json.dumps(stored | {"format_version": open_run(folder).record["format_version"]}),
    )


def _without_paths(record: RunRecord, title: str | None) -> RunRecord:
    return record.model_copy(
        update={"settings": record.settings.model_copy(update={"weights": None, "title": title})}
    )
