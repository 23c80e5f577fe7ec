"""A run's earlier versions, each kept whole in a folder of its own."""

import json
import re
import secrets
import shutil
from pathlib import Path

from damagemap.core.notices import Notice, notice
from damagemap.run import folder as names
from damagemap.run.evidence.log import EvidenceLog, write_log
from damagemap.run.folder import IMAGERY, RECORD, VERSIONS, open_run, read_record
from damagemap.run.project_file import PROJECT_FILE
from tiles.atomic import scratch_folder

KEPT_FILES = (
    *names.RESULTS,
    names.BUILDINGS,
    names.ASSESSMENT,
    names.VIEWER_MARKS,
    names.AUDIT_FILE,
    names.AUDIT_SHEET,
    names.CONFLICTS,
    names.FIELD_CHECK,
    names.PARENT_TABLE,
    names.AREA_COLUMNS,
    names.FACILITY_TABLE,
    PROJECT_FILE,
    "probability.qml",
)
# A file that a virtual raster names by a relative path, unless it is another virtual raster.
RELATIVE_SOURCE = re.compile(r'(relativeToVRT="1">)(?![^<]*\.vrt<)')


def version_folder(folder: Path, number: int) -> Path:
    return folder / VERSIONS / str(number)


def keep_version(folder: Path, draft: Path) -> None:
    """Copy the run as it was last published into the draft of the next version."""
    record = read_record(folder)
    kept = version_folder(draft, record.version)
    (kept / IMAGERY).mkdir(parents=True)
    for name in KEPT_FILES:
        if (folder / name).is_file():
            (kept / name).parent.mkdir(exist_ok=True)
            shutil.copyfile(folder / name, kept / name)
    if (folder / names.EXTRAS).exists():
        shutil.copytree(folder / names.EXTRAS, kept / names.EXTRAS)
    for file in (folder / IMAGERY).glob("*.vrt"):
        text = RELATIVE_SOURCE.sub(rf"\1../../../{IMAGERY}/", file.read_text(encoding="utf-8"))
        (kept / IMAGERY / file.name).write_text(text, encoding="utf-8")
    if record.log_revision is not None:
        write_log(kept, EvidenceLog(folder).read().actions[: record.log_revision])

    moved = record.relocated(folder, version_folder(folder, record.version))
    paths = moved.model_dump(mode="json", include={"inputs", "earlier_scenes", "home"})
    text = json.dumps(open_run(folder).record | paths, indent=1)
    (kept / RECORD).write_text(text, encoding="utf-8")


def set_versions_aside(folder: Path) -> list[Notice]:
    """Copy all versions to a new folder, before the run starts again at version 1."""
    if not (folder / VERSIONS).exists():
        return []
    with scratch_folder(folder) as draft:
        keep_version(folder, draft)
        kept = folder / f"{VERSIONS}-{secrets.token_hex(3)}"
        shutil.copytree(folder / VERSIONS, draft / VERSIONS, dirs_exist_ok=True)
        (draft / VERSIONS).rename(kept)
    return [notice("versions_set_aside", folder=kept.name)]
