"""Answers in a file, for a review or an audit: the sheet to fill in, or any graded layer."""

from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely

from damagemap.core.status import Grade
from damagemap.inputs.building_ids import lies_elsewhere
from damagemap.inputs.files import Reading
from damagemap.inputs.labels import Evidence, label_buildings, nearest_buildings
from damagemap.inputs.mark_files import peoples_words, read_marks_layer
from damagemap.inputs.marks import Mark, read_marks
from damagemap.inputs.vectors.coordinates import coordinate_columns
from damagemap.inputs.vectors.findings import Finding, known_words
from damagemap.inputs.vectors.grades import grade_rows, refuse_idle_flags
from damagemap.inputs.vectors.layers import LocationHint
from damagemap.inputs.vectors.schemes import Role
from damagemap.inputs.vectors.tables import TABLE_SUFFIXES, plain, read_table
from damagemap.results.store.sheets import Sheet, issued_sheets
from damagemap.results.store.state import RunState
from tiles.errors import InputError
from tiles.grid import LONLAT

# Beside the findings' own words. Some of these do not say which of two grades it is.
SHORT_WORDS: dict[Finding, tuple[str, ...]] = {
    ("damaged", Grade.DESTROYED): ("x",),
    ("damaged", Grade.DAMAGED): ("d",),
    ("damaged", Grade.UNKNOWN): ("yes", "y", "1", "true"),
    ("intact", Grade.NO_VISIBLE_DAMAGE): ("i",),
    ("intact", Grade.UNKNOWN): ("no", "n", "0", "false", "not damaged"),
    ("unsure", Grade.UNKNOWN): ("u", "no access", "inaccessible"),
    ("no_building", Grade.UNKNOWN): ("o",),
}


def answer_meant(text: str) -> Finding | None:
    """Read an answer, in any language that a sheet is written in."""
    word = "unsure" if text == "?" else plain(text)
    short = (meaning for meaning, words in SHORT_WORDS.items() if word in words)
    return next(short, None) or known_words().get(word)


class FileAnswers(NamedTuple):
    """The answers in one file."""

    path: Path
    evidence: list[Evidence]
    left_out: Counter[str]  # its other rows, by the reason
    sheet: Sheet | None = None  # if it is a sheet, and the log knows it
    rows: list[int] | None = None  # of a sheet: all that it lists, answered or not


def read_answers(path: Path, state: RunState, reading: Reading) -> FileAnswers:
    """Read a filled-in sheet, or a layer that grades buildings as damaged and as intact."""
    assessment, buildings = state.assessment, state.assessment.buildings
    if path.suffix.lower() in TABLE_SUFFIXES and not reading.grade_column:
        needs = "building_id and answer, or with coordinates and a grade"
        table = read_table(path, lambda row: _is_sheet(row) or bool(coordinate_columns(row)), needs)
        if _is_sheet(list(table.columns)):
            refuse_idle_flags(path, reading, "it is a sheet of answers")
            return _from_sheet(path, table.rename(columns=plain), state)
    place = LocationHint(assessment.coverage, [buildings.grid.crs])
    layer = peoples_words(read_marks_layer(path, place, reading), reading, are_new=True)
    roles = grade_rows(path, layer.frame, reading).roles
    if not np.isin(roles, (Role.INTACT, Role.MIDDLE)).any():
        fix = "Fill in the sheet, or give a layer with both kinds"
        raise InputError(path, "grades no building as intact", fix)
    evidence = label_buildings(read_marks(layer, reading), buildings).evidence
    unknown = shapely.point_on_surface(
        buildings.grid.to_pixels(layer.lonlat[roles == Role.UNKNOWN], LONLAT)
    )
    for row in set(nearest_buildings(unknown, buildings).tolist()) - {-1}:
        lon, lat = buildings.lonlat[row].tolist()
        evidence.append(Evidence(row, Mark(lon, lat, "unsure", file=path.name)))
    return FileAnswers(path, evidence, layer.left_out)


def _is_sheet(header: list[str]) -> bool:
    return {"building id", "answer"} <= set(map(plain, header))


def _from_sheet(path: Path, table: pd.DataFrame, state: RunState) -> FileAnswers:
    """Read the answers of a filled-in sheet. The run may have been mapped again since."""
    name, ids = next(filter(None, map(plain, table.get("sheet", ()))), None), state.building_ids
    sheet = next((each for each in issued_sheets(state) if each.name == name), None)
    key = (sheet and sheet.map_key) or ids.key
    names = table.get("by", pd.Series("", table.index))
    authors = names.where(names != "").ffill().bfill().fillna("")  # a name is typed only once
    answers: dict[tuple[int, str], Finding] = {}
    listed, left_out = [], Counter[str]()
    for line, cells in table.iterrows():
        number, text = cells["building id"], cells["answer"]
        if not text:
            left_out["not filled in"] += 1
            with suppress(InputError):  # a footer is no building
                listed.append(ids.listed_row(path, line, number, key))
            continue
        if (answer := answer_meant(text)) is None:
            fix = "Write destroyed, damaged, minor, intact, unsure or no building"
            raise InputError(path, f"line {line}: {text!r} is not an answer", fix)
        listed.append(row := ids.listed_row(path, line, number, key))
        if lies_elsewhere(cells, ids.places[key][row]):
            cause = f"line {line}: building {number} is not in the sample"
            raise InputError(path, cause, "Use this run's own sheet")
        if answers.setdefault((row, authors[line]), answer) != answer:
            cause = f"line {line}: building {number} has two different answers"
            raise InputError(path, cause, "Keep one")
    evidence, rows_now = [], ids.rows([row for row, _ in answers], key).tolist()
    for now, ((row, author), (status, grade)) in zip(rows_now, answers.items(), strict=True):
        lon, lat = (ids.buildings.lonlat[now] if now >= 0 else ids.places[key][row]).tolist()
        mark = Mark(lon, lat, status, grade=grade, by=author or None, on_building=now < 0)
        evidence.append(Evidence(now, mark))
    return FileAnswers(path, evidence, left_out, sheet, ids.rows(listed, key).tolist())
