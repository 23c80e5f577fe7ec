"""Describe one block's buildings: whether each can be seen, and its features."""

from typing import NamedTuple

import cv2
import numpy as np
import shapely

from damagemap.encoding.features import CHIP_PX, Chips, FeatureLayout, encode_chips
from damagemap.encoding.weights import stage_widths
from damagemap.survey.job import Worker
from tiles.alignment import Shift
from tiles.drawing import fill_outline
from tiles.grid import Array, Cell, Window
from tiles.masks import Quality, square
from tiles.pair import Image, PairReader

WIDEST_CHIP_PX = 256  # a larger building is shrunk to fit the chip, up to this
WIDEST_CHECK_PX = 2048
CHIPS_IN_MEMORY = 256
SURROUNDINGS_PX = 24
CLOUDY_SURROUNDINGS = 0.3

BlockBuildings = list[tuple[Cell, Array]]


class Look(NamedTuple):
    quality: Quality
    shifts: tuple[int, int, int, int]  # the footprint's, then the pre image's
    post: Array | None = None
    pre: Array | None = None
    roof: Array | None = None


def judge_building(quality: Array, roof: Array) -> Quality:
    """A building is assessed if at least half of it is visible."""
    inside = quality[roof > 0]
    if not inside.size:
        return Quality.NO_IMAGERY
    counts = np.bincount(inside, minlength=len(Quality))
    if counts[Quality.SUSPECTED_CLOUD]:
        # A white roof looks like cloud, but ends at its own outline.
        grown = [
            cv2.dilate(roof, square(2 * m + 1)) > 0 for m in (SURROUNDINGS_PX // 2, SURROUNDINGS_PX)
        ]
        around = quality[grown[1] & ~grown[0] & (quality != Quality.NO_IMAGERY)]
        cloudy = not around.size or np.mean(around >= Quality.SUSPECTED_CLOUD) > CLOUDY_SURROUNDINGS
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


def look_at(reader: PairReader, outline: shapely.Geometry, shift: Shift, pre_shift: Shift) -> Look:
    left, top, right, bottom = outline.bounds
    centre, extent = ((left + right) / 2, (top + bottom) / 2), max(right - left, bottom - top)
    size = int(np.clip(extent, CHIP_PX, WIDEST_CHIP_PX))
    chip = Window.around(*centre, size)
    whole = chip.padded(int(np.clip(extent + 2 * SURROUNDINGS_PX - size, 0, WIDEST_CHECK_PX)) // 2)
    pre, post = reader.read(whole.shifted(*shift), pre_shift)
    roof = fill_outline(np.zeros(whole.shape, np.uint8), outline, whole, 255)
    quality = judge_building(np.maximum(post.quality, (pre or post).quality), roof)
    if quality > Quality.HAZY:
        return Look(quality, (*shift, *pre_shift))
    part = chip.within(whole)

    def scaled(pixels: Array) -> Array:
        return cv2.resize(pixels, (CHIP_PX, CHIP_PX), interpolation=cv2.INTER_AREA)

    def cut(image: Image) -> Array:
        return scaled(filled(Image(image.rgb[part], image.quality[part])))

    return Look(
        quality, (*shift, *pre_shift), cut(post), cut(pre) if pre else None, scaled(roof[part])
    )


def as_chips(looks: list[Look]) -> Chips:
    post, pre, roof = zip(*(look[2:] for look in looks), strict=True)
    return Chips(np.stack(post), None if pre[0] is None else np.stack(pre), np.stack(roof))


def describe_block(worker: Worker, block: BlockBuildings) -> dict[str, Array]:
    """A pure function of the job and the block. Rows follow the order of its outlines."""
    looks = []
    for cell, outlines in block:
        pre_shift = worker.pre_shift(cell)
        shift = worker.footprint_shift(cell, outlines, pre_shift)
        looks += [look_at(worker.reader, outline, shift, pre_shift) for outline in outlines]
    return describe_looks(worker, looks)


def describe_looks(worker: Worker, looks: list[Look]) -> dict[str, Array]:
    job = worker.job
    layout = FeatureLayout(stage_widths(job.weights), job.pair.pre is not None)
    features = np.zeros((len(looks), layout.size), np.float16)
    seen = [row for row, look in enumerate(looks) if look.quality <= Quality.HAZY]
    for start in range(0, len(seen), CHIPS_IN_MEMORY):
        rows = seen[start : start + CHIPS_IN_MEMORY]
        features[rows] = encode_chips(
            worker.encoder, as_chips([looks[row] for row in rows]), job.settings.chip_zoom
        )
    return {
        "features": features,
        "quality": np.array([look.quality for look in looks], np.uint8),
        "shifts": np.array([look.shifts for look in looks], np.int16).reshape(-1, 4),
        "precision": np.array(worker.encoder.precision),
    }
