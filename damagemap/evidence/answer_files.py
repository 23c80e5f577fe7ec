"""Answers in a file, for a review or an audit: the sheet to fill in, or any graded layer."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely

from damagemap.core.status import Grade
from damagemap.inputs.buildings import Buildings
from damagemap.inputs.event import peoples_words, read_marks_layer
from damagemap.inputs.files import Reading
from damagemap.inputs.labels import Evidence, label_buildings, nearest_buildings
from damagemap.inputs.marks import Answer, Mark, read_marks
from damagemap.inputs.vectors.coordinates import coordinate_columns
from damagemap.inputs.vectors.grades import as_number, grade_rows, refuse_idle_flags
from damagemap.inputs.vectors.layers import LocationHint
from damagemap.inputs.vectors.schemes import Role
from damagemap.inputs.vectors.tables import TABLE_SUFFIXES, plain, read_table
from damagemap.store.assessment import Assessment
from tiles.errors import InputError
from tiles.grid import LONLAT, Array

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


class FileAnswers(NamedTuple):
    """The answers in one file."""

    path: Path
    evidence: list[Evidence]
    is_sheet: bool  # and not a graded layer
    rows: list[int]  # all that a sheet lists, answered or not
    sheet_name: str | None = None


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
    layer = peoples_words(read_marks_layer(path, place, reading), reading, are_new=True)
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
    answers: dict[tuple[int, str], tuple[Answer, Grade]] = {}
    names = table.get("by", pd.Series("", table.index))
    authors = names.where(names != "").ffill().bfill().fillna("")  # a name is typed only once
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
        if answers.setdefault((row, authors[line]), answer) != answer:
            raise InputError(
                path, f"line {line}: building {number} has two different answers", "Keep one"
            )
    evidence = []
    for (row, author), (status, grade) in answers.items():
        lon, lat = buildings.lonlat[row].tolist()
        evidence.append(Evidence(row, Mark(lon, lat, status, grade=grade, by=author or None)))
    return evidence


def _lies_elsewhere(cells: pd.Series, lonlat: Array) -> bool:
    """Another run's sheet has the same numbers. A spreadsheet may have rounded the position."""
    for name, true in zip(("longitude", "latitude"), lonlat, strict=True):
        given = as_number(cells.get(name))
        decimals = len(re.split(r"[.,]", str(cells.get(name)) + ".")[1])
        if abs(given) <= 180 and abs(given - true) > max(10.0**-decimals, 1e-4):
            return True
    return False
