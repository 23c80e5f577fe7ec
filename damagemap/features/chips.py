"""Describe one block's buildings: whether each can be seen, and its features."""

from typing import NamedTuple

import cv2
import numpy as np
import shapely

from damagemap.core.parameters import ChipParameters
from damagemap.features.job import Worker
from damagemap.features.pooling import CHIP_PX, Chips, FeatureLayout, encode_chips
from tiles.alignment import Shift
from tiles.drawing import fill_outline
from tiles.grid import Array, Cell, Window
from tiles.masks import Quality, square
from tiles.pair import Image, PairReader

WIDEST_CHECK_PX = 2048
CHIPS_IN_MEMORY = 256

BlockBuildings = list[tuple[Cell, Array]]


class BuildingChip(NamedTuple):
    quality: Quality
    footprint_shift: Shift
    pre_shift: Shift
    post: Array | None = None
    pre: Array | None = None
    roof: Array | None = None


def judge_building(
    quality: Array, roof: Array, surroundings_px: int, cloudy_share: float
) -> Quality:
    """A building is assessed if at least half of it is visible."""
    inside = quality[roof > 0]
    if not inside.size:
        return Quality.NO_IMAGERY
    counts = np.bincount(inside, minlength=len(Quality))
    if counts[Quality.SUSPECTED_CLOUD]:
        # A white roof chips like cloud, but ends at its own outline.
        grown = [
            cv2.dilate(roof, square(2 * m + 1)) > 0 for m in (surroundings_px // 2, surroundings_px)
        ]
        around = quality[grown[1] & ~grown[0] & (quality != Quality.NO_IMAGERY)]
        cloudy = not around.size or np.mean(around >= Quality.SUSPECTED_CLOUD) > cloudy_share
        counts[Quality.CLOUD if cloudy else Quality.CLEAR] += counts[Quality.SUSPECTED_CLOUD]
    if 2 * (counts[Quality.CLEAR] + counts[Quality.HAZY]) < inside.size:
        return (
            Quality.CLOUD
            if counts[Quality.CLOUD] > counts[Quality.NO_IMAGERY]
            else Quality.NO_IMAGERY
        )
    return Quality.HAZY if counts[Quality.HAZY] > counts[Quality.CLEAR] else Quality.CLEAR


def filled(image: Image) -> Array:
    """Missing and cloudy pixels take the mean colour, so that their edge is no feature."""
    shown = (image.quality < np.uint8(Quality.CLOUD)).view(np.uint8)
    if np.count_nonzero(shown) in (0, shown.size):
        return image.rgb
    means = cv2.mean(image.rgb, shown)[:3]
    return cv2.copyTo(image.rgb, shown, cv2.merge([np.full_like(shown, mean) for mean in means]))


def read_chip(
    reader: PairReader,
    outline: shapely.Geometry,
    shift: Shift,
    pre_shift: Shift,
    parameters: ChipParameters,
) -> BuildingChip:
    """Cut one building out of both dates. One that cannot be seen gets no pixels."""
    resolution_m = reader.pair.grid.resolution_m
    surroundings_px = round(parameters.surroundings_m / resolution_m)
    left, top, right, bottom = outline.bounds
    centre, extent = ((left + right) / 2, (top + bottom) / 2), max(right - left, bottom - top)
    size = int(np.clip(extent, CHIP_PX, parameters.widest_m / resolution_m))
    chip = Window.around(*centre, size)
    whole = chip.padded(int(np.clip(extent + 2 * surroundings_px - size, 0, WIDEST_CHECK_PX)) // 2)
    pre, post = reader.read(whole.shifted(*shift), pre_shift)
    roof = fill_outline(np.zeros(whole.shape, np.uint8), outline, whole, 255)
    worse = np.maximum(post.quality, (pre or post).quality)
    quality = judge_building(worse, roof, surroundings_px, parameters.cloudy_surroundings)
    if quality > Quality.HAZY:
        return BuildingChip(quality, shift, pre_shift)
    part = chip.within(whole)

    def scaled(pixels: Array) -> Array:
        return cv2.resize(pixels, (CHIP_PX, CHIP_PX), interpolation=cv2.INTER_AREA)

    def cut(image: Image) -> Array:
        return scaled(filled(Image(image.rgb[part], image.quality[part])))

    return BuildingChip(
        quality, shift, pre_shift, cut(post), cut(pre) if pre else None, scaled(roof[part])
    )


def stack_chips(chips: list[BuildingChip]) -> Chips:
    post, pre, roof = zip(*((chip.post, chip.pre, chip.roof) for chip in chips), strict=True)
    return Chips(np.stack(post), None if pre[0] is None else np.stack(pre), np.stack(roof))


def encode_block(worker: Worker, block: BlockBuildings) -> dict[str, Array]:
    """A pure function of the job and the block. Rows follow the order of its outlines."""
    chips = []
    for cell, outlines in block:
        pre_shift = worker.pre_shift(cell)
        shift = worker.footprint_shift(cell, outlines, pre_shift)
        chips += [
            read_chip(worker.reader, outline, shift, pre_shift, worker.job.parameters.chips)
            for outline in outlines
        ]
    return encode_buildings(worker, chips)


def encode_buildings(worker: Worker, chips: list[BuildingChip]) -> dict[str, Array]:
    job = worker.job
    layout = FeatureLayout(job.backbone.spec.stage_widths, job.pair.pre is not None)
    features = np.zeros((len(chips), layout.size), np.float16)
    seen = [row for row, chip in enumerate(chips) if chip.quality <= Quality.HAZY]
    for start in range(0, len(seen), CHIPS_IN_MEMORY):
        rows = seen[start : start + CHIPS_IN_MEMORY]
        features[rows] = encode_chips(
            worker.encoder, stack_chips([chips[row] for row in rows]), job.settings.chip_zoom
        )
    change = np.full(len(chips), np.nan)
    if layout.has_pre:
        change[seen] = 1 - features[seen, layout.likeness].mean(1, dtype=float)
    return {
        "features": features,
        "change": change,
        "quality": np.array([chip.quality for chip in chips], np.uint8),
        "footprint_shifts": np.array([c.footprint_shift for c in chips], np.int16).reshape(-1, 2),
        "pre_shifts": np.array([c.pre_shift for c in chips], np.int16).reshape(-1, 2),
        "precision": np.array(worker.encoder.precision),
    }
