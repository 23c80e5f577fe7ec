"""Bring the files of a run folder up to date. Only what damagemap wrote is replaced or deleted."""

import hashlib
import shutil
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from damagemap.core.notices import Notice, notice
from damagemap.results.store.folder import ANSWERED, SHEETS, is_own_file
from damagemap.results.store.log import Manifest, Store
from tiles.atomic import flush, link_or_copy, rename
from tiles.errors import InputError
from tiles.threads import usable_cores

SQLITE_HEADER_BYTES = 100  # QGIS changes these merely by opening a GeoPackage
# What GDAL and SQLite keep beside a file would be applied to the one that replaces it.
SIDE_FILES = (".aux.xml", "-wal", "-shm")


class Output(NamedTuple):
    """Some files that are written together."""

    key: str  # names all that they are made from
    write: Callable[[Path], object] | None  # into a folder; None leaves them as they are


def replace_outputs(
    store: Store, outputs: Mapping[str, Output], shows: str, scratch: Path, *, again: bool
) -> None:
    """Write the outputs whose key has changed, or that lack a file; with `again`, all.

    The manifest learns of a file before the file appears. So after a kill, no output is taken
    for somebody's own work.
    """
    folder, manifest = store.folder, store.manifest.model_copy(deep=True)
    changed = {name for name in outputs if again or manifest.keys.get(name) != outputs[name].key}
    changed |= {name for name in outputs if lacks_files(manifest, folder, name)}
    due = {name: write for name, (_, write) in outputs.items() if write and name in changed}
    outdated = [name for name in manifest.files if name in due or name not in outputs]
    old = {file for name in outdated for file in manifest.files[name]}
    for file in old:  # first, so that the new outputs can tell of it
        _keep_if_edited(folder, file, manifest)
    with ThreadPoolExecutor(usable_cores()) as pool:
        drafts = {name: scratch / str(number) for number, name in enumerate(due)}
        written = dict(zip(due, pool.map(_write, due.values(), drafts.values()), strict=True))

    moves = {}
    for name, checksums in written.items():
        manifest.keys.pop(name, None)
        manifest.files[name] = sorted({*manifest.files.get(name, ()), *checksums})
        for file, content in checksums.items():
            if file in manifest.checksums or not (folder / file).exists():
                moves[file] = drafts[name] / file, content
                manifest.checksums.setdefault(file, []).append(content)
    store.save_manifest(manifest.model_copy(update={"shows": None}, deep=True))

    for file in sorted((old & manifest.checksums.keys()) - moves.keys()):
        _replace(folder, file, None, manifest)
        del manifest.checksums[file]
    for file, (draft, content) in moves.items():
        _replace(folder, file, draft, manifest)
        manifest.checksums[file] = [content]
    manifest.files = {name: files for name, files in manifest.files.items() if name not in outdated}
    manifest.files |= {name: sorted(checksums) for name, checksums in written.items()}
    keys = manifest.keys | {name: outputs[name].key for name in due}
    manifest.keys = {name: key for name, key in keys.items() if name in manifest.files}
    store.save_manifest(manifest.model_copy(update={"shows": shows}))


def lacks_files(manifest: Manifest, folder: Path, *outputs: str) -> bool:
    files = (file for name in outputs for file in manifest.files.get(name, ()))
    return not all((folder / file).exists() for file in files)


def checksum(file: Path) -> str:
    with file.open("rb") as stream:
        if file.suffix == ".gpkg":
            stream.seek(SQLITE_HEADER_BYTES)
        return hashlib.file_digest(stream, "sha256").hexdigest()[:20]


def peoples_file_notices(store: Store) -> list[Notice]:
    """Tell of edited outputs that were kept, and of people's files that have an output's name."""
    manifest, notices = store.manifest, []
    for kept in sorted(store.folder.glob("*-edited-*")):
        name = kept.name.partition("-edited-")[0] + kept.suffix
        if name in manifest.checksums:
            notices.append(notice("edited_file_kept", file=name, kept=kept.name))
    taken = {file for files in manifest.files.values() for file in files} - set(manifest.checksums)
    return notices + [notice("name_taken", file=file) for file in sorted(taken)]


def _write(write: Callable[[Path], object], draft: Path) -> dict[str, str]:
    """Write one output, and return its files' checksums."""
    draft.mkdir()
    write(draft)
    files = [file for file in draft.rglob("*") if file.is_file()]
    for file in files:
        flush(file)
    return {file.relative_to(draft).as_posix(): checksum(file) for file in files}


def _keep_if_edited(folder: Path, name: str, manifest: Manifest) -> None:
    """Keep a file under another name too, if it is not as damagemap wrote it."""
    file, journal = folder / name, folder / f"{name}-wal"  # SQLite's edits wait in the journal
    if name not in manifest.checksums or not is_own_file(file, folder):
        return
    has_journal = journal.exists() and journal.stat().st_size > 0
    if has_journal or checksum(file) not in manifest.checksums[name]:
        saved = datetime.fromtimestamp(file.stat().st_mtime)
        ending = f"{saved:%Y%m%d-%H%M%S}-{checksum(file)[:4]}{file.suffix}"
        kept = file.with_name(f"{file.stem}-edited-{ending}")
        if name in SHEETS:  # these are meant to be filled in
            kept = folder / ANSWERED / f"{file.stem}-{ending}"
        if not kept.exists():
            link_or_copy(file, kept)
        if has_journal:
            shutil.copy2(journal, f"{kept}-wal")


def _replace(folder: Path, name: str, draft: Path | None, manifest: Manifest) -> None:
    """Put a draft in a file's place. Without one, delete the file."""
    file = folder / name
    if not file.parent.resolve().is_relative_to(folder.resolve()):
        return  # a run that was sent may name, or link to, any place
    try:
        _keep_if_edited(folder, name, manifest)
        if draft:
            file.parent.mkdir(parents=True, exist_ok=True)
            rename(draft, file)
        else:
            file.unlink(missing_ok=True)
        for ending in SIDE_FILES:
            Path(f"{file}{ending}").unlink(missing_ok=True)
    except OSError as error:
        fix = "Close it in Excel or QGIS"
        raise InputError(file, f"cannot be replaced ({error.strerror})", fix) from error
    with suppress(OSError):  # a folder goes with its last file
        for parent in Path(name).parents[:-1]:
            (folder / parent).rmdir()
