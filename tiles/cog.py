"""Write a sparse, one-band probability COG from its cells, in bounded memory."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil

from tiles.atomic import scratch_folder
from tiles.grid import CELL_PX, Array, Cell, Grid, Window
from tiles.source import GDAL_OPTIONS

NODATA = 255
FULL_SCALE = 250  # the stored value of probability 1


def quantise(probability: Array) -> Array:
    """Probabilities as stored; NaN becomes NoData."""
    return np.where(np.isnan(probability), NODATA, np.round(probability * FULL_SCALE)).astype("u1")


def write_probability_cog(
    path: Path, grid: Grid, extent: Iterable[Cell], cells: Iterable[tuple[Cell, Array]]
) -> None:
    """`extent` lists the cells that the raster must span; those not in `cells` stay NoData.

    GDAL would visit every empty tile to average overviews, and scenes are often mostly empty.
    So each level is made here from the tiles that exist, and GDAL only lays out the file.
    """
    corners = np.array(list(extent))
    (left, top), (across, down) = corners.min(0), np.ptp(corners, axis=0) + 1
    # Validators take a tall overview that is exactly one tile wide for an untiled one.
    while down > across and int(across).bit_count() == 1:
        across += 1
    whole = Window(*(int(count) * CELL_PX for count in (left, top, across, down)))
    with scratch_folder(path.parent) as scratch, rasterio.Env(**GDAL_OPTIONS):
        levels = [scratch / "0.tif"]
        written = set()
        with _create(levels[0], grid, whole, 1) as base:
            base.scales, base.descriptions = (1 / FULL_SCALE,), ("probability of damage",)
            for (col, row), values in cells:
                if (values == NODATA).all():
                    continue
                tile = (int(col - left), int(row - top))
                base.write(values, 1, window=_tile_window(tile))
                written.add(tile)
        expected = len(written)
        while max(whole.shape) > CELL_PX * 2 ** (len(levels) - 1):
            written = {(col // 2, row // 2) for col, row in written}
            levels.append(Path(f"{levels[-1]}.ovr"))
            with (
                rasterio.open(levels[-2]) as finer,
                _create(levels[-1], grid, whole, 2 ** (len(levels) - 1)) as coarser,
            ):
                for tile in sorted(written):
                    _write_halved(finer, coarser, tile)
        rasterio.shutil.copy(
            levels[0],
            path,
            driver="COG",
            compress="DEFLATE",
            level=3,
            blocksize=CELL_PX,
            overviews="FORCE_USE_EXISTING",
            sparse_ok=True,
            bigtiff="IF_SAFER",
        )
    # GDAL can lose a tile without an error when the disk fills up as a file is closed.
    with rasterio.open(path) as result:
        if len(StoredRaster(result).cells()) != expected:
            raise OSError(f"{path.name} was not written whole. Is the disk full?")


def _tile_window(tile: Cell) -> Any:
    return rasterio.windows.Window(*Window.of_cell(tile))


def _create(path: Path, grid: Grid, whole: Window, factor: int) -> Any:
    return rasterio.open(
        path,
        "w",
        driver="GTiff",
        width=-(-whole.width // factor),
        height=-(-whole.height // factor),
        count=1,
        dtype="uint8",
        nodata=NODATA,
        crs=grid.crs,
        transform=Grid(grid.crs, grid.resolution_m * factor).transform(whole),
        tiled=True,
        blockxsize=CELL_PX,
        blockysize=CELL_PX,
        compress="packbits",
        sparse_ok=True,
        bigtiff="YES",
    )


def _write_halved(finer: Any, coarser: Any, tile: Cell) -> None:
    col, row, width, height = Window.of_cell(tile)
    values = finer.read(1, window=rasterio.windows.Window(2 * col, 2 * row, 2 * width, 2 * height))
    values = np.pad(values, [(0, side % 2) for side in values.shape], constant_values=NODATA)
    quarters = [values[r::2, c::2] for r in (0, 1) for c in (0, 1)]
    count = sum((quarter != NODATA).view(np.uint8) for quarter in quarters)
    total = sum(quarter.astype(np.int16) for quarter in quarters) - np.int16(NODATA) * (4 - count)
    mean = np.where(count > 0, (total + count // 2) // np.maximum(count, 1), NODATA).astype("u1")
    coarser.write(mean, 1, window=rasterio.windows.Window(col, row, *mean.shape[::-1]))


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
        values: Array = self._dataset.read(1, window=_tile_window(tile))
        return values if values.size else np.full((CELL_PX, CELL_PX), NODATA, np.uint8)
