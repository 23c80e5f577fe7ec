"""Replace a run's files all at once: after a fault or a kill, it is the old run or the new one."""

import shutil
from pathlib import Path

from tiles.atomic import SCRATCH_PREFIX, flush, link_or_copy
from tiles.errors import InputError

PENDING = ".pending"
KEPT = ".kept"


def move_in(draft: Path, folder: Path, last: str) -> None:
    """Move the draft's files into the folder. The file `last` marks a run as whole."""
    for file in _files(draft, last):
        flush(file)
    if (folder / last).exists():
        # From this rename on, whoever opens the folder next completes the move.
        draft = draft.rename(folder / PENDING)
    moved: list[Path] = []
    for file in _files(draft, last):
        name = file.relative_to(draft)
        try:
            _keep(folder / name, draft / KEPT / name)
            _replace(file, folder / name)
        except OSError as error:
            _take_back(moved, draft, folder)
            cause = f"cannot be replaced ({error.strerror}); the run is as it was"
            raise InputError(
                folder / name, cause, "Close it in Excel or QGIS, and try again"
            ) from error
        moved.append(name)
    shutil.rmtree(draft, ignore_errors=True)


def finish_move(folder: Path) -> None:
    """Complete a move that a kill cut short."""
    if (pending := folder / PENDING).exists():
        for file in _files(pending, "run.json"):
            _replace(file, folder / file.relative_to(pending))
        shutil.rmtree(pending)


def _files(draft: Path, last: str) -> list[Path]:
    files = [f for f in draft.rglob("*") if f.is_file() and not f.is_relative_to(draft / KEPT)]
    return sorted(files, key=lambda file: (file == draft / last, file))


def _keep(file: Path, kept: Path) -> None:
    if file.is_file():
        link_or_copy(file, kept)


def _replace(file: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    # What GDAL and SQLite keep beside the old file would be applied to the new one.
    for ending in (".aux.xml", "-wal", "-shm"):
        target.with_name(target.name + ending).unlink(missing_ok=True)
    file.replace(target)


def _take_back(moved: list[Path], draft: Path, folder: Path) -> None:
    """Put the old files back, after one of them could not be replaced."""
    for name in moved:
        link_or_copy(folder / name, draft / name)  # so that a kill now still rolls forward
        if (draft / KEPT / name).exists():
            (draft / KEPT / name).replace(folder / name)
        else:
            (folder / name).unlink()
    shutil.rmtree(draft.rename(folder / f"{SCRATCH_PREFIX}results-undone"))
