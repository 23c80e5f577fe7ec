"""A run folder: its files, who may write to it, and reading a finished one."""

import html
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import geopandas as gpd
from filelock import FileLock, Timeout
from pydantic import ValidationError

from damagemap.inputs.files import Inputs
from damagemap.inputs.vectors.formats import open_layers
from damagemap.run.atomic_commit import PENDING, finish_move
from damagemap.run.record import RUN_FORMAT, Fingerprints, RunRecord
from tiles.atomic import SCRATCH_PREFIX
from tiles.errors import InputError

RECORD = "run.json"
GEOPACKAGE = "damage.gpkg"
RASTER = "probability.tif"
MODEL = "model.safetensors"
QGIS_PROJECT = "damage.qgz"
REPORT = "report.html"
AREA_TABLE = "areas.csv"
PARENT_TABLE = "area-parents.csv"
AREA_COLUMNS = "areas-columns.csv"
FACILITY_TABLE = "facilities.csv"
VIEWER_MARKS = "viewer-marks.geojson"
LOG = "evidence.sqlite"
AUDIT_FILE = "audit.json"
AUDIT_SHEET = "audit.csv"
SECOND_LOOK_SHEET = "audit-second-look.csv"
GROUND_SHEET = "audit-squares.geojson"
BUILDINGS = "state/buildings.parquet"
ASSESSMENT = "state/assessment.npz"
EXTRAS = "extras"
IMAGERY = "imagery"
VERSIONS = "versions"
EARLIER_REPORT = "report-earlier.html"
CONFLICTS = "conflicts.csv"
FIELD_CHECK = "field-check.csv"
REVIEW_SHEET = "review.csv"
PHOTOS = "photos"
UPLOADS = "uploads"
TOWN = "synthetic-town"
CACHE = "cache"
LOCK = ".lock"
# Only the lock's holder makes such drafts. Sheets are drafted without the lock.
RESULTS_DRAFT = f"{SCRATCH_PREFIX}results-"
RESULTS = (GEOPACKAGE, RASTER, MODEL, QGIS_PROJECT, REPORT, AREA_TABLE)


def read_versioned(path: Path, known_format: int) -> dict[str, Any]:
    """Read a JSON file that damagemap stored. Stop if it is damaged, or of a later format."""
    try:
        stored: dict[str, Any] = json.loads(path.read_text(encoding="utf-8-sig"))
        is_later = stored["format_version"] > known_format
    except (OSError, ValueError, KeyError, TypeError) as error:
        cause = f"is damaged, or is not damagemap's ({error})"
        raise InputError(path, cause, "Restore it from a copy, or move it away") from error
    if is_later:
        raise InputError(path, "was saved by a later damagemap", "Upgrade damagemap")
    return stored


@dataclass(frozen=True)
class Run:
    """A finished run: its folder, and `record`, the content of its run.json."""

    folder: Path
    record: dict[str, Any]

    @property
    def counts(self) -> dict[str, int]:
        """Buildings by status: damaged, uncertain, not_damaged and not_assessed."""
        return dict(self.record["counts"])

    @property
    def warnings(self) -> list[str]:
        return list(self.record["warnings"])

    @property
    def estimate(self) -> dict[str, Any]:
        """All damaged buildings: `count`, `low`, `high` (None without a bound) and `basis`."""
        return RunRecord.model_validate(self.record).stated_estimate.model_dump()

    def _repr_html_(self) -> str:
        """Show the report in a notebook. The frame keeps its styles to itself."""
        page = html.escape((self.folder / REPORT).read_text(encoding="utf-8"))
        return (
            f'<iframe sandbox srcdoc="{page}" style="width: 100%; height: 720px; border: '
            f'0"></iframe>'
        )

    def buildings(self) -> gpd.GeoDataFrame:
        """Read the `buildings` layer of damage.gpkg."""
        table = read_output_layer(self.folder, "buildings")
        is_present = self.record["format_version"] == RUN_FORMAT
        return table.drop(columns=["published_grade", "published_status"] if is_present else [])


