"""project.json: a run's name in the viewer, and its inputs until it is mapped."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from damagemap.core.notices import Notice, from_stored_sentence
from damagemap.core.settings import Settings
from damagemap.inputs.event import Event, open_event
from damagemap.inputs.files import Inputs
from damagemap.inputs.labels import Evidence, label_buildings
from damagemap.run.assessment import Assessment
from damagemap.run.describe import input_fingerprints, unmapped
from damagemap.run.evidence.ledger import Action
from damagemap.run.evidence.log import EvidenceLog
from damagemap.run.evidence.sources import take_in_files
from damagemap.run.folder import read_versioned
from damagemap.run.record import Lineage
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
    """Record the event's files, and put its marks into the folder's log."""
    if event.footprints is None:
        evidence = [Evidence(-1, mark._replace(area=None)) for mark in event.marks.items]
    else:
        evidence = label_buildings(event.marks, event.footprints).evidence
    numbering = input_fingerprints(event, Settings(), None).footprints
    folder.mkdir(parents=True, exist_ok=True)
    with EvidenceLog(folder).transaction() as ledger:
        ledger.add(Action("placing", facts={"numbering": numbering}))
        take_in_files(ledger, folder, event.inputs, evidence)
    notices = [each.model_dump(mode="json") for each in event.notices]
    change_project(folder, inputs=event.inputs.as_stored(folder), notices=notices)


def unmapped_project(folder: Path) -> tuple[Event, Assessment]:
    """Open the scenes and footprints of a folder that is not mapped yet."""
    project, settings = read_project(folder), Settings()
    inputs = Inputs(**project["inputs"]).resolved(folder).without_marks()
    notices = list(map(from_stored_sentence, project.get("warnings", [])))
    notices += map(Notice.model_validate, project.get("notices", []))
    event = replace(open_event(inputs, settings.resolution_m), notices=notices)
    fingerprints = input_fingerprints(event, settings, None)
    return event, unmapped(folder, event, settings, fingerprints, Lineage())


def name_of(folder: Path) -> str:
    return str(read_project(folder).get("name") or folder.resolve().name)
