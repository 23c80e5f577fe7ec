"""A run folder: the names of its files, and who may write to it."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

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
GROUND_SHEET = "audit-squares.geojson"
FIRST_ZONES = "first-zones.geojson"
STATE = "state"
IMAGERY = "imagery"
VERSIONS = "versions"
EARLIER_REPORT = "report-earlier.html"
CONFLICTS = "conflicts.csv"
FIELD_CHECK = "field-check.csv"
REVIEW_SHEET = "review.csv"
ANSWERED = "answered"
PHOTOS = "photos"
UPLOADS = "uploads"
TOWN = "synthetic-town"
CACHE = "cache"
LOCK = ".lock"
# Only the lock's holder makes such drafts.
RESULTS_DRAFT = f"{SCRATCH_PREFIX}results-"
RESULTS = (GEOPACKAGE, RASTER, MODEL, QGIS_PROJECT, REPORT, AREA_TABLE, RECORD)
SHEETS = (REVIEW_SHEET, AUDIT_SHEET)


class InUseError(InputError):
    """Another program holds the folder."""


def root_of(folder: Path) -> Path:
    """Return the folder from which a run's paths start. An earlier version uses its run's."""
    folder = folder.resolve()
    is_version = folder.name.isdigit() and folder.parent.name.partition("-")[0] == VERSIONS
    return folder.parents[1] if is_version else folder


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Hold the folder against other runs. The system frees the lock if the process dies."""
    lock = FileLock(folder / LOCK, timeout=0, thread_local=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout as error:
        raise InUseError(folder, "is in use by another run", "Wait for that to end") from error
    except OSError as error:
        fix = "Choose a folder that can be"
        raise InputError(folder, f"cannot be written ({error.strerror})", fix) from error
    try:
        of_blocks = folder.glob(f"{CACHE}/*/{SCRATCH_PREFIX}*")
        for leftover in (*folder.glob(f"{RESULTS_DRAFT}*"), *of_blocks):
            shutil.rmtree(leftover, ignore_errors=True)
        yield
    finally:
        lock.release()


def refuse_overwriting_inputs(targets: Iterable[Path], inputs: Iterable[str]) -> None:
    """Stop if a file that is to be written is also one that was given."""
    given = {Path(path).resolve() for path in inputs}
    for target in targets:
        if target.resolve() in given:
            fix = "Give a copy that has another name, or choose another --out"
            raise InputError(target, "is an input, and would be overwritten", fix)


def is_own_file(file: Path, folder: Path) -> bool:
    """Whether a file really lies in the folder. A link in a run that was sent may lead out."""
    return file.is_file() and file.resolve().is_relative_to(folder.resolve())
