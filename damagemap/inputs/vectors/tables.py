"""CSV files and spreadsheets as tables of text, with the header found wherever it stands."""

import csv
import io
import itertools
import re
import unicodedata
import zipfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from damagemap.core.text import text_chunks
from tiles.errors import InputError

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".gz", ".xlsx", ".xlsm")
DELIMITERS = ",;\t|"
HEADER_SEARCH_ROWS = 50
HXL_TAG = re.compile(r"#[A-Za-z]\w*( *\+\w+)*")

CHUNK_ROWS = 50_000
MOST_WORKBOOK_BYTES = 2**28  # unpacked
MOST_COLUMNS = 2000

Rows = Iterator[tuple[int, list[str]]]  # each row that is not empty, with its line number


class NoHeaderError(InputError):
    """No row of a table is the header that was looked for."""


def plain(text: object) -> str:
    """Return lower-case words, without accents or punctuation, for comparing names and values."""
    letters = "".join(
        c for c in unicodedata.normalize("NFKD", str(text)) if not unicodedata.combining(c)
    )
    return " ".join(re.findall(r"[^\W_]+", letters.casefold()))


def column_named(table: pd.DataFrame, name: str, flag: str) -> str:
    """Return the column that the user named with this flag, in any letter case."""
    columns = [column for column in table if column != "geometry"]
    for column in columns:
        if plain(column) == plain(name):
            return str(column)
    raise InputError(flag, f"there is no column {name!r}", f"Choose among {', '.join(columns)}")


def read_table(
    path: Path, is_header: Callable[[list[str]], bool], needs: str, sheet: str | None = None
) -> pd.DataFrame:
    """Read the rows under the first row that `is_header` accepts, indexed by line number."""
    return pd.concat(table_chunks(path, is_header, needs, sheet))


def table_chunks(
    path: Path,
    is_header: Callable[[list[str]], bool],
    needs: str,
    sheet: str | None = None,
    fix: str = "Add one, or rename the columns",
) -> Iterator[pd.DataFrame]:
    """Yield such a table in pieces. `needs` describes the header, for the error message."""
    is_workbook = path.suffix.lower() in (".xlsx", ".xlsm")
    with _sheets(path, sheet) if is_workbook else _delimited(path) as readings:
        headers = {}
        for name in readings:
            header, readings[name] = _split_header(readings[name], is_header)
            if header:
                headers[name] = header
        if not headers:
            raise NoHeaderError(path, f"has no header row with {needs}", fix)
        if is_workbook and len(headers) > 1:
            cause = f"has several sheets that fit: {', '.join(headers)}"
            fix = "Keep one of them, or choose it with --marks-layer or --footprints-layer"
            raise InputError(path, cause, fix)
        name = max(headers, key=lambda name: len(headers[name]))
        rows = readings.pop(name)
        readings.clear()
        while len(chunk := list(itertools.islice(rows, CHUNK_ROWS))) == CHUNK_ROWS:
            yield _frame(path, headers[name], chunk)
        yield _frame(path, headers[name], chunk)


def _split_header(rows: Rows, is_header: Callable[[list[str]], bool]) -> tuple[list[str], Rows]:
    """Return the header, and the rows under it. With merged cells, a header takes two rows."""
    above: list[str] = []
    for _, row in itertools.islice(rows, HEADER_SEARCH_ROWS):
        if not is_header(row):
            above = row if sum(map(bool, row)) > 1 else []  # one cell alone is a title
            continue
        below = list(itertools.islice(rows, 1))
        if below and is_header(below[0][1]) and not _is_tag_row(below[0][1]):
            above, row = row, below.pop()[1]
        names = [own or upper for own, upper in itertools.zip_longest(row, above, fillvalue="")]
        return names, itertools.chain(below, rows)
    return [], rows


@contextmanager
def _delimited(path: Path) -> Iterator[dict[str, Rows]]:
    """Yield a text file's rows, once for each separator that it might have."""

    def rows(delimiter: str) -> Rows:
        lines = (line for text in text_chunks(path) for line in io.StringIO(text, newline=None))
        for line, row in enumerate(
            csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1
        ):
            if any(cells := [cell.strip() for cell in row]):
                yield line, cells

    csv.field_size_limit(2**28)  # a WKT polygon can be long
    yield {delimiter: rows(delimiter) for delimiter in DELIMITERS}


@contextmanager
def _sheets(path: Path, wanted: str | None) -> Iterator[dict[str, Rows]]:
    """Yield the rows of each visible sheet of a workbook."""
    import openpyxl

    def rows(sheet: Any) -> Rows:
        sheet.reset_dimensions()  # or one coloured cell far away would pad every row out to it
        for line, row in enumerate(sheet.values, 1):
            if row and any(
                cells := ["" if c is None else str(c).strip() for c in row[:MOST_COLUMNS]]
            ):
                yield line, cells

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_WORKBOOK_BYTES:
                fix = "Save it as CSV"
                raise InputError(path, f"unpacks to over {MOST_WORKBOOK_BYTES >> 20} MB", fix)
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            shown = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            yield {sheet.title: rows(sheet) for sheet in shown if wanted in (None, sheet.title)}
    except InputError:
        raise
    except (zipfile.BadZipFile, KeyError, OSError, ValueError, SyntaxError) as error:
        raise InputError(path, "is not a readable workbook", "Save it again as .xlsx") from error


def _is_tag_row(row: list[str]) -> bool:
    """Whether this is HXL's row of hashtags, which stands under a humanitarian table's header."""
    return all(HXL_TAG.fullmatch(cell) for cell in row if cell)


def _frame(path: Path, header: list[str], rows: list[tuple[int, list[str]]]) -> pd.DataFrame:
    """Make a table of rows, and stop at those that a stray quote or separator has broken."""
    body = {}
    for line, row in rows:
        if row == header or row[0].startswith(("# ", "```")) or _is_tag_row(row):
            continue
        if any(row[len(header) :]):
            fix = "Quote values that hold the separator, such as decimal commas"
            raise InputError(path, f"line {line} has more values than the header has names", fix)
        broken = (cell for cell in row if "\n" in cell and "(" not in cell)
        if any(len(re.findall(r"\d[.,]\d{4}", cell)) > 1 for cell in broken):
            cause = f"a quote opened on line {line} swallows the lines after it"
            raise InputError(path, cause, "Close or remove the quote")
        body[line] = (row + [""] * len(header))[: len(header)]
    names: list[str] = []
    for position, name in enumerate(header, 1):
        names.append(f"{name or 'column'}_{position}" if not name or name in names else name)
    frame = pd.DataFrame(list(body.values()), index=list(body), columns=names, dtype=object)
    return frame.loc[:, [bool(h) or frame[n].any() for h, n in zip(header, names, strict=True)]]
