"""CSV files and spreadsheets as tables of text, with the header found wherever it stands."""

import csv
import io
import re
import unicodedata
import zipfile
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from damagemap.core.text import read_text
from tiles.errors import InputError

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm")
DELIMITERS = ",;\t|"
HEADER_SEARCH_ROWS = 50

Rows = list[list[str]]


def plain(text: object) -> str:
    """Lower-case words, without accents or punctuation, for comparing names and values."""
    letters = "".join(
        c for c in unicodedata.normalize("NFKD", str(text)) if not unicodedata.combining(c)
    )
    return " ".join(re.findall(r"[^\W_]+", letters.casefold()))


def read_table(
    path: Path, is_header: Callable[[list[str]], bool], needs: str, sheet: str | None = None
) -> pd.DataFrame:
    """The rows under the first row that `is_header` accepts, indexed by line number."""
    is_workbook = path.suffix.lower() in (".xlsx", ".xlsm")
    readings = _sheets(path) if is_workbook else _delimited(path)
    fitting = {}
    for name, rows in readings.items():
        start = next((i for i, r in enumerate(rows[:HEADER_SEARCH_ROWS]) if is_header(r)), None)
        if start is not None and (not is_workbook or sheet in (None, name)):
            fitting[name] = start
    if not fitting:
        raise InputError(path, f"has no header row with {needs}", "Add one, or rename the columns")
    if is_workbook and len(fitting) > 1:
        cause = f"has several sheets that fit: {', '.join(fitting)}"
        raise InputError(path, cause, "Choose one with --marks-layer or --footprints-layer")
    name = max(fitting, key=lambda name: len(readings[name][fitting[name]]))
    return _frame(path, readings[name], fitting[name])


def _delimited(path: Path) -> dict[str, Rows]:
    text = read_text(path)
    csv.field_size_limit(2**30)  # a WKT polygon can be long
    readings = {}
    for delimiter in DELIMITERS:
        rows = csv.reader(
            io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True
        )
        readings[delimiter] = [[cell.strip() for cell in row] for row in rows]
    return readings


def _sheets(path: Path) -> dict[str, Rows]:
    import openpyxl

    try:
        book = openpyxl.load_workbook(path, data_only=True)
    except (zipfile.BadZipFile, KeyError, OSError, ValueError, SyntaxError) as error:
        raise InputError(path, "is not a readable workbook", "Save it again as .xlsx") from error
    return {
        sheet.title: [["" if c is None else str(c).strip() for c in row] for row in sheet.values]
        for sheet in book.worksheets
        if sheet.sheet_state == "visible"
    }


def _frame(path: Path, rows: Rows, start: int) -> pd.DataFrame:
    header = rows[start]
    body = {}
    for line, row in enumerate(rows[start + 1 :], start + 2):
        if not any(row) or row == header or row[0].startswith("# "):
            continue
        if any(row[len(header) :]):
            fix = "Quote values that hold the separator, such as decimal commas"
            raise InputError(path, f"line {line} has more values than the header has names", fix)
        if any(
            cell.count("\n") and len(re.findall(r"\d[.,]\d{4}", cell)) > 1 and "(" not in cell
            for cell in row
        ):
            cause = f"a quote opened on line {line} swallows the lines after it"
            raise InputError(path, cause, "Close or remove the quote")
        body[line] = (row + [""] * len(header))[: len(header)]
    names: list[str] = []
    for position, name in enumerate(header, 1):
        names.append(f"{name or 'column'}_{position}" if not name or name in names else name)
    frame = pd.DataFrame(list(body.values()), index=list(body), columns=names, dtype=object)
    return frame.loc[:, [bool(h) or frame[n].any() for h, n in zip(header, names, strict=True)]]
