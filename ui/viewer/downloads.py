"""A project's files for download, named by kind and never by path."""

import zipfile
from pathlib import Path

from damagemap import InputError, export
from damagemap.session import (
    AUDIT_FILE,
    IMAGERY,
    PROJECT_FILE,
    SHEET,
    TOWN,
    UPLOADS,
    WRITERS,
    OpenRun,
    names,
)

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


def prepare_download(project: OpenRun, kind: str, scratch: Path) -> Path:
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
    own = (*names.RESULTS, names.RECORD, names.VIEWER_MARKS, PROJECT_FILE, AUDIT_FILE, SHEET, style)
    files = [folder / name for name in own]
    files += [file for name in (IMAGERY, UPLOADS, TOWN) for file in (folder / name).rglob("*")]
    with zipfile.ZipFile(target, "w", strict_timestamps=False) as archive:
        for file in files:
            if _is_own(file, folder):
                archive.write(file, file.relative_to(folder))
    return target
