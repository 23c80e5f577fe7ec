"""A text file, however an editor or a spreadsheet saved it."""

from pathlib import Path

from bs4 import UnicodeDammit

from tiles.errors import InputError

ENCODINGS = ["utf-8", "cp1252", "latin-1"]  # tried in turn, after any byte-order mark


def read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(path, f"cannot be read ({error.strerror})", "Check the path") from error
    text = UnicodeDammit(data, user_encodings=ENCODINGS).unicode_markup if data else ""
    return (text or "").replace("\0", "").strip("\ufeff\x1a")
