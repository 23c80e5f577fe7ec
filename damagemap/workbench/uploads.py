"""Take in uploaded files. None may make the server read another file or an address.

GDAL chooses its reader by content, not by name, so each file must be what its name says.
"""

import json
import re
import shutil
import sqlite3
import tempfile
import zipfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from damagemap.text_files import read_text
from damagemap.vectors.formats import SHAPEFILE_PARTS, SUFFIXES, unpack
from tiles.errors import InputError
from tiles.source import open_raster, reading

UPLOADS = "uploads"
MAX_SCENE_BYTES = 20 * 2**30
MAX_LAYER_BYTES = 2**30
MAX_TEXT_BYTES = 2**28
MAX_FILES = 1000
LIMITS = (
    f"Up to {MAX_FILES:,} files a scene and {MAX_SCENE_BYTES >> 30} GB a file. "
    "Footprints and marks: "
    f"up to {MAX_LAYER_BYTES >> 30} GB, or {MAX_TEXT_BYTES >> 20} MB as GeoJSON, KML or GPX."
)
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
WORLD_FILES = (".tfw", ".tifw", ".pgw", ".pngw", ".jgw", ".jpgw", ".j2w", ".wld")
OTHER_READERS = re.compile(
    r"<OGR|<VRTDataset|<GDAL|WFS_Capabilities|gdal_streamed_alg|opengis\.net/gml|<!DOCTYPE|<!ENTITY"
)
CRS_NAME = re.compile(r"[A-Za-z]+(:[\w.]*)+|http://www\.opengis\.net/def/crs/[\w./]+")


def _pointing(name: str) -> InputError:
    cause = "points to other files or addresses, or is not what its name says"
    return InputError(name, cause, "Upload the data itself, or use the command line")


def safe_name(name: str) -> str:
    return re.sub(r"[^\w .()+-]", "_", re.split(r"[/\\]", name)[-1]).lstrip(". ")[-150:] or "file"


def _place(files: Sequence[Path], folder: Path) -> list[Path]:
    if len(files) > MAX_FILES:
        raise InputError(folder.name, f"has over {MAX_FILES:,} files", "Use the command line")
    folder.mkdir(parents=True)
    placed = [folder / safe_name(file.name) for file in files]
    for file, target in zip(files, placed, strict=True):
        if target.exists():
            raise InputError(target.name, "was uploaded twice", "Remove or rename one")
        try:
            target.hardlink_to(file)
        except OSError:
            shutil.copy2(file, target)
    return placed


def _require_under(file: Path, size: int, limit: int) -> None:
    if size > limit:
        cause = f"is over the upload limit of {limit >> 20:,} MB"
        raise InputError(file.name, cause, "Clip it, or use the command line")


def take_scene(files: Sequence[Path], folder: Path) -> Path:
    """Keeps images, world files and cloud masks. Other sidecars could name other files."""
    kept = []
    for file in files:
        suffix = file.suffix.lower()
        _require_under(file, file.stat().st_size, MAX_SCENE_BYTES)
        if suffix in IMAGE_STARTS or suffix in WORLD_FILES or suffix == ".gpkg":
            kept.append(file)
    if not any(file.suffix.lower() in IMAGE_STARTS for file in kept):
        if files[0].suffix.lower() in (".vrt", ".json"):
            raise _pointing(files[0].name)
        raise InputError(
            files[0].name, "is not an image", f"Upload {', '.join(IMAGE_STARTS)} files"
        )
    for file in _place(kept, folder):
        if file.suffix.lower() in IMAGE_STARTS:
            _check_image(file)
        elif file.suffix.lower() == ".gpkg":
            _check_layer(file)
    return folder


def _check_image(file: Path) -> None:
    with file.open("rb") as stream:
        start = stream.read(16)
    # GDAL looks for the XML of its virtual formats up to the first zero byte.
    if not start.startswith(IMAGE_STARTS[file.suffix.lower()]) or b"\0" not in start:
        raise _pointing(file.name)
    with reading(str(file)), open_raster(str(file)) as dataset:
        if dataset.tags(ns="OVERVIEWS"):
            raise _pointing(file.name)


