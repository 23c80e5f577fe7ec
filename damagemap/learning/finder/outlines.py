"""The second pass without footprints: an outline and features for each building that was found."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np
import shapely
from scipy.special import expit

from damagemap.core.parameters import FinderParameters, RectangleParameters
from damagemap.learning.blocks.interface import Unencoded
from damagemap.learning.features.chips import encode_buildings, read_chip
from damagemap.learning.features.job import Worker
from damagemap.learning.features.store import StoredBlock
from damagemap.learning.finder.heatmaps import FinderHeatmaps, HeatAround, peaks, smoothed
from damagemap.learning.finder.maps import STRIDE
from damagemap.learning.finder.outlining.masks import (
    SIDE_MULTIPLE_PX,
    Mask,
    fit_for_segmenter,
    plain_polygon,
    without_repeats,
)
from damagemap.learning.finder.outlining.tracing import Find, traced
from damagemap.learning.finder.rectangles import rectangles_in
from damagemap.learning.finder.scan import first_date_image
from tiles.drawing import disc, fill_outline
from tiles.grid import Array, Block, Cell, Window

if TYPE_CHECKING:
    from damagemap.learning.finder.outlining.segmenter import Segmenter
LEAST_TRACED_PEAK = 0  # without a mask to bear it out, a find must be likelier than not
MOST_OVERLAP = 0.4  # of the smaller of two finds; more, and they are one building
USUAL_AREA_M2, LARGE_AREA_M2 = 150, 400
TRACED_QUALITY = -0.3  # so that a traced outline wins only where the segmenter fails
CROP_PX = 112  # two of them fill one of the windows that the segmenter's attention works in


class OutlineTask(NamedTuple):
    cells: Block
    scans: dict[Cell, Path]  # the scan's files for those cells and their neighbours
    tuned: FinderParameters | RectangleParameters
    segmented: list[tuple[float, float]]  # the peaks that the segmenter outlines


class Found(NamedTuple):
    outlines: Array  # surest first
    strength: Array
    log_odds: Array
    blocks: list[StoredBlock]


def outline_block(worker: Worker, task: OutlineTask) -> Unencoded:
    """Outline a block's buildings, and read their chips."""
    heatmaps, chip_parameters = FinderHeatmaps(task.scans), worker.job.parameters.chips
    finds, chips, warning = [], [], ""
    for cell in task.cells:
        if isinstance(task.tuned, RectangleParameters):
            here = rectangles_in(worker, heatmaps, cell, task.tuned)
        else:
            here, warning = _segmented_in(worker, heatmaps, cell, task.tuned, task.segmented)
        shift = heatmaps.pre_shift(cell)
        finds += here
        chips += [
            read_chip(worker.reader, find.outline, (0, 0), shift, chip_parameters, needs_pre=True)
            for find in here
        ]
    corners, owners = shapely.get_coordinates([find.outline for find in finds], return_index=True)
    strength = np.array([find.strength for find in finds], float)
    log_odds = np.array([find.log_odds for find in finds], float)
    of_finds = {"strength": strength, "log_odds": log_odds, "corners": corners, "owners": owners}
    return encode_buildings(chips, warning, **of_finds)


def _segmented_in(
    worker: Worker,
    heatmaps: FinderHeatmaps,
    cell: Cell,
    tuned: FinderParameters,
    segmented: list[tuple[float, float]],
) -> tuple[list[Find], str]:
    """Return the finds whose peaks lie in this cell; and why a GPU was not used, if it was not."""
    from damagemap.learning.finder.outlining.segmenter import open_segmenter

    segmenter, resolution_m = open_segmenter(worker.job.settings), worker.job.pair.grid.resolution_m
    around = heatmaps.around(cell)
    score, roof = smoothed(around.heat[0]), around.heat[0, 1]
    all_peaks = peaks(score, tuned.least_peak, tuned.peak_spacing_m / resolution_m)
    own_peaks = around.of_own_cell(all_peaks)
    points = around.in_pixels(own_peaks)
    chosen = [index for index, xy in enumerate(points.tolist()) if tuple(xy) in segmented]
    read = partial(first_date_image, worker.reader, pre_shift=heatmaps.pre_shift(cell))
    masks = dict(zip(chosen, segment_at(segmenter, read, points[chosen]), strict=True))

    finds = []
    for index, peak in enumerate(own_peaks):
        if index not in masks and score[*peak] < LEAST_TRACED_PEAK:
            continue
        blob = traced(roof, peak, all_peaks, around.window, tuned.least_roof)
        own = Mask(plain_polygon(blob.buffer(1).simplify(1)), TRACED_QUALITY, is_open=False)
        fits = {m.outline: _fit(m, around, resolution_m) for m in (*masks.get(index, ()), own)}
        outline = max(fits, key=fits.__getitem__)
        if (strength := score[*peak] + fits[outline]) > tuned.least_strength:
            finds.append(Find(outline, strength, score[*peak]))
    finds.sort(key=lambda find: -find.strength)
    kept = without_repeats(np.array([find.outline for find in finds], object))
    return [finds[index] for index in kept], segmenter.warning


def _fit(mask: Mask, around: HeatAround, resolution_m: float) -> float:
    """Return the log-odds that a mask adds to its peak's; about 0 for a usual one.

    Most of it is whether the finder sees a roof inside the mask, and none just outside it.
    """
    roof = around.heat[0, 1]
    in_steps = shapely.transform(mask.outline, lambda xy: (xy - around.window[:2]) / STRIDE)
    inside = fill_outline(np.zeros(roof.shape, np.uint8), in_steps, Window(0, 0, *roof.shape), 1)
    outside = cv2.dilate(inside, disc(1)) > inside
    seen = 5 * expit(roof[inside > 0]).mean() - 3 * expit(roof[outside]).mean()
    size = np.log(min(mask.outline.area * resolution_m**2, LARGE_AREA_M2) / USUAL_AREA_M2)
    return float(seen + 0.8 * size + 1.4 * mask.quality + mask.shape_score(resolution_m) / 4 - 2.3)


def load_found(files: list[Path]) -> Found:
    """Read the blocks' finds. Of two that are one building, the surer is kept."""
    parts = [(np.empty(0), np.empty(0), np.empty(0, object))]
    for file in files:
        with np.load(file) as block:
            rings = shapely.linearrings(block["corners"], indices=block["owners"])
            parts.append((block["strength"], block["log_odds"], shapely.polygons(rings)))
    strength, log_odds, outlines = (np.concatenate(part) for part in zip(*parts, strict=True))
    # Ties are broken by place, so that the order does not depend on the blocks.
    order = np.lexsort((*shapely.bounds(outlines).T[::-1], log_odds, strength))[::-1]
    kept = order[without_repeats(outlines[order], MOST_OVERLAP)]
    numbers = np.full(len(order), -1)
    numbers[kept] = np.arange(len(kept))
    by_file = np.split(numbers, np.cumsum([len(part[0]) for part in parts]))[1:-1]
    blocks = [
        StoredBlock(file, rows[rows >= 0], np.flatnonzero(rows >= 0))
        for file, rows in zip(files, by_file, strict=True)
    ]
    return Found(outlines[kept], strength[kept], log_odds[kept], blocks)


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
    whole = (mask for mask in masks if inside.contains(mask.outline))
    return [m._replace(outline=shapely.transform(m.outline, lambda xy: xy + move)) for m in whole]
