"""A project's files for download, named by kind and never by path."""

import zipfile
from pathlib import Path

from damagemap import run_folder as names
from damagemap.auditing.book import AUDIT_FILE, SHEET
from damagemap.demo import TOWN
from damagemap.outputs.export import WRITERS, export
from damagemap.outputs.qgis_project import IMAGERY
from damagemap.workbench.plan import PLAN
from damagemap.workbench.project import Project
from damagemap.workbench.uploads import UPLOADS
from tiles.errors import InputError

OWN_FILES = {
    "geotiff": names.RASTER,
    "geopackage": names.GEOPACKAGE,
    "model": names.MODEL,
    "report": names.REPORT,
    "areas": names.AREA_TABLE,
    "marks": names.VIEWER_MARKS,
}
KINDS = (*OWN_FILES, *WRITERS, "zip")


def _is_own(file: Path, folder: Path) -> bool:
    """A link in a run folder that someone sent must not lead out of it."""
    return file.is_file() and file.resolve().is_relative_to(folder.resolve())


def prepare_download(project: Project, kind: str, scratch: Path) -> Path:
    """The file, brought up to date first. One that is made for the occasion goes in `scratch`."""
    folder = project.folder
    with project.saver.writing:
        project.saver.save_now()
        if kind in WRITERS:
            return export(folder, kind, scratch / f"damage.{kind}")
        if kind == "zip":
            return _zip_run(folder, scratch / f"{folder.resolve().name}.zip")
    if not _is_own(folder / OWN_FILES[kind], folder):
        raise InputError(OWN_FILES[kind], "is not written yet", "Press Update map first")
    return folder / OWN_FILES[kind]


def _zip_run(folder: Path, target: Path) -> Path:
    """With the uploaded imagery, so that the QGIS project opens whole wherever it is unpacked."""
    style = Path(names.RASTER).with_suffix(".qml")
    own = (*names.RESULTS, names.RECORD, names.VIEWER_MARKS, PLAN, AUDIT_FILE, SHEET, style)
    files = [folder / name for name in own]
    files += [file for name in (IMAGERY, UPLOADS, TOWN) for file in (folder / name).rglob("*")]
    with zipfile.ZipFile(target, "w", strict_timestamps=False) as archive:
        for file in files:
            if _is_own(file, folder):
                archive.write(file, file.relative_to(folder))
    return target
