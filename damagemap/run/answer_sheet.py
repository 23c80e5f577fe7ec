"""Answers in a file, for a review or an audit: the sheet to fill in, or any graded layer."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import shapely
from pydantic import BaseModel

from damagemap.core.status import ANSWER_MEANINGS, Grade
from damagemap.inputs.buildings import Buildings
from damagemap.inputs.files import Reading
from damagemap.inputs.labels import Evidence, label_buildings, nearest_buildings
from damagemap.inputs.marks import Answer, Mark, read_marks
from damagemap.inputs.vectors.coordinates import coordinate_columns
from damagemap.inputs.vectors.grades import as_number, grade_rows, refuse_idle_flags
from damagemap.inputs.vectors.layers import LocationHint, read_layer
from damagemap.inputs.vectors.own_exports import only_peoples_words
from damagemap.inputs.vectors.schemes import Role
from damagemap.inputs.vectors.tables import TABLE_SUFFIXES, plain, read_table
from damagemap.run.assessment import Assessment
from damagemap.run.evidence.ledger import Action, Ledger
from damagemap.run.evidence.sources import location_of, replace_source
from tiles.errors import InputError
from tiles.grid import LONLAT, Array

Queue = Literal["review", "audit"]
SPELLINGS: dict[tuple[Answer, Grade], tuple[str, ...]] = {
    ("damaged", Grade.DESTROYED): ("destroyed", "x", "collapsed"),
    ("damaged", Grade.DAMAGED): (
        "damaged", "d", "major", "major damage", "severe", "severe damage",
    ),
    ("damaged", Grade.UNKNOWN): ("yes", "y", "1", "true"),
    ("intact", Grade.POSSIBLY_DAMAGED): ("minor", "minor damage", "possibly damaged"),
    ("intact", Grade.UNKNOWN): (
        "intact", "i", "no", "n", "0", "false", "not damaged", "undamaged", "no damage",
        "no visible damage",
    ),
    ("unsure", Grade.UNKNOWN): ("unsure", "u", "can t tell", "cant tell", "cannot tell", "unknown"),
    ("no_building", Grade.UNKNOWN): ("no building", "not a building", "not building", "o"),
}  # fmt: skip
MEANINGS = {spelling: answer for answer, spellings in SPELLINGS.items() for spelling in spellings}


class Sheet(BaseModel):
    """What a sheet asked, as the log keeps it."""

    name: str
    queue: Queue
    rows: list[int]
    versions: list[int]  # the imagery that each building was to be judged on


class FileAnswers(NamedTuple):
    """The answers in one file."""

    path: Path
    evidence: list[Evidence]
    is_sheet: bool  # and not a graded layer
    rows: list[int]  # all that a sheet lists, answered or not
    sheet_name: str | None = None


def issue_sheet(ledger: Ledger, assessment: Assessment, queue: Queue, rows: Sequence[int]) -> Sheet:
    """Record in the log which buildings a new sheet asks about, and on which imagery."""
    versions = assessment.findings.imagery_version[list(rows)].tolist()
    issued = issued_sheets(ledger, queue)
    sheet = Sheet(
        name=f"{queue} {len(issued) + 1}", queue=queue, rows=list(rows), versions=versions
    )
    ledger.add(Action("sheet", facts={f"sheet:{sheet.name}": sheet.model_dump()}))
    return sheet


def issued_sheets(ledger: Ledger, queue: Queue | None = None) -> list[Sheet]:
    """Return the sheets in the log, from the first."""
    sheets = [Sheet(**value) for key, value in ledger.facts.items() if key.startswith("sheet:")]
    return [sheet for sheet in sheets if queue in (None, sheet.queue)]


def blank_sheet(buildings: Buildings, sheet: Sheet) -> pd.DataFrame:
    """Return the table to fill in. It shows no score, which would sway the answer."""
    lon, lat = buildings.lonlat[sheet.rows].round(7).T
    columns = {
        "building_id": np.add(sheet.rows, 1).astype(int),
        "latitude": lat,
        "longitude": lon,
        "answer": "",
        "sheet": sheet.name,
    }
    table = pd.DataFrame(columns)
    meanings = [f"{answer}: {meaning}" for answer, meaning in ANSWER_MEANINGS.items()]
    table["possible_answers"] = ["; ".join(meanings) if row == 0 else "" for row in table.index]
    return table


def sheet_of(ledger: Ledger, answers: FileAnswers, queue: Queue) -> Sheet | None:
    """Find the sheet that a filled-in table is: by its name, or else by its buildings."""
    sheets = issued_sheets(ledger)[::-1]
    named = [sheet for sheet in sheets if sheet.name == answers.sheet_name]
    fitting = [sheet for sheet in sheets if set(answers.rows) <= set(sheet.rows)]
    fitting.sort(key=lambda sheet: sheet.queue != queue)
    return next(iter(named or fitting), None)


def take_in_answers(
    ledger: Ledger, folder: Path, assessment: Assessment, sheet: Sheet, answers: FileAnswers
) -> None:
    """Record a file's answers to a sheet, in place of those that the same file gave before.

    Another copy of the sheet is another source: where the two disagree, neither wins.
    """
    location = location_of(answers.path, folder)
    key = f"{sheet.name} {location}"
    version_of = dict(zip(sheet.rows, sheet.versions, strict=True))
    evidence = []
    for row, mark in answers.evidence:
        if row in version_of:
            others = [each for each in ledger.on_row(row).values() if each.file_key != key]
            stamped = mark._replace(
                source=sheet.queue,
                version=version_of[row],
                observed=assessment.observed(row, version_of[row]),
                turn=max((each.turn for each in others), default=0),
            )
            evidence.append(Evidence(row, stamped))
    replace_source(ledger, key, answers.path.name, location, evidence)


def read_answers(path: Path, assessment: Assessment, reading: Reading) -> FileAnswers:
    """Read a filled-in sheet, or a layer that grades buildings as damaged and as intact."""
    buildings = assessment.buildings
    if path.suffix.lower() in TABLE_SUFFIXES and not reading.grade_column:
        needs = "building_id and answer, or with coordinates and a grade"
        table = read_table(path, lambda row: _is_sheet(row) or bool(coordinate_columns(row)), needs)
        if _is_sheet(list(table.columns)):
            refuse_idle_flags(path, reading, "it is a sheet of answers")
            table = table.rename(columns=plain)
            rows = [_row_of(number) for number in table["building id"] if number]
            name = next(filter(None, map(plain, table.get("sheet", ()))), None)
            return FileAnswers(path, _from_sheet(path, table, buildings), True, rows, name)
    place = LocationHint(assessment.coverage, [buildings.grid.crs])
    layer = read_layer(path, place, name=reading.marks_layer, flag="--marks-layer", crs=reading.crs)
    layer = only_peoples_words(layer, reading, are_new=True)
    roles = grade_rows(path, layer.frame, reading).roles
    if not np.isin(roles, (Role.INTACT, Role.MIDDLE)).any():
        raise InputError(
            path,
            "grades no building as intact",
            "Fill in the sheet, or give a layer with both kinds",
        )
    evidence = label_buildings(read_marks(layer, reading), buildings).evidence
    unknown = shapely.point_on_surface(
        buildings.grid.to_pixels(layer.lonlat[roles == Role.UNKNOWN], LONLAT)
    )
    for row in set(nearest_buildings(unknown, buildings).tolist()) - {-1}:
        lon, lat = buildings.lonlat[row].tolist()
        evidence.append(Evidence(row, Mark(lon, lat, "unsure", file=path.name)))
    return FileAnswers(path, evidence, False, [])


def _row_of(number: str) -> int:
    return int(re.sub(r"\D", "", re.sub(r"[.,]0{1,2}$", "", number)) or 0) - 1


def _is_sheet(header: list[str]) -> bool:
    return {"building id", "answer"} <= set(map(plain, header))


def _from_sheet(path: Path, table: pd.DataFrame, buildings: Buildings) -> list[Evidence]:
    """Read the answers of a filled-in sheet."""
    answers: dict[int, tuple[Answer, Grade]] = {}
    for line, cells in table[table["answer"] != ""].iterrows():
        number, text = cells["building id"], cells["answer"]
        answer = MEANINGS.get("unsure" if text == "?" else plain(text))
        if answer is None:
            raise InputError(
                path,
                f"line {line}: {text!r} is not an answer",
                "Write destroyed, damaged, minor, intact, unsure or no building",
            )
        row = _row_of(number)
        if not 0 <= row < len(buildings) or _lies_elsewhere(cells, buildings.lonlat[row]):
            raise InputError(
                path,
                f"line {line}: building {number} is not in the sample",
                "Use this run's own sheet",
            )
        if answers.setdefault(row, answer) != answer:
            raise InputError(
                path, f"line {line}: building {number} has two different answers", "Keep one"
            )
    evidence = []
    for row, (status, grade) in answers.items():
        lon, lat = buildings.lonlat[row].tolist()
        evidence.append(Evidence(row, Mark(lon, lat, status, grade=grade)))
    return evidence


def _lies_elsewhere(cells: pd.Series, lonlat: Array) -> bool:
    """Another run's sheet has the same numbers. A spreadsheet may have rounded the position."""
    for name, true in zip(("longitude", "latitude"), lonlat, strict=True):
        given = as_number(cells.get(name))
        decimals = len(re.split(r"[.,]", str(cells.get(name)) + ".")[1])
        if abs(given) <= 180 and abs(given - true) > max(10.0**-decimals, 1e-4):
            return True
    return False
