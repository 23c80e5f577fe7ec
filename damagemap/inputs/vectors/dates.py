"""The day on which each row of a layer was observed."""

import re
from datetime import date, timedelta

import pandas as pd

from damagemap.core.notices import Notice, notice
from damagemap.inputs.vectors.tables import plain
from tiles.source import parse_date

DATE_NAME = re.compile(
    r"observed|(\w+ )?(date|day|time(stamp)?)|(submission|sensor|survey|visit) "
    r"?date\w*|start|fecha|datum|tarih"
)
SPREADSHEET_DAY_0 = date(1899, 12, 30)
NUMERIC = r"^\s*(\d\d?)[./-](\d\d?)[./-](\d{4}|\d\d)\b"


def observed_days(name: str, frame: pd.DataFrame) -> tuple[list[str | None], list[Notice]]:
    """Return each row's day as YYYY-MM-DD, or None; and a notice if the dates are unclear."""
    columns = sorted(
        (c for c in frame if DATE_NAME.fullmatch(plain(c))), key=lambda c: c != "observed"
    )
    if not columns:
        return [None] * len(frame), []
    texts = frame[columns[0]].astype("string").fillna("")
    parts = texts.str.extract(NUMERIC)
    first = parts[0].dropna().astype(int)
    second = parts[1].dropna().astype(int)
    day_first = bool((first > 12).any() or texts.str.match(r"\s*\d\d?\.\d\d?\.").any())
    if (first != second).any() and not day_first and not (second > 12).any():
        return [None] * len(frame), [notice("dates_ambiguous", file=name)]

    def day(text: str) -> str | None:
        if re.fullmatch(r"[3-6]\d{4}([.,]\d*)?", text):  # a spreadsheet's day number
            return str(SPREADSHEET_DAY_0 + timedelta(int(text[:5])))
        if iso := parse_date(text):
            return iso
        parsed = pd.to_datetime(text, dayfirst=day_first, errors="coerce", format="mixed")
        return None if pd.isna(parsed) or parsed.year < 1990 else str(parsed.date())

    days = {text: day(text) for text in texts.unique()}
    unread = [text for text, found in days.items() if text and not found]
    notices = [notice("dates_unread", file=name, example=text) for text in unread[:1]]
    return [days[text] for text in texts], notices
