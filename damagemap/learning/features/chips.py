"""Describe one block's buildings: whether each can be seen, and its features."""

from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from damagemap.core.parameters import ChipParameters
from damagemap.learning.blocks.interface import Unencoded
from damagemap.learning.features.job import Worker
from damagemap.learning.features.pooling import CHIP_PX, Chips, FeatureLayout
from damagemap.learning.features.visibility import MEASURES, measure_chip
from tiles.alignment import Shift
from tiles.date_reader import Image
from tiles.drawing import fill_outline
from tiles.grid import Array, Cell, Window
from tiles.masks import Quality, square
from tiles.pair import PairReader

WIDEST_CHECK_PX = 2048

BlockBuildings = list[tuple[Cell, Array]]


class BuildingChip(NamedTuple):
    """One building's pixels on both dates, and how well it can be seen."""

    quality: Quality
    footprint_shift: Shift
    pre_shift: Shift
    post: Array | None = None
    pre: Array | None = None
    roof: Array | None = None
    post_only: bool = False  # the pre scene is missing or cloudy here, so `pre` means nothing


def judge_building(
    quality: Array, roof: Array, surroundings_px: int, cloudy_share: float
) -> Quality:
    """Return how well a building can be seen. At least half of it must be visible."""
    if not quality.any() and roof.any():
        return Quality.CLEAR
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
        is_cloudy = counts[Quality.CLOUD] > counts[Quality.NO_IMAGERY]
        return Quality.CLOUD if is_cloudy else Quality.NO_IMAGERY
    return Quality.HAZY if counts[Quality.HAZY] > counts[Quality.CLEAR] else Quality.CLEAR


def filled(image: Image) -> Array:
    """Give missing and cloudy pixels the mean colour, so that their edge is no feature."""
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
    *,
    needs_pre: bool = False,
) -> BuildingChip:
    """Cut one building out of both dates. One that cannot be seen gets no pixels.

    Unless `needs_pre`, it is enough that the post scene shows it.
    """
    resolution_m = reader.pair.grid.resolution_m
    surroundings_px = round(parameters.surroundings_m / resolution_m)
    left, top, right, bottom = outline.bounds
    centre = ((left + right) / 2, (top + bottom) / 2)
    extent = max(right - left, bottom - top)
    size = int(np.clip(extent, CHIP_PX, parameters.widest_m / resolution_m))
    chip = Window.around(*centre, size)
    whole = chip.padded(int(np.clip(extent + 2 * surroundings_px - size, 0, WIDEST_CHECK_PX)) // 2)
    roof = fill_outline(np.zeros(whole.shape, np.uint8), outline, whole, 255)

    def judged(pixels: Array) -> Quality:
        return judge_building(pixels, roof, surroundings_px, parameters.cloudy_surroundings)

    quality = judged(reader.quality(whole.shifted(*shift), pre_shift))
    post_only = bool(reader.pre) and not needs_pre and quality > Quality.HAZY
    if post_only:
        quality = judged(reader.post.quality(whole.shifted(*shift)))
    if quality > Quality.HAZY:
        return BuildingChip(quality, shift, pre_shift)
    pre, post = reader.read(chip.shifted(*shift), pre_shift)

    def scaled(pixels: Array) -> Array:
        if size == CHIP_PX:
            return np.ascontiguousarray(pixels)
        return cv2.resize(pixels, (CHIP_PX, CHIP_PX), interpolation=cv2.INTER_AREA)

    def cut(image: Image) -> Array:
        return scaled(filled(image))

    pre_chip, roof_chip = cut(pre) if pre else None, scaled(roof[chip.within(whole)])
    return BuildingChip(quality, shift, pre_shift, cut(post), pre_chip, roof_chip, post_only)


def stack_chips(chips: list[BuildingChip]) -> Chips:
    post, pre, roof = zip(*((chip.post, chip.pre, chip.roof) for chip in chips), strict=True)
    return Chips(np.stack(post), None if pre[0] is None else np.stack(pre), np.stack(roof))


def encode_block(worker: Worker, block: BlockBuildings) -> Unencoded:
    """Read one block's buildings. The rows follow the order of its outlines."""
    chips = []
    for cell, outlines in block:
        pre_shift = worker.pre_shift(cell)
        shift = worker.footprint_shift(cell, outlines, pre_shift)
        tuned = worker.job.parameters.chips
        chips += [read_chip(worker.reader, each, shift, pre_shift, tuned) for each in outlines]
    return encode_buildings(chips)


def encode_buildings(chips: list[BuildingChip], warning: str = "", **more: Array) -> Unencoded:
    """Return the chips that the network must see, and how to store what it says of them.

    `warning` says why other work on them was not done on the wanted device.
    """
    seen = [row for row, chip in enumerate(chips) if chip.quality <= Quality.HAZY]
    known: dict[str, Array] = more | {
        "quality": np.array([chip.quality for chip in chips], np.uint8),
        "post_only": np.array([chip.post_only for chip in chips], bool),
        "footprint_shifts": np.array([c.footprint_shift for c in chips], np.int16).reshape(-1, 2),
        "pre_shifts": np.array([c.pre_shift for c in chips], np.int16).reshape(-1, 2),
    }

    samples = [(chips[row].post, chips[row].pre, chips[row].roof) for row in seen]
    known["measures"] = np.zeros((len(chips), len(MEASURES)), np.float32)
    for row, (post, _, roof) in zip(seen, samples, strict=True):
        assert post is not None and roof is not None
        known["measures"][row] = measure_chip(post, roof)
    return Unencoded(samples, partial(_with_features, known, seen, warning))


def _with_features(
    known: dict[str, Array], seen: list[int], warning: str, worker: Worker, encoded: list[Array]
) -> dict[str, Array]:
    """Add the features of the `seen` rows to what is known about a block's buildings."""
    layout = FeatureLayout(worker.job.backbone.spec.stage_widths, worker.job.pair.pre is not None)
    count, encoder = len(known["quality"]), worker.encoder
    features = np.zeros((count, layout.size), np.float16)
    change = np.full(count, np.nan)
    features[seen] = np.reshape(encoded, (-1, layout.size))
    if layout.has_pre:
        features[known["post_only"], layout.needing_pre] = np.nan
        change[seen] = 1 - features[seen, layout.likeness].mean(1, dtype=float)
    arithmetic = np.array([encoder.device, encoder.precision, encoder.warning or warning])
    return known | {"features": features, "change": change, "arithmetic": arithmetic}
