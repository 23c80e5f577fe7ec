"""Write a sparse, one-band probability COG from its cells, in bounded memory."""

import os
import tempfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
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
TILES_AT_ONCE = 32


def quantise(probability: Array) -> Array:
    """Turn probabilities into the stored bytes. NaN becomes NoData."""
    return np.where(np.isnan(probability), NODATA, np.round(probability * FULL_SCALE)).astype("u1")


def write_probability_cog(
    path: Path,
    grid: Grid,
    extent: Iterable[Cell],
    cells: Iterable[tuple[Cell, Array]],
    tags: dict[str, str] | None = None,
) -> None:
    """Write the cells' values as a COG with overviews.

    `extent` lists the cells that the raster must span; those not in `cells` stay NoData.
    """
    corners = np.array(list(extent))
    left, top = corners.min(0)
    across, down = np.ptp(corners, axis=0) + 1
    # Validators take a tall overview that is exactly one tile wide for an untiled one.
    while down > across and int(across).bit_count() == 1:
        across += 1
    whole = Window(*(int(count) * CELL_PX for count in (left, top, across, down)))
    with tempfile.TemporaryFile(dir=path.parent) as scratch:
        spool = _Spool(scratch)
        held = (((col - left, row - top), v) for (col, row), v in cells if (v != NODATA).any())
        levels = [Level(whole.width, whole.height, spool.add_level(held))]
        while max((finer := levels[-1]).width, finer.height) > CELL_PX:
            tiles = spool.add_level(spool.next_overview())
            levels.append(Level(-(-finer.width // 2), -(-finer.height // 2), tiles))
        write_levels(path, _pattern(grid, whole, tags or {}), levels, spool.compressed)


class _Spool:
    """Each level's tiles in a scratch file: compressed, and halved for the next level."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._levels: list[dict[Cell, tuple[int, int]]] = []  # each tile's start and size

    def add_level(self, tiles: Iterable[tuple[Cell, Array]]) -> Collection[Cell]:
        """Store one level's tiles, and return their positions."""
        spans, waiting = {}, iter(tiles)
        with ThreadPoolExecutor(2) as beside:  # packs tiles while the next are drawn
            while some := [
                (tile, beside.submit(_packed, values))
                for tile, values in islice(waiting, TILES_AT_ONCE)
            ]:
                for tile, packing in some:
                    start = self._file.seek(0, os.SEEK_END)
                    spans[tile] = start, self._file.write(packing.result())
        self._levels.append(spans)
        return spans.keys()

    def next_overview(self) -> Iterator[tuple[Cell, Array]]:
        """Yield the tiles of the next coarser level."""
        finer = self._levels[-1]
        for col, row in {(col // 2, row // 2) for col, row in finer}:
            quarters = np.full((2, HALF_PX, 2, HALF_PX), NODATA, np.uint8)
            for down, across in np.ndindex(2, 2):
                if span := finer.get((2 * col + across, 2 * row + down)):
                    half = np.frombuffer(self._read(span[0], HALF_PX**2), np.uint8)
                    quarters[down, :, across] = half.reshape(HALF_PX, HALF_PX)
            yield (col, row), quarters.reshape(CELL_PX, CELL_PX)

    def compressed(self, depth: int, tile: Cell) -> bytes:
        """Return one tile's bytes, as they go into the COG."""
        start, size = self._levels[depth][tile]
        return self._read(start + HALF_PX**2, size - HALF_PX**2)

    def _read(self, start: int, size: int) -> bytes:
        self._file.seek(start)
        return self._file.read(size)


def _packed(values: Array) -> bytes:
    """Return a tile's halved pixels, followed by the compressed tile."""
    packer = zlib.compressobj(strategy=zlib.Z_RLE)  # the raster is runs of equal values
    return _halved(values).tobytes() + packer.compress(values.tobytes()) + packer.flush()


def _halved(values: Array) -> Array:
    """Return the mean of each 2×2 square, over the pixels that hold a value."""
    held = (values != NODATA).view(np.uint8)
    total, count = (
        cv2.resize(4 * part.astype(np.uint16), (HALF_PX, HALF_PX), interpolation=cv2.INTER_AREA)
        for part in (values * held, held)
    )
    mean: Array = cv2.divide(total, count, dtype=cv2.CV_8U)
    mean[count == 0] = NODATA
    return mean


def _pattern(grid: Grid, whole: Window, tags: dict[str, str]) -> bytes:
    """Return an empty TIFF of one tile, in which GDAL spells out the georeference and the scale."""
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
            dataset.update_tags(**tags)
        return bytes(memory.read())


class StoredRaster:
    """Reads back, cell by cell, what `write_probability_cog` wrote."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        transform = dataset.transform
        self._left = round(transform.c / transform.a / CELL_PX)
        self._top = round(-transform.f / transform.a / CELL_PX)
        across, down = dataset.width // CELL_PX, dataset.height // CELL_PX
        last = self._left + across - 1, self._top + down - 1
        self.extent = [(self._left, self._top), last]

    def cells(self) -> list[Cell]:
        """Return the cells that hold any value."""
        return [
            (self._left + col, self._top + row)
            for row in range(self._dataset.height // CELL_PX)
            for col in range(self._dataset.width // CELL_PX)
            if self._dataset.get_tag_item(f"BLOCK_OFFSET_{col}_{row}", "TIFF", bidx=1)
        ]

    def read(self, cell: Cell) -> Array:
        """Return one cell's stored bytes; all NoData if it lies outside the raster."""
        tile = (cell[0] - self._left, cell[1] - self._top)
        window = rasterio.windows.Window(*Window.of_cell(tile))
        values: Array = self._dataset.read(1, window=window)
        return values if values.size else np.full((CELL_PX, CELL_PX), NODATA, np.uint8)
