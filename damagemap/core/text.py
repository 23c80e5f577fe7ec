"""A text file, however an editor or a spreadsheet saved it."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from pathlib import Path

from bs4.dammit import EncodingDetector

from tiles.errors import InputError

CHUNK_LETTERS = 2**24
LONGEST_LINE = 2**28
MOST_BYTES = 2**31
TOO_LARGE = f"has over {MOST_BYTES >> 30} GB of text, or a line of {LONGEST_LINE >> 20} MB"


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


# Each byte that is not UTF-8 is read by itself, so that a stray one spoils no other letter.
codecs.register_error("windows-1252", _as_windows_1252)


def read_text(path: Path) -> str:
    return "".join(text_chunks(path))


def is_legacy_text(path: Path) -> bool:
    """Whether a table starts with letters that are in no Unicode encoding, and so are a guess."""
    if path.suffix.lower() not in (".csv", ".tsv", ".txt"):
        return False
    with path.open("rb") as file:
        start, stated = EncodingDetector.strip_byte_order_mark(
            file.read(2**20) + file.readline(999)
        )
    return not stated and start.decode(errors="ignore").encode() != start


def text_chunks(path: Path) -> Iterator[str]:
    """Yield the text in pieces that end with a line, so that a large file is never held whole."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            _, stated = EncodingDetector.strip_byte_order_mark(file.peek(4))
            reader = io.TextIOWrapper(file, stated or "utf-8", "windows-1252", newline="\n")
            while text := reader.read(CHUNK_LETTERS):
                rest_of_line = reader.readline(LONGEST_LINE)
                if len(rest_of_line) == LONGEST_LINE or file.tell() > MOST_BYTES:
                    raise InputError(path, TOO_LARGE, "Convert it to GeoPackage or GeoParquet")
                yield (text + rest_of_line).replace("\0", "").strip("\ufeff\x1a")
    except (OSError, EOFError, zlib.error) as error:
        cause = f"cannot be read ({getattr(error, 'strerror', None) or error})"
        raise InputError(path, cause, "Check the path, and that the file is whole") from error
