"""A run's files for download, named by kind and never by path."""

from pathlib import Path
from typing import Any

from fastapi import HTTPException

from damagemap import InputError, export
from damagemap.session import (
    WRITERS,
    OpenRun,
    is_own_file,
    link_or_copy,
    marks_text,
    name_of,
    names,
    write_text,
)
from ui.viewer.uploads import safe_name

OWN_FILES = {
    "geotiff": names.RASTER,
    "geopackage": names.GEOPACKAGE,
    "model": names.MODEL,
    "report": names.REPORT,
    "areas": names.AREA_TABLE,
    "conflicts": names.CONFLICTS,
}
EXPORTS: dict[str, dict[str, Any]] = {
    kind: {"format": kind} for kind in (*WRITERS, "pdf", "png", "zip")
} | {
    "pdf-a3": {"format": "pdf", "paper": "a3"},
    "pdf-areas": {"format": "pdf", "per_area": True},
    "crew-csv": {"format": "csv", "only": "damaged"},
    "crew-gpx": {"format": "gpx", "only": "damaged"},
}


def prepare_download(project: OpenRun, kind: str, scratch: Path) -> None:
    """Put the file, brought up to date, into the folder `scratch`."""
    folder = project.folder
    if kind == "marks":
        write_text(scratch / names.VIEWER_MARKS, marks_text(project.view.marks, []))
        return
    if kind not in (*OWN_FILES, *EXPORTS):
        raise HTTPException(404, "There is no such download.")
    if not project.view.is_assessed:
        raise InputError("The map", "is not made yet", "Press Update map first")
    with project.saver.writing:
        project.saver.save_now()
        if options := EXPORTS.get(kind):
            export(
                folder, out=scratch / f"{safe_name(name_of(folder))}.{options['format']}", **options
            )
        elif is_own_file(folder / OWN_FILES[kind], folder):
            link_or_copy(folder / OWN_FILES[kind], scratch / OWN_FILES[kind])
        else:
            raise InputError("This run", f"has no {kind} yet", "Choose another download")
