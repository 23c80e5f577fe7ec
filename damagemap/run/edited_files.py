"""Notice that someone has edited an output in another program, and keep their file."""

import hashlib
import shutil
from datetime import datetime
from pathlib import Path

from damagemap.core.notices import Notice, notice
from damagemap.run import folder as names
from damagemap.run.record import RunRecord

EDITABLE = (names.GEOPACKAGE, names.QGIS_PROJECT, names.VIEWER_MARKS, names.AUDIT_FILE)
SQLITE_HEADER_BYTES = 100  # QGIS changes these merely by opening a GeoPackage
WRITING_TIME_S = 60


def checksums(folder: Path) -> dict[str, str]:
    """Return the checksum of each editable file in the folder."""
    return {name: _checksum(folder / name) for name in EDITABLE if (folder / name).exists()}


def keep_edited_files(folder: Path, record: RunRecord, rewritten: list[str]) -> None:
    """Copy each of these files that was edited since `record` was written."""
    for name in rewritten:
        file = folder / name
        if not file.is_file() or not _is_edited(file, record):
            continue
        saved = datetime.fromtimestamp(file.stat().st_mtime)
        kept = file.with_stem(f"{file.stem}-edited-{saved:%Y%m%d-%H%M%S}")
        shutil.copy2(file, kept)
        if _journal(file).exists():
            shutil.copy2(_journal(file), _journal(kept))


def edited_file_notices(folder: Path) -> list[Notice]:
    """Name the kept files, for as long as they are in the folder."""
    return [
        notice("edited_file_kept", file=name, kept=kept.name)
        for name in EDITABLE
        for kept in sorted(folder.glob(f"{Path(name).stem}-edited-*{Path(name).suffix}"))
    ]


def _is_edited(file: Path, record: RunRecord) -> bool:
    if _journal(file).exists() and _journal(file).stat().st_size:
        return True
    if file.name in record.checksums:
        return _checksum(file) != record.checksums[file.name]
    # Earlier formats have no checksums. Their marks and audit were read into the log.
    is_newer = file.stat().st_mtime > file.with_name(names.RECORD).stat().st_mtime + WRITING_TIME_S
    return is_newer and file.name in names.RESULTS


def _journal(file: Path) -> Path:
    """Return where SQLite holds the edits while the file is still open."""
    return file.with_name(f"{file.name}-wal")


def _checksum(file: Path) -> str:
    with file.open("rb") as stream:
        if file.suffix == ".gpkg":
            stream.seek(SQLITE_HEADER_BYTES)
        return hashlib.file_digest(stream, "sha256").hexdigest()[:20]
