"""A run's files for download, named by kind and never by path."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from damagemap.commands.viewer.uploads import safe_name
from damagemap.outputs.evidence_files import marks_text
from damagemap.outputs.gis.geopackage import write_geopackage
from damagemap.outputs.gis.tables import WRITERS
from damagemap.outputs.publish import failing_clearly
from damagemap.results.snapshot import Snapshot
from damagemap.results.store import folder as names
from damagemap.results.store.folder import is_own_file
from damagemap.run.exports import (
    export_field_pack,
    export_package,
    export_sheet,
    export_table,
    export_web_map,
    export_zip,
)
from damagemap.run.open_run import OpenRun
from tiles.atomic import link_or_copy, write_text
from tiles.errors import InputError

OWN_FILES = {
    "geotiff": names.RASTER,
    "model": names.MODEL,
    "report": names.REPORT,
    "areas": names.AREA_TABLE,
    "area-columns": names.AREA_COLUMNS,
    "area-parents": names.PARENT_TABLE,
    "facilities": names.FACILITY_TABLE,
    "conflicts": names.CONFLICTS,
}


def _table(kind: str, only: tuple[str, ...] = ()) -> Callable[[OpenRun, Path], None]:
    return lambda opened, path: export_table(opened, kind, path, only)


# Each with the ending of its file's name.
EXPORTS: dict[str, tuple[str, Callable[[OpenRun, Path], None]]] = {
    **{kind: (f"-buildings.{kind}", _table(kind)) for kind in WRITERS.keys() - {"gpkg"}},
    "shp": ("-buildings.shp.zip", _table("shp")),
    "zones": ("-zones.geojson", _table("geojson", ("zones",))),
    "package": ("-package.zip", export_package),
    "crew-list": ("-crew-list.html", _table("crew-list")),
    "html": ("-web-map.html", export_web_map),
    "html-imagery": ("-web-map-imagery.html", partial(export_web_map, imagery=True)),
    "pdf": ("-sheet.pdf", export_sheet),
    "png": ("-sheet.png", export_sheet),
    "zip": (".zip", export_zip),
    "pdf-a3": ("-sheet-a3.pdf", partial(export_sheet, paper="a3")),
    "pdf-areas": ("-sheet-by-area.pdf", partial(export_sheet, per_area=True)),
    "crew-csv": ("-crew-list.csv", _table("csv", ("damaged", "uncertain"))),
    "crew-gpx": ("-crew-list.gpx", _table("gpx", ("damaged", "uncertain"))),
}
DOWNLOADS = ("marks", "geopackage", "field-pack", *OWN_FILES, *EXPORTS)


def offered_downloads(view: Snapshot) -> list[str]:
    """Return the kinds of download that this run has."""
    summary = view.summary
    has = {
        "model": view.is_mapped,
        "area-parents": summary.geography.areas["parent"].notna().any(),
        "pdf-areas": summary.own_areas,
        "facilities": len(summary.geography.facilities),
        "conflicts": view.shown.labels.conflicts.any(),
        "zones": view.assessment.surface,
    }
    return [kind for kind in DOWNLOADS if has.get(kind, True)]


def prepare_download(opened: OpenRun, kind: str, scratch: Path, teams: int = 1) -> None:
    """Put the file, brought up to the log, into the folder `scratch`."""
    if kind == "marks":
        write_text(scratch / names.VIEWER_MARKS, marks_text(opened.view.damage_map.labels.evidence))
        return
    if not opened.view.require_whole().is_assessed:
        raise InputError("The map", "is not made yet", "Press Update map first")
    name = safe_name(opened.view.state.name)
    with opened.writing, failing_clearly(scratch):
        opened.save()
        scratch.mkdir(parents=True, exist_ok=True)
        if kind == "geopackage":
            write_geopackage(scratch / names.GEOPACKAGE, opened.view.summary)
        elif kind == "field-pack":
            export_field_pack(opened, scratch / f"{name}-field-pack.zip", teams)
        elif kind in EXPORTS:
            ending, write = EXPORTS[kind]
            write(opened, scratch / f"{name}{ending}")
        elif is_own_file(opened.folder / OWN_FILES[kind], opened.folder):
            link_or_copy(opened.folder / OWN_FILES[kind], scratch / OWN_FILES[kind])
        else:
            raise InputError("This run", f"has no {kind} yet", "Choose another download")
