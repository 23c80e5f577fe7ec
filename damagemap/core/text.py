"""A text file, however an editor or a spreadsheet saved it."""

import gzip
import io
import zlib
from collections.abc import Iterator
from pathlib import Path

from bs4.dammit import EncodingDetector, UnicodeDammit

from tiles.errors import InputError

ENCODINGS = ["utf-8", "cp1252", "latin-1"]  # tried in turn, if there is no byte-order mark
CHUNK_BYTES = 2**24
LONGEST_LINE_BYTES = 2**28
MOST_BYTES = 2**31
TOO_LARGE = f"has over {MOST_BYTES >> 30} GB of text, or a line of {LONGEST_LINE_BYTES >> 20} MB"


def read_text(path: Path) -> str:
    return "".join(text_chunks(path))


def is_legacy_text(path: Path) -> bool:
    """Whether a text file is in no Unicode encoding, so that its letters are a guess."""
    if path.suffix.lower() not in (".csv", ".tsv", ".txt"):
        return False
    with path.open("rb") as file:
        start = file.read(2**20) + file.readline(2**20)
    return UnicodeDammit(start, user_encodings=ENCODINGS).original_encoding in ENCODINGS[1:]


def text_chunks(path: Path) -> Iterator[str]:
    """Yield the text in pieces that end with a line, so that a large file is never held whole."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            # Lines must be split as characters: in UTF-16, a line feed is two bytes.
            _, stated = EncodingDetector.strip_byte_order_mark(file.peek(4))
            reader = io.TextIOWrapper(file, stated or "latin-1", errors="replace", newline="\n")
            while text := reader.read(CHUNK_BYTES):
                rest_of_line = reader.readline(LONGEST_LINE_BYTES)
                if len(rest_of_line) == LONGEST_LINE_BYTES or file.tell() > MOST_BYTES:
                    raise InputError(path, TOO_LARGE, "Convert it to GeoPackage or GeoParquet")
                text += rest_of_line
                if not stated:  # Latin-1 gives the bytes back unchanged
                    decoded = UnicodeDammit(text.encode("latin-1"), user_encodings=ENCODINGS)
                    text = decoded.unicode_markup or ""
                yield text.replace("\0", "").strip("\ufeff\x1a")
    except (OSError, EOFError, zlib.error) as error:
        cause = f"cannot be read ({getattr(error, 'strerror', None) or error})"
        raise InputError(path, cause, "Check the path, and that the file is whole") from error
