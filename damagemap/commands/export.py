"""`export`: a run in another format."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from damagemap.core.config_files import validate
from damagemap.core.progress import Progress, silent
from damagemap.outputs.gis.tables import WRITERS
from damagemap.outputs.publish import failing_clearly
from damagemap.results.store import folder as names
from damagemap.results.store.folder import refuse_overwriting_inputs
from damagemap.run.exports import (
    FORMATS,
    SHEET_FORMATS,
    export_field_pack,
    export_package,
    export_sheet,
    export_table,
    export_web_map,
    export_zip,
)
from damagemap.run.open_run import OpenRun, no_finished_run
from damagemap.run.pipeline.extra_files import ExtraFiles
from tiles.atomic import SCRATCH_PREFIX, flush, locked_scratch, rename
from tiles.errors import InputError

DRAFT_PREFIX = f"{SCRATCH_PREFIX}export-"
OWN_FILES = (
    *names.RESULTS,
    names.RECORD,
    names.LOG,
    names.VIEWER_MARKS,
    names.AUDIT_FILE,
    names.AUDIT_SHEET,
    names.REVIEW_SHEET,
)


def export(
    run: str | Path,
    format: str,  # noqa: A002
    out: str | Path,
    *,
    only: str | Sequence[str] | None = None,
    area: str | None = None,
    teams: int | None = None,
    paper: str = "a4",
    per_area: bool = False,
    imagery: bool = False,
    lang: str | None = None,
    keep_columns: str | Sequence[str] | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Path:
    """Write the run in another format, and return the file.

    Args:
        run: A run folder.
        format: For the buildings: gpkg, geojson, shp (zipped), kml, gpx, csv or parquet. For
            crews: field-pack, or crew-list. For the map sheet: pdf or png. For a web map: html.
            For a data portal: package. For the whole run with its imagery: zip.
        out: The file to write.
        only: Statuses, grades or changes; other buildings are left out. Or "zones", for those.
        area: The name or code of the one area, or parent, whose buildings are written.
        teams: How many teams share a field pack; by default one.
        paper: The sheet's size, a4 or a3.
        per_area: Whether a PDF gets one more page for each area.
        imagery: Whether a web map holds the imagery too.
        lang: en, fr or es, in place of the run's own language.
        keep_columns: Columns of the files of marks and visits that may leave the run. All others
            stay out, because they may name households. For a package, columns of the footprints.
        overwrite: Whether `out` may be replaced.
        progress: Called with a stage's name, the steps done and the steps in all.
    """
    opened = OpenRun(run)
    out = Path(out)
    kind = format.lower()
    if kind not in FORMATS:
        raise InputError("--format", f"cannot be {format!r}", f"Choose one of {', '.join(FORMATS)}")
    for flag, given, formats in (
        ("--only", only, (*WRITERS, "field-pack")),
        ("--area", area, (*WRITERS, "field-pack")),
        ("--teams", teams is not None, ("field-pack",)),
        ("--per-area", per_area, ("pdf",)),
        ("--imagery", imagery, ("html",)),
        ("--keep-columns", keep_columns, (*WRITERS, "zip", "package")),
    ):
        if given and kind not in formats:
            fix = f"Leave it out, or give --format {' or '.join(formats)}"
            raise InputError(flag, f"has no effect on a {kind}", fix)
    lang = validate(ExtraFiles, {"lang": lang}, "the options").lang
    if kind in ("shp", "field-pack", "package") and out.suffix.lower() != ".zip":
        out = out.with_name(f"{out.name}.zip")
    _check_target(opened, out, overwrite=overwrite)
    # The export comes from the log itself, so it is right even where the run cannot be written.
    with suppress(InputError):
        opened.save()
    with locked_scratch(out.parent, DRAFT_PREFIX) as scratch, failing_clearly(out):
        draft = scratch / out.name
        if kind in WRITERS:
            export_table(opened, kind, draft, _words(only), area, _words(keep_columns), lang)
        elif kind in SHEET_FORMATS:
            sheet = draft.with_name(f"sheet.{kind}")
            export_sheet(opened, sheet, paper.lower(), lang, per_area=per_area)
            rename(sheet, draft)
        elif kind == "field-pack":
            export_field_pack(
                opened, draft, 1 if teams is None else teams, _words(only), area, lang
            )
        elif kind == "package":
            export_package(opened, draft, _words(keep_columns), lang)
        elif kind == "html":
            export_web_map(opened, draft, lang, progress, imagery=imagery)
        else:
            export_zip(opened, draft, _words(keep_columns), progress)
        flush(draft)
        rename(draft, out)
    return out


def _words(given: str | Sequence[str] | None) -> list[str]:
    """Split a text, or each of several, at its commas."""
    texts = [given] if isinstance(given, str) else given or ()
    return [word.strip() for text in texts for word in text.split(",") if word.strip()]


def _check_target(opened: OpenRun, out: Path, *, overwrite: bool) -> None:
    state = opened.view.state
    if not opened.view.is_assessed:
        raise no_finished_run(opened.folder)
    refuse_overwriting_inputs([out], state.spec.inputs.resolved(state.root).local_paths())
    if out.resolve() in {(opened.folder / name).resolve() for name in OWN_FILES} or out.is_dir():
        raise InputError(out, "is a folder, or one of the run's own files", "Choose another --out")
    if out.exists() and not overwrite:
        raise InputError(out, "already exists", "Give --overwrite, or another --out")
