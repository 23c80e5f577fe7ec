"""Which state a run's outputs show, and whether someone has edited one in another program."""

import hashlib
import shutil
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from damagemap.core.notices import Notice, notice
from damagemap.store import folder as names

MANIFEST = ".outputs.json"
EDITABLE = (names.GEOPACKAGE, names.QGIS_PROJECT, names.VIEWER_MARKS, names.AUDIT_FILE)
SQLITE_HEADER_BYTES = 100  # QGIS changes these merely by opening a GeoPackage


class Manifest(BaseModel):
    """What was last written. If it is lost, the outputs are only written again."""

    stamp: str | None = None  # of the state that they show
    files: list[str] = []
    checksums: list[str] = []  # of the editable files, as damagemap wrote them
    had_scenes: bool = True

    @classmethod
    def read(cls, folder: Path) -> Self:
        with suppress(OSError, ValueError):
            return cls.model_validate_json((folder / MANIFEST).read_bytes())
        return cls()

    def shows(self, stamp: str, folder: Path) -> bool:
        """Whether the folder has all outputs of the state with this stamp."""
        return self.stamp == stamp and all((folder / name).exists() for name in self.files)


def checksum(file: Path) -> str:
    with file.open("rb") as stream:
        if file.suffix == ".gpkg":
            stream.seek(SQLITE_HEADER_BYTES)
        return hashlib.file_digest(stream, "sha256").hexdigest()[:20]


def keep_if_edited(file: Path, checksums: list[str], draft: Path) -> None:
    """Put a copy of the file into the draft, if it is not as damagemap wrote it."""
    journal = _journal(file)
    has_journal = journal.exists() and journal.stat().st_size > 0
    if file.is_file() and (has_journal or checksum(file) not in checksums):
        saved = datetime.fromtimestamp(file.stat().st_mtime)
        kept = draft / f"{file.stem}-edited-{saved:%Y%m%d-%H%M%S}{file.suffix}"
        shutil.copy2(file, kept)
        if has_journal:
            shutil.copy2(journal, _journal(kept))


def edited_file_notices(*folders: Path) -> list[Notice]:
    """Name the kept files, for as long as they are there."""
    notices = []
    for name in map(Path, EDITABLE):
        kept = {file.name for f in folders for file in f.glob(f"{name.stem}-edited-*{name.suffix}")}
        notices += [notice("edited_file_kept", file=name.name, kept=each) for each in sorted(kept)]
    return notices


def _journal(file: Path) -> Path:
    """Return where SQLite holds the edits while the file is still open."""
    return file.with_name(f"{file.name}-wal")
