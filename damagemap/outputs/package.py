"""The whole run as one zip that opens anywhere, without local paths or anything private."""

import shutil
import zipfile
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any

import geopandas as gpd

from damagemap.core.progress import Progress
from damagemap.inputs.files import Inputs
from damagemap.outputs.captions import readme_text
from damagemap.outputs.publish import publish
from damagemap.outputs.raster import stored_coverage
from damagemap.run import folder as names
from damagemap.run.assessment import Assessment
from damagemap.run.evidence.ledger import Ledger
from damagemap.run.evidence.log import EvidenceLog, write_log
from damagemap.run.evidence.privacy import anonymous
from damagemap.run.evidence_migration import migrated_actions
from damagemap.run.extras import load_extras
from damagemap.run.folder import is_own_file
from damagemap.run.project_file import name_of
from damagemap.run.publication import as_published, map_of
from damagemap.run.record import EarlierScene
from damagemap.run.scenes import Scenes, reopen_scenes
from damagemap.run.storage import load_assessment
from damagemap.run.versions import version_folder
from damagemap.summary.geography import Geography
from damagemap.summary.summary import Summary, summarise
from tiles.atomic import scratch_folder
from tiles.clipping import clipped_bytes, write_clipped
from tiles.grid import LONLAT
from tiles.scene import Scene, open_scene

MARGIN_DEGREES = 0.002  # about 200 m, for chips, alignment and context
CONTENTS = (
    "Open damage.qgz in QGIS, or report.html in a browser. To review or update the map, run "
    "`damagemap serve` on this folder. The imagery of each date is clipped to the area."
)
# These notices quote the values of users' columns.
PRIVATE_NOTICES = ("ordinary_marks", "dates_unread")


def package_bytes(folder: Path, assessment: Assessment, scenes: Scenes) -> int:
    """Estimate the size of the zip."""
    files = [folder / name for name in names.RESULTS] + list(folder.glob(f"{names.VERSIONS}/*/*"))
    area = assessment.coverage.buffer(MARGIN_DEGREES)
    imagery = sum(clipped_bytes(scene, area) for scene in _by_name(assessment, scenes).values())
    return imagery + sum(file.stat().st_size for file in files if file.is_file())


def write_package(
    path: Path,
    folder: Path,
    assessment: Assessment,
    ledger: Ledger,
    scenes: Scenes,
    kept_columns: Collection[str],
    progress: Progress,
) -> None:
    """Write the zip: a copy of the run and of each earlier version, on clipped imagery."""
    with scratch_folder(path.parent) as scratch:
        copy = scratch.resolve() / "run"
        clipped = _clip_imagery(copy, assessment, scenes, progress)
        for number in range(1, assessment.record.version):
            kept = version_folder(folder, number)
            if (kept / names.RECORD).exists():
                old = load_assessment(kept)
                log = EvidenceLog(kept, partial(migrated_actions, kept, old))
                _copy_run(
                    kept, version_folder(copy, number), old, log.read(), clipped, kept_columns
                )
        summary = _copy_run(folder, copy, assessment, ledger, clipped, kept_columns)
        (copy / "README.txt").write_text(readme_text(summary, CONTENTS), encoding="utf-8-sig")
        with zipfile.ZipFile(path, "w", strict_timestamps=False) as archive:
            for file in sorted(copy.rglob("[!.]*")):
                packing = zipfile.ZIP_STORED if file.suffix == ".tif" else zipfile.ZIP_DEFLATED
                archive.write(file, file.relative_to(copy), packing)


def _by_name(assessment: Assessment, scenes: Scenes) -> dict[str, Scene]:
    named = {f"post-{version}": scene for version, scene in scenes.earlier.items()}
    named[f"post-{assessment.record.imagery_version}"] = scenes.pair.post
    return named | ({"pre": scenes.pair.pre} if scenes.pair.pre else {})


def _clip_imagery(
    copy: Path, assessment: Assessment, scenes: Scenes, progress: Progress
) -> dict[str, Scene]:
    """Clip each scene into the copy, and open it there."""
    named, clipped = _by_name(assessment, scenes), {}
    area = assessment.coverage.buffer(MARGIN_DEGREES)
    for done, (name, scene) in enumerate(named.items()):
        progress("Clipping the imagery", done, len(named))
        write_clipped(scene, area, copy / names.IMAGERY / name, name)
        if (copy / names.IMAGERY / name).exists():
            clipped[name] = open_scene(str(copy / names.IMAGERY / name))
    return clipped


def _copy_run(
    folder: Path,
    copy: Path,
    assessment: Assessment,
    ledger: Ledger,
    clipped: dict[str, Scene],
    kept_columns: Collection[str],
) -> Summary:
    """Publish one version again in `copy`, from a log without names and free columns."""
    (copy / names.UPLOADS).mkdir(parents=True)
    ledger = Ledger(anonymous(ledger.actions, kept_columns))
    write_log(copy, ledger.actions)
    if is_own_file(folder / names.MODEL, folder):
        shutil.copyfile(folder / names.MODEL, copy / names.MODEL)
    record = assessment.record
    private = {"weights": None, "title": record.settings.title or name_of(folder)}
    assessment = assessment.with_record(
        **_copied_inputs(copy, assessment, clipped),
        settings=record.settings.model_copy(update=private),
        understood=[line for line in record.understood if not line.startswith("Marks:")],
        mapping_notices=[
            each for each in record.mapping_notices if each.code not in PRIVATE_NOTICES
        ],
        checksums={},
    )
    has_imagery = f"post-{record.imagery_version}" in clipped
    shown = as_published(map_of(assessment, ledger), ledger)
    summary = summarise(shown, Geography(assessment, load_extras(folder)), name_of(folder))
    scenes = reopen_scenes(copy, assessment.record) if has_imagery else None
    coverage = stored_coverage(folder / names.RASTER, not record.has_footprints)
    publish(copy, summary, ledger, scenes, coverage)
    return summary


def _copied_inputs(copy: Path, assessment: Assessment, clipped: dict[str, Scene]) -> dict[str, Any]:
    """Save the footprints and the area in the copy. Returns the record's fields for its files."""
    record = assessment.record

    def after(version: int) -> Inputs:
        scene = clipped.get(f"post-{version}")
        date = record.date_of(version)
        is_one_day = date is not None and " to " not in date
        return Inputs(
            post=scene.name if scene else str(copy / names.IMAGERY / f"post-{version}"),
            post_date=date if is_one_day else None,
        )

    files = {}
    if "pre" in record.inputs and "pre" in clipped:
        files = {"pre": clipped["pre"].name, "pre_date": record.inputs.get("pre_date")}
    if record.has_footprints:
        files["footprints"] = str(copy / names.BUILDINGS)
    if "aoi" in record.inputs:
        files["aoi"] = str(copy / names.UPLOADS / "area.parquet")
        gpd.GeoDataFrame(geometry=[assessment.coverage], crs=LONLAT).to_parquet(files["aoi"])
    contents = {name: scene.content_key for name, scene in clipped.items()}
    earlier = [
        EarlierScene(inputs=after(version).as_stored(copy), content=contents.get(f"post-{version}"))
        for version in range(1, record.imagery_version)
    ]
    own_contents = {
        "pre": contents.get("pre"),
        "post": contents.get(f"post-{record.imagery_version}"),
    }
    return {
        "inputs": after(record.imagery_version).model_copy(update=files).as_stored(copy),
        "earlier_scenes": earlier,
        "scene_contents": {date: content for date, content in own_contents.items() if content},
        "home": None,
    }
