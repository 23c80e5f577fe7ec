"""Lay compressed tiles out as a cloud-optimised BigTIFF.

GDAL's COG driver scans every pixel of every empty tile, and a disaster's scenes are mostly the
empty space between towns. Here an empty tile costs two zeros in a table.
"""

import struct
from collections.abc import Callable, Collection, Sequence
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tiles.grid import CELL_PX, Cell


class Tag(IntEnum):
    """The numbers of the TIFF tags that differ between levels."""

    IS_OVERVIEW = 254
    WIDTH = 256
    HEIGHT = 257
    TILE_OFFSETS = 324
    TILE_SIZES = 325
    FIRST_PRIVATE = 32768  # from here on: the georeference, the scale and the description
    NODATA = 42113


LONG, LONG8 = 4, 16
TYPE_BYTES = {1: 1, 2: 1, 3: 2, LONG: 4, 12: 8, LONG8: 8}
ENTRY = struct.Struct("<HHQ8s")  # a tag, its type and count, and its values or where they are
# The promises by which GDAL knows a COG, and fetches a tile in one request.
PROMISES = (
    b"LAYOUT=IFDS_BEFORE_DATA\nBLOCK_ORDER=ROW_MAJOR\nBLOCK_LEADER=SIZE_AS_UINT4\n"
    b"BLOCK_TRAILER=LAST_4_BYTES_REPEATED\nKNOWN_INCOMPATIBLE_EDITION=NO\n "
)
PREAMBLE = b"GDAL_STRUCTURAL_METADATA_SIZE=%06d bytes\n%s" % (len(PROMISES), PROMISES)
HEADER_BYTES = 16

Tags = dict[int, tuple[int, bytes]]  # by number: the type, and the values


class Level(NamedTuple):
    """The full raster, or one of its overviews."""

    width: int
    height: int
    tiles: Collection[Cell]  # those that exist

    @property
    def tiles_shape(self) -> tuple[int, int]:
        return -(-self.height // CELL_PX), -(-self.width // CELL_PX)


def write_levels(
    path: Path, pattern: bytes, levels: Sequence[Level], compressed: Callable[[int, Cell], bytes]
) -> None:
    """Write the COG from its compressed tiles.

    `pattern` is a little-endian BigTIFF that lends its tags. `levels` run from the finest.
    """
    lent = _first_tags(pattern)
    tags = [_level_tags(lent, level, is_overview=i > 0) for i, level in enumerate(levels)]
    with path.open("wb") as file:
        file.write(_head(tags))  # keeps the room for the tables, which are filled in below
        for depth, level in reversed(list(enumerate(levels))):
            offsets = np.zeros(level.tiles_shape, "<u8")
            sizes = np.zeros(level.tiles_shape, "<u4")
            for col, row in sorted(level.tiles, key=lambda tile: tile[::-1]):
                data = compressed(depth, (col, row))
                offsets[row, col], sizes[row, col] = file.tell() + 4, len(data)
                file.write(struct.pack("<I", len(data)) + data + data[-4:])
            tags[depth][Tag.TILE_OFFSETS] = LONG8, offsets.tobytes()
            tags[depth][Tag.TILE_SIZES] = LONG, sizes.tobytes()
        file.seek(0)
        file.write(_head(tags))


def _first_tags(tiff: bytes) -> Tags:
    """Read the tags of a BigTIFF's first image."""
    (start,) = struct.unpack_from("<Q", tiff, 8)
    (entries,) = struct.unpack_from("<Q", tiff, start)
    tags = {}
    for tag, kind, count, here in ENTRY.iter_unpack(tiff[start + 8 :][: entries * ENTRY.size]):
        size = count * TYPE_BYTES[kind]
        values = here if size <= 8 else tiff[int.from_bytes(here, "little") :]
        tags[tag] = kind, values[:size]
    return tags


def _level_tags(lent: Tags, level: Level, *, is_overview: bool) -> Tags:
    """Return one level's tags, with empty tables for its tiles."""
    tags = dict(lent)
    if is_overview:
        tags = {t: v for t, v in lent.items() if t < Tag.FIRST_PRIVATE or t == Tag.NODATA}
        tags[Tag.IS_OVERVIEW] = LONG, struct.pack("<I", 1)
    count = level.tiles_shape[0] * level.tiles_shape[1]
    return tags | {
        Tag.WIDTH: (LONG, struct.pack("<I", level.width)),
        Tag.HEIGHT: (LONG, struct.pack("<I", level.height)),
        Tag.TILE_OFFSETS: (LONG8, bytes(8 * count)),
        Tag.TILE_SIZES: (LONG, bytes(4 * count)),
    }


def _head(levels: Sequence[Tags]) -> bytes:
    """Return all that comes before the tiles: each level's directory, then its long values."""
    preamble = _even(PREAMBLE)
    starts = np.cumsum([HEADER_BYTES + len(preamble), *(16 + ENTRY.size * len(t) for t in levels)])
    head = bytearray(struct.pack("<2sHHHQ", b"II", 43, 8, 0, starts[0]) + preamble)
    values = bytearray()
    for tags, following in zip(levels, [*starts[1:-1], 0], strict=True):
        head += struct.pack("<Q", len(tags))
        for tag, (kind, data) in sorted(tags.items()):
            here = data
            if len(data) > 8:
                here = struct.pack("<Q", starts[-1] + len(values))
                values += _even(data)
            head += ENTRY.pack(tag, kind, len(data) // TYPE_BYTES[kind], here)
        head += struct.pack("<Q", following)
    return bytes(head + values)


def _even(data: bytes) -> bytes:
    """Pad the bytes to an even length, as TIFF offsets must be even."""
    return data + bytes(len(data) % 2)
