"""A folder of runs, as a server offers them."""

import secrets
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from damagemap.core.fingerprints import fingerprint
from damagemap.run.migrate.runs import SIGNS_OF_A_RUN, name_of
from damagemap.run.open_run import OpenRun
from tiles.atomic import SCRATCH_PREFIX, locked_scratch, rename, writing
from tiles.errors import InputError

DELETED = ".deleted"


def folder_id(folder: Path) -> str:
    """Return an id for a folder that does not show its path."""
    return fingerprint(str(folder.resolve()))


def find_runs(shelf: Path) -> list[Path]:
    """Return the runs and projects in the folder, from the newest."""
    files = (file for name in SIGNS_OF_A_RUN for file in shelf.glob(f"[!.]*/{name}"))
    return sorted({file.parent for file in files}, key=lambda folder: -folder.stat().st_mtime)


def listed_name(folder: Path) -> str:
    """Return the run's name. If it cannot be read, opening the run will name the fault."""
    with suppress(InputError):
        return name_of(folder)
    return folder.name


def is_taken(name: str, runs: Iterable[Path]) -> bool:
    """Whether one of these runs has the name, in any letter case."""
    return any(listed_name(run).casefold().split() == name.casefold().split() for run in runs)


def move_aside(opened: OpenRun) -> None:
    """Delete a run by moving it to a hidden folder, so that a slip loses nobody's answers."""
    folder = opened.folder
    with opened.writing, writing(folder):
        (folder.parent / DELETED).mkdir(exist_ok=True)
        rename(folder, folder.parent / DELETED / f"{folder.name}-{secrets.token_hex(3)}")


def own_scratch(shelf: Path) -> AbstractContextManager[Path]:
    """Return a server's temporary folder. Those that killed servers left are removed."""
    return locked_scratch(shelf, SCRATCH_PREFIX)
