"""`export`: a run in another format."""

from pathlib import Path

from damagemap.outputs.export import WRITERS
from damagemap.run.audit.store import SHEET
from damagemap.run.folder import (
    RECORD,
    RESULTS,
    VIEWER_MARKS,
    open_run,
    read_record,
    refuse_overwriting_inputs,
)
from tiles.atomic import atomic_path
from tiles.errors import InputError


def export(run: str | Path, format: str, out: str | Path, *, overwrite: bool = False) -> Path:  # noqa: A002
    """Write the buildings as geojson, shp (zipped), kml, gpx, csv or parquet. Returns the file."""
    finished, out = open_run(run), Path(out)
    if format not in WRITERS:
        raise InputError("--format", f"cannot be {format!r}", f"Choose one of {', '.join(WRITERS)}")
    if format == "shp" and out.suffix.lower() != ".zip":
        out = out.with_name(f"{out.name}.zip")
    refuse_overwriting_inputs([out], read_record(finished.folder).inputs_from(finished.folder))
    own = {(finished.folder / name).resolve() for name in (*RESULTS, RECORD, VIEWER_MARKS, SHEET)}
    if out.resolve() in own or out.is_dir():
        raise InputError(out, "is a folder, or one of the run's own files", "Choose another --out")
    if out.exists() and not overwrite:
        raise InputError(out, "already exists", "Give --overwrite, or another --out")
    with atomic_path(out) as draft:
        WRITERS[format](finished.buildings(), draft)
    return out
