"""Checks for files from others. None may make this machine read another file or an address.

GDAL chooses its reader by content, not by name, so each file must be what its name says.
"""

import gzip
import json
import re
import sqlite3
import tempfile
import zipfile
import zlib
from contextlib import closing
from pathlib import Path, PurePath
from typing import Any
from xml.etree import ElementTree

from damagemap.core.text import read_text
from damagemap.inputs.vectors.formats import ZIPPED, bundled_files, gunzip, unpack
from tiles.errors import InputError
from tiles.source import open_raster, reading

MAX_LAYER_BYTES = 2**30
MAX_TEXT_BYTES = 2**28
TIFF, JPEG = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"), (b"\xff\xd8\xff",)


IMAGE_STARTS = {
    ".tif": TIFF,
    ".tiff": TIFF,
    ".jp2": (b"\0\0\0\x0cjP  ",),
    ".png": (b"\x89PNG\r\n\x1a\n",),
    ".jpg": JPEG,
    ".jpeg": JPEG,
}
LAYER_STARTS = {".gpkg": b"SQLite format 3\0", ".shp": b"\0\0\x27\x0a", ".fgb": b"fgb\x03fgb"}


OTHER_READERS = re.compile(
    r"<OGR|<VRTDataset|<GDAL|WFS_Capabilities|gdal_streamed_alg|opengis\.net/gml|<!DOCTYPE|<!ENTITY"
)
CRS_NAME = re.compile(r"[A-Za-z]+(:[\w.]*)+|http://www\.opengis\.net/def/crs/[\w./]+")


def pointing_error(name: str) -> InputError:
    """Return the error for a file that could make this machine read something else."""
    cause = "points to other files or addresses, or is not what its name says"
    return InputError(name, cause, "Upload the data itself, or use the command line")


def require_under(file: Path, size: int, limit: int) -> None:
    """Stop at a file that is over an upload limit."""
    if size > limit:
        cause = f"is over the upload limit of {limit >> 20:,} MB"
        raise InputError(file.name, cause, "Clip it, or use the command line")


def check_image(file: Path) -> None:
    """Stop unless the file is an image of the kind that its name says, and stands alone."""
    with file.open("rb") as stream:
        start = stream.read(16)
    # GDAL looks for the XML of its virtual formats up to the first zero byte.
    if not start.startswith(IMAGE_STARTS[file.suffix.lower()]) or b"\0" not in start:
        raise pointing_error(file.name)
    with reading(str(file)), open_raster(str(file)) as dataset:
        if dataset.tags(ns="OVERVIEWS"):
            raise pointing_error(file.name)


UNREADABLE = (
    ValueError, SyntaxError, RecursionError, sqlite3.Error, zipfile.BadZipFile, gzip.BadGzipFile,
    EOFError, zlib.error,
)  # fmt: skip


def check_layer(file: Path) -> None:
    """Stop unless the file is a layer of the kind that its name says, and stands alone."""
    suffix = file.suffix.lower()
    require_under(file, file.stat().st_size, MAX_LAYER_BYTES)
    try:
        if suffix in (".zip", ".kmz", ".xlsx", ".xlsm"):
            _check_archive(file)
        elif file.name.lower().endswith(".gpkg.gz"):
            with tempfile.TemporaryDirectory() as scratch:
                check_layer(gunzip(file, Path(scratch)))
        elif suffix in LAYER_STARTS:
            _check_binary(file)
        elif suffix in (".geojson", ".json", ".geojsonl", ".kml", ".gpx"):
            _check_text(file)
        elif suffix == ".gdb":
            raise pointing_error(file.name)
    except InputError:
        raise
    except UNREADABLE as error:
        fix = "Save or export it again"
        raise InputError(file.name, f"cannot be read ({error})", fix) from error


def _check_archive(file: Path) -> None:
    with zipfile.ZipFile(file) as archive:
        require_under(file, sum(member.file_size for member in archive.infolist()), MAX_LAYER_BYTES)
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as other:
        layers = unpack(file, Path(scratch), (*ZIPPED, ".tif", ".tiff"))
        for member in (*layers, *bundled_files(file, Path(other))):
            if member.is_dir():  # a geodatabase, of which only the tables were unpacked
                continue
            if "<" in member.name:  # GDAL also reads XML from a name
                raise pointing_error(file.name)
            (check_image if member.suffix in IMAGE_STARTS else check_layer)(member)


def sqlite_address(path: PurePath) -> str:
    """Return a file's address. SQLite refuses a host, so a Windows share's goes in the path."""
    return re.sub(r"^file://(?!/)", "file:////", path.as_uri())


def _check_binary(file: Path) -> None:
    with file.open("rb") as stream:
        start = stream.read(2**14).decode("latin-1")
    expected = LAYER_STARTS[file.suffix.lower()].decode()
    if not start.startswith(expected) or OTHER_READERS.search(start.partition("\0")[0]):
        raise pointing_error(file.name)
    if file.suffix.lower() == ".gpkg":
        with closing(
            sqlite3.connect(f"{sqlite_address(file.resolve())}?immutable=1", uri=True)
        ) as database:
            # Views and virtual tables have no pages of their own, and can run GDAL's functions.
            query = "SELECT sql FROM sqlite_master WHERE type IN ('table', 'view') AND rootpage = 0"
            index = r'CREATE VIRTUAL TABLE ("[^"]+"|\w+) USING rtree ?\([\w ,]+\)'
            if not all(re.fullmatch(index, sql, re.I) for (sql,) in database.execute(query)):
                raise pointing_error(file.name)


def _check_text(file: Path) -> None:
    """Refuse a text file that is too large, or that points to other files."""
    require_under(file, file.stat().st_size, MAX_TEXT_BYTES)
    text, suffix = read_text(file).strip(), file.suffix.lower()
    if OTHER_READERS.search(text):
        raise pointing_error(file.name)
    if suffix in (".kml", ".gpx"):
        if ElementTree.fromstring(text).tag.rpartition("}")[2] != suffix[1:]:
            raise pointing_error(file.name)
        return

    def only_type(members: list[tuple[str, Any]]) -> dict[str, Any]:
        for key, value in members:
            if key.lower() == "crs" and isinstance(value, dict) and not value["harmless"]:
                raise pointing_error(file.name)
        named = {key.lower(): value for key, value in members}
        harmless = len(named) == len(members) and not {"href", "url"} & set(named)
        harmless &= bool(CRS_NAME.fullmatch(str(named.get("name", "none:"))))
        harmless &= all(v["harmless"] for v in named.values() if isinstance(v, dict))
        return {"type": named.get("type"), "harmless": harmless}

    for part in text.splitlines() if suffix == ".geojsonl" else [text]:
        top = json.loads(part.strip("\x1e"), object_pairs_hook=only_type)
        if not isinstance(top, dict) or top["type"] not in ("FeatureCollection", "Feature"):
            raise pointing_error(file.name)