def take_layer(files: Sequence[Path], folder: Path) -> Path:
    """One file, or the parts of one Shapefile."""
    main = [file for file in files if file.suffix.lower() in SUFFIXES]
    if len(main) != 1:
        fix = f"Upload one file ending in {', '.join(SUFFIXES)}"
        raise InputError(", ".join(file.name for file in files), "is not one layer", fix)
    parts = [file for file in files if file.suffix.lower() in SHAPEFILE_PARTS[1:]]
    placed = _place(main + parts, folder)
    for file in placed:
        _check_layer(file)
    return placed[0]


def _check_layer(file: Path) -> None:
    suffix = file.suffix.lower()
    _require_under(file, file.stat().st_size, MAX_LAYER_BYTES)
    try:
        if suffix in (".zip", ".kmz", ".xlsx", ".xlsm"):
            _check_archive(file)
        elif suffix in LAYER_STARTS:
            _check_binary(file)
        elif suffix in (".geojson", ".json", ".geojsonl", ".kml", ".gpx"):
            _check_text(file)
        elif suffix == ".gdb":
            raise _pointing(file.name)
    except InputError:
        raise
    except (ValueError, SyntaxError, RecursionError, sqlite3.Error, zipfile.BadZipFile) as error:
        raise InputError(
            file.name, f"cannot be read ({error})", "Save or export it again"
        ) from error


def _check_archive(file: Path) -> None:
    with zipfile.ZipFile(file) as archive:
        _require_under(
            file, sum(member.file_size for member in archive.infolist()), MAX_LAYER_BYTES
        )
    with tempfile.TemporaryDirectory() as scratch:
        for member in unpack(file, Path(scratch)):
            if "<" in member.name:  # GDAL also reads XML from a name
                raise _pointing(file.name)
            _check_layer(member)


def _check_binary(file: Path) -> None:
    with file.open("rb") as stream:
        start = stream.read(2**14).decode("latin-1")
    expected = LAYER_STARTS[file.suffix.lower()].decode()
    if not start.startswith(expected) or OTHER_READERS.search(start.partition("\0")[0]):
        raise _pointing(file.name)
    if file.suffix.lower() == ".gpkg":
        with closing(
            sqlite3.connect(f"{file.resolve().as_uri()}?immutable=1", uri=True)
        ) as database:
            # Views and virtual tables have no pages of their own, and can run GDAL's functions.
            query = "SELECT sql FROM sqlite_master WHERE type IN ('table', 'view') AND rootpage = 0"
            index = r'CREATE VIRTUAL TABLE ("[^"]+"|\w+) USING rtree ?\([\w ,]+\)'
            if not all(re.fullmatch(index, sql, re.I) for (sql,) in database.execute(query)):
                raise _pointing(file.name)


def _check_text(file: Path) -> None:
    _require_under(file, file.stat().st_size, MAX_TEXT_BYTES)
    text, suffix = read_text(file).strip(), file.suffix.lower()
    if OTHER_READERS.search(text):
        raise _pointing(file.name)
    if suffix in (".kml", ".gpx"):
        if ElementTree.fromstring(text).tag.rpartition("}")[2] != suffix[1:]:
            raise _pointing(file.name)
        return

    def only_type(members: list[tuple[str, Any]]) -> dict[str, Any]:
        for key, value in members:
            if key.lower() == "crs" and isinstance(value, dict) and not value["harmless"]:
                raise _pointing(file.name)
        named = {key.lower(): value for key, value in members}
        harmless = len(named) == len(members) and not {"href", "url"} & set(named)
        harmless &= bool(CRS_NAME.fullmatch(str(named.get("name", "none:"))))
        harmless &= all(v["harmless"] for v in named.values() if isinstance(v, dict))
        return {"type": named.get("type"), "harmless": harmless}

    for part in text.splitlines() if suffix == ".geojsonl" else [text]:
        top = json.loads(part.strip("\x1e"), object_pairs_hook=only_type)
        if not isinstance(top, dict) or top["type"] not in ("FeatureCollection", "Feature"):
            raise _pointing(file.name)
