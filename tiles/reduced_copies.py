"""A very fine file without overviews is decoded once, into a copy at the working resolution."""

import hashlib
import itertools
import math
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import rasterio
from affine import Affine

from tiles.atomic import atomic_path
from tiles.bands import Bands
from tiles.grid import Window
from tiles.radiometry import read_values
from tiles.scene import Scene
from tiles.source import Source, open_raster, reading
from tiles.threads import in_threads

FINER_BY = 3
PIECE_PX = 256
STRIP_PIXELS = 2**24


def needs_reducing(source: Source, resolution_m: float) -> bool:
    """Whether a file is so fine that it is quicker to read a reduced copy."""
    is_fine = FINER_BY * source.pixel_m <= resolution_m
    return is_fine and not source.has_overviews and not source.bands.palette


def with_reduced_copies(scene: Scene, resolution_m: float, folder: Path) -> Scene:
    """Return the scene with copies in place of such files. Missing copies are written."""

    def reduced(source: Source) -> Source:
        if not needs_reducing(source, resolution_m):
            return source
        step = math.floor(resolution_m / source.pixel_m + 0.4)
        key = hashlib.sha256(f"{source.stamp}{source.bands}".encode()).hexdigest()[:20]
        path = folder / f"{key}.tif"
        width, height = source.width // step, source.height // step
        copy = replace(
            source,
            path=str(path),
            width=width,
            height=height,
            transform=source.transform * Affine.scale(step),
            pixel_m=source.pixel_m * step,
            bands=Bands((1, 2, 3), "reduced"),
        )
        if not path.exists():
            _write(source, copy, step)
        return copy

    return replace(scene, sources=tuple(in_threads(reduced, scene.sources)))


def _write(source: Source, copy: Source, step: int) -> None:
    """Write the copy: each of its pixels is the mean of `step` × `step`."""
    whole = Window(0, 0, copy.width, copy.height)
    with (
        reading(source.path),
        open_raster(source.path) as dataset,
        atomic_path(Path(copy.path)) as draft,
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True),
    ):
        block_rows, block_cols = dataset.block_shapes[0]
        # A striped file is read in whole rows, or each strip would be decoded for every piece.
        rows, cols = PIECE_PX, PIECE_PX
        if block_cols == source.width:
            rows = max(1, block_rows // step, STRIP_PIXELS // (source.width * step))
            cols = copy.width
        with rasterio.open(
            draft,
            "w",
            "GTiff",
            copy.width,
            copy.height,
            3,
            copy.crs,
            copy.transform,
            copy.dtype,
            tiled=True,
            bigtiff="IF_SAFER",
        ) as target:
            for row, col in itertools.product(
                range(0, copy.height, rows), range(0, copy.width, cols)
            ):
                piece = Window(col, row, cols, rows).intersection(whole) or whole
                fine = Window(*(step * side for side in piece))
                values, valid = read_values(dataset, source, fine, fine.shape)
                values = values if source.is_8_bit else values.astype(np.float32)
                means = cv2.resize(values, piece.shape[::-1], interpolation=cv2.INTER_AREA)
                window = rasterio.windows.Window(*piece)
                target.write(means.astype(copy.dtype).transpose(2, 0, 1), window=window)
                target.write_mask(
                    valid.reshape(piece.height, step, piece.width, step).all((1, 3)), window=window
                )
