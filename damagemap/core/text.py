"""A text file, however an editor or a spreadsheet saved it."""

import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path

from bs4 import UnicodeDammit

from tiles.errors import InputError

ENCODINGS = ["utf-8", "cp1252", "latin-1"]  # tried in turn, after any byte-order mark
CHUNK_BYTES = 2**24
LONGEST_LINE_BYTES = 2**28
MOST_BYTES = 2**31


def read_text(path: Path) -> str:
    return "".join(text_chunks(path))


def text_chunks(path: Path) -> Iterator[str]:
    """The text in pieces that end with a line, so that a large file is never held whole."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            while data := file.read(CHUNK_BYTES):
                data += (rest := file.readline(LONGEST_LINE_BYTES))
                if len(rest) == LONGEST_LINE_BYTES or file.tell() > MOST_BYTES:
                    cause = (
                        f"has over {MOST_BYTES >> 30} GB of text, or a line of "
                        f"{LONGEST_LINE_BYTES >> 20} MB"
                    )
                    raise InputError(path, cause, "Convert it to GeoPackage or GeoParquet")
                text = UnicodeDammit(data, user_encodings=ENCODINGS).unicode_markup or ""
                yield text.replace("\0", "").strip("\ufeff\x1a")
    except (OSError, EOFError, zlib.error) as error:
        cause = f"cannot be read ({getattr(error, 'strerror', None) or error})"
        raise InputError(path, cause, "Check the path, and that the file is whole") from error
