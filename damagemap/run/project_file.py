"""project.json: the inputs of a folder that is not mapped yet, and the area drawn in the viewer."""

import json
from pathlib import Path
from typing import Any

from damagemap.inputs.event import Event
from damagemap.inputs.labels import placed_marks
from damagemap.run.folder import read_versioned
from damagemap.run.mark_store import MarkStore
from tiles.atomic import write_text

PROJECT_FORMAT = 1
PROJECT_FILE = "project.json"


def read_project(folder: Path) -> dict[str, Any]:
    return (
        read_versioned(folder / PROJECT_FILE, PROJECT_FORMAT)
        if (folder / PROJECT_FILE).exists()
        else {}
    )


def change_project(folder: Path, **changes: Any) -> None:
    project = read_project(folder) | changes | {"format_version": PROJECT_FORMAT}
    write_text(folder / PROJECT_FILE, json.dumps(project, indent=1, ensure_ascii=False))


def start_project(folder: Path, event: Event) -> None:
    """Record the event's files, and copy its marks into the folder's own store."""
    with MarkStore(folder).editing() as stored:
        stored += placed_marks(event.marks, event.footprints)
    change_project(folder, inputs=event.inputs.as_stored(folder), warnings=event.warnings)


def name_of(folder: Path) -> str:
    return str(read_project(folder).get("name") or folder.resolve().name)