def open_run(folder: str | Path) -> Run:
    """Open a finished run folder."""
    folder = Path(folder)
    if (folder / PENDING).exists():
        with suppress(InputError), exclusive(folder):  # which finishes a move that was cut short
            pass
    if not (folder / RECORD).is_file():
        fix = "Give the --out folder of `map` or `predict`; if it was stopped, run it again"
        raise InputError(folder, "holds no finished run", fix)
    run = Run(folder, read_versioned(folder / RECORD, RUN_FORMAT))
    try:
        RunRecord.model_validate(run.record)
    except ValidationError as error:
        keys = ", ".join(".".join(map(str, fault["loc"])) for fault in error.errors())
        fix = "Restore it from a copy, or map again with --overwrite"
        raise InputError(folder / RECORD, f"lacks a usable {keys}", fix) from error
    return run


def read_record(folder: Path) -> RunRecord:
    return RunRecord.model_validate(open_run(folder).record)


def read_output_layer(folder: Path, name: str) -> gpd.GeoDataFrame:
    with open_layers(folder / GEOPACKAGE) as layers:
        for layer in layers:
            if layer.name == name:
                return layer.load(None).reset_index(drop=True)
    raise InputError(folder / GEOPACKAGE, f"has lost its layer {name!r}", "Run the map again")


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Hold the folder against other runs. The system frees the lock if the process dies."""
    is_new = not folder.exists()
    lock = FileLock(folder / LOCK, timeout=0, thread_local=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout as error:
        raise InputError(folder, "is in use by another run", "Wait for that to end") from error
    except OSError as error:
        raise InputError(
            folder, f"cannot be written ({error.strerror})", "Choose a folder that can be"
        ) from error
    refused = False
    try:
        for leftover in (
            *folder.glob(f"{RESULTS_DRAFT}*"),
            *folder.glob(f"{CACHE}/*/{SCRATCH_PREFIX}*"),
        ):
            shutil.rmtree(leftover, ignore_errors=True)
        finish_move(folder)
        yield
    except InputError:
        refused = True
        raise
    finally:
        lock.release()
        if refused and is_new and not any(folder.glob(f"{CACHE}/*/*.npz")):
            shutil.rmtree(folder, ignore_errors=True)


def refuse_foreign(folder: Path, inputs: Inputs, fingerprints: Fingerprints) -> None:
    """Stop if the folder holds results of other inputs. An edited marks file is the same input."""
    if (folder / RECORD).exists():
        record = read_record(folder)
        before = record.inputs_from(folder)
        changed = [
            k
            for k in ("pre", "post", "footprints", "model")
            if getattr(record.fingerprints, k) != getattr(fingerprints, k)
        ]
        given = (
            ("pairs", "aoi")
            if record.origin == fingerprints.all
            else ("marks", "field_marks", "pairs", "aoi")
        )
        changed += [k.replace("_", "-") for k in given if getattr(before, k) != getattr(inputs, k)]
        if not changed and record.version > 1:
            raise InputError(
                folder,
                "has been updated since it was mapped",
                "Give --overwrite, or another --out",
            )
        if changed:
            cause = f"holds the results of other inputs (--{', --'.join(changed)})"
            raise InputError(folder, cause, "Give --overwrite, or another --out")
    elif not (folder / CACHE).exists() and (held := [n for n in RESULTS if (folder / n).exists()]):
        raise InputError(
            folder, f"already holds {', '.join(held)}", "Give --overwrite, or another --out"
        )


def refuse_overwriting_inputs(targets: list[Path], inputs: Inputs) -> None:
    given = {Path(path).resolve() for path in inputs.local_paths()}
    for target in targets:
        if target.resolve() in given:
            raise InputError(
                target, "is an input, and would be overwritten", "Choose another --out"
            )


def is_own_file(file: Path, folder: Path) -> bool:
    """Whether a file really lies in the folder. A link in a run that was sent may lead out."""
    return file.is_file() and file.resolve().is_relative_to(folder.resolve())
