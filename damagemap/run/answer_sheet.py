"""Answers in a file, for a review or an audit: the sheet to fill in, or any graded layer."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely

from damagemap.core.status import Grade
from damagemap.inputs.buildings import Buildings
from damagemap.inputs.files import Reading, Vectors, listed
from damagemap.inputs.labels import Evidence, label_buildings, nearest_buildings
from damagemap.inputs.marks import Answer, Mark, read_marks
from damagemap.inputs.vectors.coordinates import coordinate_columns
from damagemap.inputs.vectors.grades import as_number, grade_rows, refuse_idle_flags
from damagemap.inputs.vectors.layers import LocationHint, read_layer
from damagemap.inputs.vectors.schemes import Role
from damagemap.inputs.vectors.tables import TABLE_SUFFIXES, plain, read_table
from damagemap.run.damage_map import DamageMap
from tiles.errors import InputError
from tiles.grid import LONLAT, Array

SPELLINGS: dict[tuple[Answer, Grade], tuple[str, ...]] = {
    ("damaged", Grade.DESTROYED): ("destroyed", "x", "collapsed"),
    ("damaged", Grade.DAMAGED): ("major", "major damage", "severe", "severe damage"),
    ("damaged", Grade.UNKNOWN): ("damaged", "d", "yes", "y", "1", "true"),
    ("intact", Grade.POSSIBLY_DAMAGED): ("minor", "minor damage", "possibly damaged"),
    ("intact", Grade.UNKNOWN): (
        "intact", "i", "no", "n", "0", "false", "not damaged", "undamaged", "no damage",
        "no visible damage",
    ),
    ("unsure", Grade.UNKNOWN): ("unsure", "u", "can t tell", "cant tell", "cannot tell", "unknown"),
}  # fmt: skip


class FileAnswers(NamedTuple):
    evidence: list[Evidence]
    is_sheet: bool


def blank_sheet(buildings: Buildings, rows: Sequence[int]) -> pd.DataFrame:
    """No score is shown: it would sway the answer."""
    lon, lat = buildings.lonlat[list(rows)].round(7).T
    return pd.DataFrame(
        {
            "building_id": np.add(rows, 1).astype(int),
            "latitude": lat,
            "longitude": lon,
            "answer": "",
        }
    )


def read_answers(files: Vectors, damage_map: DamageMap, reading: Reading | None) -> FileAnswers:
    place = LocationHint(damage_map.coverage, [damage_map.buildings.grid.crs])
    parts = [
        _read(Path(path), damage_map.buildings, place, reading or Reading())
        for path in listed(files)
    ]
    evidence = [each for part in parts for each in part.evidence]
    return FileAnswers(evidence, bool(parts) and all(part.is_sheet for part in parts))


def _read(path: Path, buildings: Buildings, place: LocationHint, reading: Reading) -> FileAnswers:
    if path.suffix.lower() in TABLE_SUFFIXES and not reading.grade_column:
        needs = "building_id and answer, or with coordinates and a grade"
        table = read_table(path, lambda row: _is_sheet(row) or bool(coordinate_columns(row)), needs)
        if _is_sheet(list(table.columns)):
            refuse_idle_flags(path, reading, "it is a sheet of answers")
            return FileAnswers(_from_sheet(path, table.rename(columns=plain), buildings), True)
    layer = read_layer(path, place, name=reading.marks_layer, flag="--marks-layer", crs=reading.crs)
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
    return FileAnswers(evidence, False)


def sheet_rows(path: Path, *, answered: bool = False) -> list[int]:
    """The buildings that a sheet asks about, if there is one."""
    if not path.exists():
        return []
    table = read_table(path, _is_sheet, "building_id and answer").rename(columns=plain)
    return list(map(_row_of, table["building id"][(table["answer"] != "") | (not answered)]))


def _row_of(number: str) -> int:
    return int(re.sub(r"\D", "", re.sub(r"[.,]0{1,2}$", "", number)) or 0) - 1


def _is_sheet(header: list[str]) -> bool:
    return {"building id", "answer"} <= set(map(plain, header))


def _from_sheet(path: Path, table: pd.DataFrame, buildings: Buildings) -> list[Evidence]:
    meaning = {
        spelling: answer for answer, spellings in SPELLINGS.items() for spelling in spellings
    }
    answers: dict[int, tuple[Answer, Grade]] = {}
    for line, cells in table[table["answer"] != ""].iterrows():
        number, text = cells["building id"], cells["answer"]
        answer = meaning.get("unsure" if text == "?" else plain(text))
        if answer is None:
            raise InputError(
                path,
                f"line {line}: {text!r} is not an answer",
                "Write destroyed, damaged, minor, intact or unsure",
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
    # Beside "destroyed", "damaged" is a grade too.
    least = Grade.DAMAGED if ("damaged", Grade.DESTROYED) in answers.values() else Grade.UNKNOWN
    evidence = []
    for row, (status, grade) in answers.items():
        lon, lat = buildings.lonlat[row].tolist()
        evidence.append(
            Evidence(
                row,
                Mark(lon, lat, status, grade=max(grade, least) if status == "damaged" else grade),
            )
        )
    return evidence


def _lies_elsewhere(cells: pd.Series, lonlat: Array) -> bool:
    """Another run's sheet has the same numbers. A spreadsheet may have rounded the position."""
    for name, true in zip(("longitude", "latitude"), lonlat, strict=True):
        given = as_number(cells.get(name))
        decimals = len(re.split(r"[.,]", str(cells.get(name)) + ".")[1])
        if abs(given) <= 180 and abs(given - true) > max(10.0**-decimals, 1e-4):
            return True
    return False
