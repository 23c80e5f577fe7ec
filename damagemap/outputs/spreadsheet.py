"""CSV that a spreadsheet opens with the right letters, and without running anything."""

import re
from pathlib import Path

import pandas as pd

from tiles.atomic import atomic_path

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"-\d+([.,]\d+)?")


def without_formula(value: object) -> object:
    if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value):
        return f"'{value}"
    return value


def write_csv(table: pd.DataFrame, path: Path) -> None:
    # As objects, whole numbers beside a gap do not become decimals.
    rows = [
        list(map(without_formula, row)) for row in pd.DataFrame(table).astype(object).to_numpy()
    ]
    safe = pd.DataFrame(rows, columns=list(map(without_formula, table.columns)), dtype=object)
    with atomic_path(path) as draft:
        safe.to_csv(draft, index=False, encoding="utf-8-sig", lineterminator="\r\n")
