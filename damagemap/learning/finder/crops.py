"""Show the segmenter no more pixels than its points need."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import shapely

from damagemap.learning.finder.outlining.masks import SIDE_MULTIPLE_PX, Mask, fit_for_segmenter
from tiles.grid import Array, Window

if TYPE_CHECKING:
    from damagemap.learning.finder.outlining.segmenter import Segmenter

CROP_PX = 112  # two of them fill one of the windows that the segmenter's attention works in


def segment_at(
    segmenter: "Segmenter", read: Callable[[Window], Array], points_px: Array
) -> list[list[Mask]]:
    """Return each point's masks. Points that lie far apart are cut out, and laid side by side."""
    if not len(points_px):
        return []
    box = Window.covering([*points_px.min(0), *points_px.max(0)])
    window = fit_for_segmenter(box.padded(SIDE_MULTIPLE_PX))
    if window.width * window.height <= len(points_px) * CROP_PX**2:
        return segmenter.masks_at(segmenter.embed(read(window), window), points_px)

    crops = [Window.around(x, y, CROP_PX) for x, y in points_px]
    slots = [Window(i % 2 * CROP_PX, i // 2 * CROP_PX, CROP_PX, CROP_PX) for i in range(len(crops))]
    height = slots[-1].row + CROP_PX
    sheet = Window(0, 0, 2 * CROP_PX, height + -height % SIDE_MULTIPLE_PX)
    rgb = np.full((*sheet.shape, 3), 128, np.uint8)
    for crop, slot in zip(crops, slots, strict=True):
        rgb[slot.within(sheet)] = read(crop)
    moves = np.array(crops)[:, :2] - np.array(slots)[:, :2]
    found = segmenter.masks_at(segmenter.embed(rgb, sheet), points_px - moves)
    return [_moved_back(*each) for each in zip(found, slots, moves, strict=True)]


def _moved_back(masks: list[Mask], slot: Window, move: Array) -> list[Mask]:
    """Put masks in their real place. One that reaches the edge of its crop may be cut off."""
    inside = shapely.box(*slot.padded(-1).bounds)
    return [
        mask._replace(outline=shapely.transform(mask.outline, lambda xy: xy + move))
        for mask in masks
        if inside.contains(mask.outline)
    ]
