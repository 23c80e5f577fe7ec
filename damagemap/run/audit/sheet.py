"""Answer an audit in a file: the sheet to fill in, or any graded layer."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from damagemap.inputs.buildings import Buildings
from damagemap.inputs.files import Reading
from damagemap.inputs.labels import nearest_buildings
from damagemap.inputs.vectors.coordinates import coordinate_columns
from damagemap.inputs.vectors.grades import grade_rows
from damagemap.inputs.vectors.layers import read_layer
from damagemap.inputs.vectors.schemes import Role
from damagemap.inputs.vectors.tables import TABLE_SUFFIXES, plain, read_table
from damagemap.run.audit.store import SHEET
from tiles.errors import InputError
from tiles.grid import LONLAT

SPELLINGS = {
    "damaged": ("damaged", "d", "yes", "y", "1", "true", "destroyed"),
    "intact": ("intact", "i", "no", "n", "0", "false", "not damaged", "undamaged", "no damage"),
    "unsure": ("unsure", "u", "can t tell", "cant tell", "cannot tell", "unknown"),
}


def read_answers(path: Path, buildings: Buildings, rows: list[int]) -> dict[int, str]:
    if path.suffix.lower() in TABLE_SUFFIXES:
        needs = "building_id and answer, or with coordinates and a grade"
        table = read_table(path, lambda row: _is_sheet(row) or bool(coordinate_columns(row)), needs)
        if _is_sheet(list(table.columns)):
            return _from_sheet(path, table.rename(columns=plain), set(rows))
    layer = read_layer(path)
    roles = grade_rows(path, layer.frame, Reading()).roles
    if not np.isin(roles, (Role.INTACT, Role.MIDDLE)).any():
        raise InputError(path, "grades no building as intact", f"Fill in the answers in {SHEET}")
    found = nearest_buildings(
        shapely.point_on_surface(buildings.grid.to_pixels(layer.lonlat, LONLAT)), buildings
    )
    meaning = {Role.DAMAGED: "damaged", Role.UNKNOWN: "unsure"}
    return {int(row): meaning.get(role, "intact") for row, role in zip(found, roles, strict=True)}


def _is_sheet(header: list[str]) -> bool:
    return {"building id", "answer"} <= set(map(plain, header))


def _from_sheet(path: Path, table: pd.DataFrame, sampled: set[int]) -> dict[int, str]:
    meaning = {
        spelling: answer for answer, spellings in SPELLINGS.items() for spelling in spellings
    }
    answers: dict[int, str] = {}
    for line, number, text in table[["building id", "answer"]].itertuples():
        if not text:
            continue
        answer = "unsure" if text == "?" else meaning.get(plain(text))
        if answer is None:
            raise InputError(
                path, f"line {line}: {text!r} is not an answer", "Write damaged, intact or unsure"
            )
        digits = re.sub(r"\D", "", re.sub(r"[.,]0{1,2}$", "", number))
        row = int(digits or 0) - 1
        if row not in sampled:
            raise InputError(
                path,
                f"line {line}: building {number} is not in the sample",
                f"Use this run's {SHEET}",
            )
        if answers.setdefault(row, answer) != answer:
            raise InputError(
                path, f"line {line}: building {number} has two different answers", "Keep one"
            )
    return answers
