"""A run's files for download, named by kind and never by path."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from damagemap.commands.export import write_export
from damagemap.commands.requests import FORMATS, Export
from damagemap.commands.viewer.uploads import safe_name, typed_options
from damagemap.outputs.publish import failing_clearly, version_outputs
from damagemap.results.snapshot import Snapshot
from damagemap.results.store import folder as names
from damagemap.run.open_run import OpenRun
from tiles.atomic import rename, scratch_folder
from tiles.errors import InputError

# Each with the output that holds it.
OWN_FILES = {
    "marks": ("evidence", names.VIEWER_MARKS),
    "geopackage": ("geopackage", names.GEOPACKAGE),
    "geotiff": ("raster", names.RASTER),
    "model": ("model", names.MODEL),
    "report": ("report", names.REPORT),
    "areas": ("tables", names.AREA_TABLE),
    "area-columns": ("tables", names.AREA_COLUMNS),
    "area-parents": ("tables", names.PARENT_TABLE),
    "facilities": ("tables", names.FACILITY_TABLE),
    "conflicts": ("tables", names.CONFLICTS),
}


# Each with the ending of its file's name, and its options.
EXPORTS: dict[str, tuple[str, dict[str, Any]]] = {
    **{kind: ("-buildings", {}) for kind in ("geojson", "kml", "gpx", "csv", "parquet")},
    **{kind: (f"-{kind}", {}) for kind in ("package", "crew-list", "field-pack", "answer-sheets")},
    "shp": ("-buildings.shp", {}),
    "zones": ("-zones", {"format": "geojson", "only": "zones"}),
    "html": ("-web-map", {}),
    "html-imagery": ("-web-map-imagery", {"format": "html", "imagery": True}),
    "pdf": ("-sheet", {}),
    "png": ("-sheet", {}),
    "zip": ("", {}),
    "pdf-a3": ("-sheet-a3", {"format": "pdf", "paper": "a3"}),
    "pdf-areas": ("-sheet-by-area", {"format": "pdf", "per_area": True}),
    "crew-csv": ("-crew-list", {"format": "csv", "only": "damaged,uncertain"}),
    "crew-gpx": ("-crew-list", {"format": "gpx", "only": "damaged,uncertain"}),
}
DOWNLOADS = (*OWN_FILES, *EXPORTS)


def offered_downloads(view: Snapshot) -> list[str]:
    """Return the kinds of download that this run has."""
    summary = view.summary
    has = {
        "model": view.is_mapped,
        "area-parents": summary.geography.areas["parent"].notna().any(),
        "pdf-areas": summary.own_areas,
        "facilities": len(summary.geography.facilities)
        + len(summary.geography.unplaced_facilities),
        "conflicts": view.shown.labels.conflicts.any(),
        "zones": view.assessment.surface,
    }
    is_made = view.is_assessed and not view.is_preview
    return [kind for kind in DOWNLOADS if has.get(kind, True) and (is_made or kind == "marks")]


def prepare_download(opened: OpenRun, kind: str, scratch: Path, typed: Mapping[str, str]) -> None:
    """Write the file into the folder `scratch`. Of the `typed` options, those that fit are used."""
    view = opened.view
    if kind not in offered_downloads(view):
        is_made = view.require_whole().is_assessed
        fix = "Choose another download" if is_made else "Press Update map first"
        raise InputError("This run", f"has no {kind} yet", fix)
    with failing_clearly(scratch), scratch_folder(scratch) as draft:
        if kind in OWN_FILES:
            output, name = OWN_FILES[kind]
            version_outputs(view, opened.scenes, list)[output].write(draft)  # type: ignore[misc]
            rename(draft / name, scratch / name)
        else:
            ending, options = EXPORTS[kind]
            usual = Export.of(**{"format": kind} | options)
            fitting = {k: v for k, v in typed_options(Export, typed).items() if usual.takes(k)}
            asked = Export.of(**{"format": kind} | options | fitting)
            name = f"{safe_name(view.state.name)}{ending}{FORMATS[asked.format].suffix}"
            write_export(opened, asked, scratch / name)
