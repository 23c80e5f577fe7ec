"""The day on which each row of a layer was observed."""

import re
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pandas as pd

from damagemap.core.notices import Notice, notice
from damagemap.inputs.vectors.tables import column_named, plain
from tiles.errors import InputError
from tiles.source import parse_date

VISIT = "inspect|survey|visit|assess|observ|evalua"
# From the likeliest to be the day of the visit. The last two are when a form was sent or saved.
DATE_NAMES = [
    re.compile(pattern)
    for pattern in (
        r"observed",
        rf"({VISIT}|sensor)\w* ?(date|day|time)\w*",
        rf"(date|fecha) (of |de |d |de la )?({VISIT})\w*",
        r"today|date|day|fecha|datum|tarih|time(stamp)?|date ?time|start",
        r"(?!creat|edit|submission)\w+ (date|day|time(stamp)?)",
        r"(submission|creation|created) ?(date|time|at)\w*",
        r"(last )?edit(ed)? ?date",
    )
]
OTHER_EVENT = re.compile(r"construct|built|build|birth|renovat|permit|expir|valid")
SPREADSHEET_DAY_0 = date(1899, 12, 30)
NUMERIC = r"^\s*(\d\d?)[./-](\d\d?)[./-](\d{4}|\d\d)\b"


def date_column(
    path: Path, frame: pd.DataFrame, named: str | None, *, is_visit: bool
) -> str | None:
    """Return the column that says when each row was observed. `named` is the user's choice."""
    if named:
        return None if plain(named) == "none" else column_named(frame, named, "--date-column")
    of_visit = (name for name in frame if not OTHER_EVENT.search(plain(name)))
    filled = [name for name in of_visit if frame[name].replace("", None).notna().any()]
    for pattern in DATE_NAMES:
        fitting = [column for column in filled if pattern.fullmatch(plain(column))]
        days_of = {column: tuple(_days(frame[column])[0]) for column in fitting}
        days = set(days_of.values())
        fitting.sort(key=lambda column: plain(column) != "today")
        # Which visit is the later one decides a building's grade, so that is never guessed.
        if is_visit and len(days - {(None,) * len(frame)}) > 1 and plain(fitting[0]) != "today":
            cause = f"has several dates that may be the visit's: {', '.join(fitting)}"
            raise InputError(path, cause, "Name one with --date-column")
        if fitting:
            return str(max(fitting, key=lambda column: any(days_of[column])))
    return None


def observed_days(name: str, column: pd.Series) -> tuple[list[str | None], list[Notice]]:
    """Return each row's day as YYYY-MM-DD, or None; and a notice if the dates are unclear."""
    days, is_ambiguous = _days(column)
    if is_ambiguous:
        return days, [notice("dates_ambiguous", file=name)]
    texts = column.astype("string").fillna("")
    unread = [text for text, day in zip(texts, days, strict=True) if text and not day]
    return days, [notice("dates_unread", file=name, example=text) for text in unread[:1]]


def _days(column: pd.Series) -> tuple[list[str | None], bool]:
    """Read the days. Also returns whether they may be day first or month first, and so are not."""
    texts = column.astype("string").fillna("")
    parts = texts.str.extract(NUMERIC)
    first = parts[0].dropna().astype(int)
    second = parts[1].dropna().astype(int)
    day_first = bool((first > 12).any() or texts.str.match(r"\s*\d\d?\.\d\d?\.").any())
    if (first != second).any() and not day_first and not (second > 12).any():
        return [None] * len(texts), True

    def day(text: str) -> str | None:
        if re.fullmatch(r"[3-6]\d{4}([.,]\d*)?", text):  # a spreadsheet's day number
            return str(SPREADSHEET_DAY_0 + timedelta(int(text[:5])))
        if re.fullmatch(r"\s*\d\d?:\d\d[^-/]*", text):  # pandas would take a time as today's
            return None
        # Seconds since 1970; ArcGIS writes milliseconds.
        if since_1970 := re.fullmatch(r"(1\d{9})(\d{3})?(\.0*)?", text):
            return str(datetime.fromtimestamp(int(since_1970[1]), UTC).date())
        if iso := parse_date(text):
            return iso
        parsed = pd.to_datetime(text, dayfirst=day_first, errors="coerce", format="mixed")
        return None if pd.isna(parsed) or parsed.year < 1990 else str(parsed.date())

    days = {text: day(text) for text in texts.unique()}
    return [days[text] for text in texts], False
