"""Write a sparse, one-band probability COG from its cells, in bounded memory."""

import tempfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import cv2
import numpy as np
import rasterio

from tiles.cog_layout import Level, write_levels
from tiles.grid import CELL_PX, Array, Cell, Grid, Window

NODATA = 255
FULL_SCALE = 250  # the stored value of probability 1
HALF_PX = CELL_PX // 2


def quantise(probability: Array) -> Array:
    """Probabilities as stored; NaN becomes NoData."""
    return np.where(np.isnan(probability), NODATA, np.round(probability * FULL_SCALE)).astype("u1")


def write_probability_cog(
    path: Path, grid: Grid, extent: Iterable[Cell], cells: Iterable[tuple[Cell, Array]]
) -> None:
    """`extent` lists the cells that the raster must span; those not in `cells` stay NoData."""
    corners = np.array(list(extent))
    (left, top), (across, down) = corners.min(0), np.ptp(corners, axis=0) + 1
    # Validators take a tall overview that is exactly one tile wide for an untiled one.
    while down > across and int(across).bit_count() == 1:
        across += 1
    whole = Window(*(int(count) * CELL_PX for count in (left, top, across, down)))
    with tempfile.TemporaryFile(dir=path.parent) as scratch:
        spool, tiles = _Spool(scratch), set()
        for (col, row), values in cells:
            if (values != NODATA).any():
                tiles.add(tile := (int(col - left), int(row - top)))
                spool.put(0, tile, values)
        levels = [Level(whole.width, whole.height, tiles)]
        while max((finer := levels[-1]).width, finer.height) > CELL_PX:
            tiles = {(col // 2, row // 2) for col, row in finer.tiles}
            for tile in tiles:
                spool.put(len(levels), tile, _overview_tile(spool, len(levels) - 1, finer, tile))
            levels.append(Level(-(-finer.width // 2), -(-finer.height // 2), tiles))
        write_levels(path, _pattern(grid, whole), levels, spool.compressed)


class _Spool:
    """Compressed tiles in a scratch file, by their level's depth and their place."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._spans: dict[tuple[int, Cell], tuple[int, int]] = {}

    def put(self, depth: int, tile: Cell, values: Array) -> None:
        packer = zlib.compressobj(strategy=zlib.Z_RLE)  # the raster is runs of equal values
        data = packer.compress(values.tobytes()) + packer.flush()
        self._spans[depth, tile] = self._file.seek(0, 2), len(data)
        self._file.write(data)

    def compressed(self, depth: int, tile: Cell) -> bytes:
        start, size = self._spans[depth, tile]
        self._file.seek(start)
        return self._file.read(size)

    def values(self, depth: int, tile: Cell) -> Array:
        data = zlib.decompress(self.compressed(depth, tile), bufsize=CELL_PX**2)
        return np.frombuffer(data, np.uint8).reshape(CELL_PX, CELL_PX)


def _overview_tile(spool: _Spool, depth: int, finer: Level, tile: Cell) -> Array:
    quarters = np.full((2, HALF_PX, 2, HALF_PX), NODATA, np.uint8)
    for down, across in np.ndindex(2, 2):
        if (part := (2 * tile[0] + across, 2 * tile[1] + down)) in finer.tiles:
            quarters[down, :, across] = _halved(spool.values(depth, part))
    return quarters.reshape(CELL_PX, CELL_PX)


def _halved(values: Array) -> Array:
    """The mean of each 2×2 square, over the pixels that hold a value."""
    held = (values != NODATA).view(np.uint8)
    total, count = (
        cv2.resize(4 * part.astype(np.uint16), (HALF_PX, HALF_PX), interpolation=cv2.INTER_AREA)
        for part in (values * held, held)
    )
    mean = cv2.divide(total, count, dtype=cv2.CV_8U)
    mean[count == 0] = NODATA
    return mean


def _pattern(grid: Grid, whole: Window) -> bytes:
    """An empty file of one tile, in which GDAL spells out the georeference and the scale."""
    size = dict.fromkeys(("width", "height", "blockxsize", "blockysize"), CELL_PX)
    with rasterio.MemoryFile() as memory:
        with memory.open(
            driver="GTiff",
            count=1,
            dtype="uint8",
            nodata=NODATA,
            crs=grid.crs,
            transform=grid.transform(whole),
            tiled=True,
            compress="DEFLATE",
            sparse_ok=True,
            bigtiff="YES",
            endianness="LITTLE",
            **size,
        ) as dataset:
            dataset.scales, dataset.descriptions = (1 / FULL_SCALE,), ("probability of damage",)
        return bytes(memory.read())


class StoredRaster:
    """Reads back, cell by cell, what `write_probability_cog` wrote."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        transform = dataset.transform
        self._left, self._top = (
            round(at / transform.a / CELL_PX) for at in (transform.c, -transform.f)
        )
        last = (
            self._left + dataset.width // CELL_PX - 1,
            self._top + dataset.height // CELL_PX - 1,
        )
        self.extent = [(self._left, self._top), last]

    def cells(self) -> list[Cell]:
        """Those that hold any value."""
        return [
            (self._left + col, self._top + row)
            for row in range(self._dataset.height // CELL_PX)
            for col in range(self._dataset.width // CELL_PX)
            if self._dataset.get_tag_item(f"BLOCK_OFFSET_{col}_{row}", "TIFF", bidx=1)
        ]

    def read(self, cell: Cell) -> Array:
        tile = (cell[0] - self._left, cell[1] - self._top)
        window = rasterio.windows.Window(*Window.of_cell(tile))
        values: Array = self._dataset.read(1, window=window)
        return values if values.size else np.full((CELL_PX, CELL_PX), NODATA, np.uint8)
