"""Pixels of any depth as 8-bit colour, with one stretch for the whole scene."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from rasterio.enums import MaskFlags, Resampling

from tiles.errors import InputError
from tiles.grid import Array, Window
from tiles.source import Source, open_raster, reading

SAMPLED_FILES = 64
SAMPLED_WINDOWS = 256
SAMPLE_PX = 96
DARKEST_MEDIAN = 0.3


@dataclass(frozen=True)
class Stretch:
    """Maps each band's values from `low` to `high` onto 0 to 255."""

    low: tuple[float, ...]
    high: tuple[float, ...]
    gamma: float

    def apply(self, values: Array) -> Array:
        low = np.array(self.low, np.float32)
        high = np.array(self.high, np.float32)
        unit = np.clip((np.nan_to_num(values.astype(np.float32)) - low) / (high - low), 0, 1)
        stretched: Array = (unit**self.gamma * 255 + 0.5).astype(np.uint8)
        return stretched


def read_values(
    dataset: Any, source: Source, window: Window, shape: tuple[int, int]
) -> tuple[Array, Array]:
    """Read the colour bands as (rows, columns, 3) in the file's own type, and their mask."""
    bands = source.bands
    left, top, right, bottom = window.bounds
    area = {"window": ((top, bottom), (left, right)), "out_shape": shape}
    resampling = Resampling.nearest if bands.palette else Resampling.average
    planes = dataset.read(bands.rgb, resampling=resampling, **area)
    values = cv2.merge(list(planes)) if source.is_8_bit else np.dstack(list(planes))
    flags = dataset.mask_flag_enums[bands.rgb[0] - 1]
    if bands.alpha:
        valid = dataset.read(bands.alpha, **area) > 0
    elif MaskFlags.nodata in flags:
        valid = (planes != dataset.nodata).any(0)
    elif flags == [MaskFlags.per_dataset]:
        valid = dataset.read_masks(bands.rgb[0], **area) > 0
    else:
        valid = np.ones(shape, bool)
    if bands.palette:
        colours = dataset.colormap(1)
        table = np.array([colours.get(i, (0, 0, 0, 0)) for i in range(max(colours) + 1)], np.uint8)
        rgba = table[np.minimum(planes[0], len(table) - 1)]
        return np.ascontiguousarray(rgba[..., :3]), valid & (rgba[..., 3] > 0)
    if not source.is_8_bit:
        valid &= np.isfinite(planes).all(0) & (planes != 0).any(0) & (planes > -9000).all(0)
    return values, valid


def estimate_stretch(sources: Sequence[Source]) -> Stretch | None:
    """Estimate a stretch from a sample of the files that are deeper than 8 bits."""
    deep = [source for source in sources if not source.is_8_bit]
    if not deep:
        return None
    chosen = deep[:: -(-len(deep) // SAMPLED_FILES)]
    per_side = max(2, round((SAMPLED_WINDOWS / len(chosen)) ** 0.5))
    sample = np.concatenate([_sample(source, per_side) for source in chosen]).astype(np.float64)
    if not len(sample):
        raise InputError(deep[0].name, "holds no data", "Check its NoData value and --bands")
    low, median, high = np.percentile(sample, [0.02, 50, 99.9], axis=0)
    high = np.maximum(high, low + 1e-6)
    level = np.clip(np.mean((median - low) / (high - low)), 0.02, DARKEST_MEDIAN)
    gamma = float(np.log(DARKEST_MEDIAN) / np.log(level))  # lifts linear, and so dark, radiance
    return Stretch(tuple(low.tolist()), tuple(high.tolist()), gamma)


def _sample(source: Source, per_side: int) -> Array:
    """Return the valid pixels of a few small windows, spread over the file."""
    whole = Window(0, 0, source.width, source.height)
    steps = (np.arange(per_side) + 0.5) / per_side
    parts = []
    with reading(source.path), open_raster(source.path) as dataset:
        for y in steps:
            for x in steps:
                around = Window.around(x * source.width, y * source.height, SAMPLE_PX)
                window = around.intersection(whole) or whole
                values, valid = read_values(dataset, source, window, window.shape)
                parts.append(values[valid])
    return np.concatenate(parts)
