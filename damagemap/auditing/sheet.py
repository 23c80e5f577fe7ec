"""Answer an audit in a file: the sheet to fill in, or any graded layer."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from damagemap.auditing.book import FEWEST_ANSWERS, SHEET, USUAL_SIZE, AuditBook
from damagemap.buildings import Buildings
from damagemap.inputs import Reading
from damagemap.marks import nearest_buildings
from damagemap.outputs.publish import republish
from damagemap.outputs.result import load_result
from damagemap.outputs.spreadsheet import write_csv
from damagemap.run_folder import Run, exclusive, open_run
from damagemap.vectors.coordinates import coordinate_columns
from damagemap.vectors.grades import grade_rows
from damagemap.vectors.layers import read_layer
from damagemap.vectors.schemes import Role
from damagemap.vectors.tables import TABLE_SUFFIXES, plain, read_table
from tiles.errors import InputError
from tiles.grid import LONLAT

SPELLINGS = {
    "damaged": ("damaged", "d", "yes", "y", "1", "true", "destroyed"),
    "intact": ("intact", "i", "no", "n", "0", "false", "not damaged", "undamaged", "no damage"),
    "unsure": ("unsure", "u", "can t tell", "cant tell", "cannot tell", "unknown"),
}


def audit(run: str | Path, answers: str | Path | None = None, *, size: int = USUAL_SIZE) -> Run:
    """Draw the run's audit sample if it has none, take in any answers, and update the outputs."""
    folder = open_run(run).folder
    if size < FEWEST_ANSWERS:
        raise InputError(
            "--size", f"is under {FEWEST_ANSWERS}", "Audit more buildings; 200 work well"
        )
    with exclusive(folder):
        result = load_result(folder)
        book = AuditBook(folder, result.buildings.anchors, result.probability)
        book.draw(result.threshold, result.labels.values, size, result.record["settings"]["seed"])
        rows = [row for row, _ in book.sample()]
        if not (folder / SHEET).exists():
            lon, lat = result.buildings.lonlat[rows].round(7).T
            # No score is shown: it would sway the answer.
            sheet = {
                "building_id": np.add(rows, 1),
                "latitude": lat,
                "longitude": lon,
                "answer": "",
            }
            write_csv(pd.DataFrame(sheet), folder / SHEET)
        if answers:
            book.answer(_read_answers(Path(answers), result.buildings, rows))
        return republish(folder, result)


def _read_answers(path: Path, buildings: Buildings, rows: list[int]) -> dict[int, str]:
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
