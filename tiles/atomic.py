"""Files that appear whole or not at all."""

import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from tiles.errors import InputError

SCRATCH_PREFIX = ".partial-"
HELD_ON_WINDOWS = (5, 32)  # access is denied; the file is in use
RENAME_PAUSES_S = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6)


@contextmanager
def scratch_folder(parent: Path, prefix: str = SCRATCH_PREFIX) -> Iterator[Path]:
    """Yield a temporary folder inside `parent`, so that a rename out of it is atomic."""
    # Not mkdtemp's: on Windows its owner-only access would stay with the files that leave it.
    folder = parent / f"{prefix}{secrets.token_hex(4)}"
    with writing(parent):
        folder.mkdir(parents=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def locked_scratch(parent: Path, prefix: str) -> Iterator[Path]:
    """Yield a temporary folder for long work. Those that killed programs left are removed."""
    for left in parent.glob(f"{prefix}*"):
        with suppress(OSError):  # a program that still runs holds its lock
            with FileLock(left / ".lock", timeout=0):
                pass
            shutil.rmtree(left)
    with scratch_folder(parent, prefix) as folder, FileLock(folder / ".lock", timeout=0):
        yield folder


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failed write into one clear error."""
    try:
        yield
    except OSError as error:
        fix = "Check that the disk has room, and that no other program has the file open"
        raise InputError(path, f"cannot be written ({error.strerror or error})", fix) from error


def link_or_copy(file: Path, target: Path) -> None:
    """Put a file at `target` too, as a hard link where that is possible."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        target.hardlink_to(file)
    except OSError:  # another disk, or one without links
        shutil.copy2(file, target)


def flush(draft: Path) -> None:
    """Force a file onto the disk. After a power cut, a renamed file could otherwise be empty."""
    with draft.open("rb+") as file:
        os.fsync(file.fileno())


def rename(source: Path, target: Path) -> None:
    """Put a file or folder in its place. On Windows, wait while a virus scanner holds it."""
    for pause_s in RENAME_PAUSES_S:
        try:
            source.replace(target)
            return
        except OSError as error:
            if getattr(error, "winerror", None) not in HELD_ON_WINDOWS:
                raise
            time.sleep(pause_s)
    source.replace(target)


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a path to write to. It becomes `path` only if the block ends without an error."""
    with scratch_folder(path.parent) as folder, writing(path):
        draft = folder / path.name
        yield draft
        flush(draft)
        rename(draft, path)


def write_text(path: Path, text: str) -> None:
    """Write a UTF-8 text file, whole or not at all."""
    with atomic_path(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")
