"""The second pass without footprints: a rectangle and features for each building that was found."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from damagemap.blocks.interface import Unencoded
from damagemap.features.chips import encode_buildings, filled, read_chip
from damagemap.features.job import Worker
from damagemap.features.store import StoredBlock
from damagemap.finder.squaring import VIEW_PX, squared
from damagemap.finder.tracing import FinderHeatmaps, trace_cell
from tiles.grid import Array, Block, Cell, Window

MOST_OVERLAP = 0.4  # of the smaller of two rectangles; more, and they are one building


class Found(NamedTuple):
    outlines: Array  # surest first
    strength: Array
    like_marks: Array  # the log-odds that each is like the marked buildings
    blocks: list[StoredBlock]


def outline_block(worker: Worker, task: tuple[Block, dict[Cell, Path]]) -> Unencoded:
    """Outline and read a block's buildings. `task` is the block, and the scan's files near it."""
    block, heatmaps = task[0], FinderHeatmaps(task[1])
    date = worker.reader.pre or worker.reader.post  # a ruin has no roof left to follow
    tuned, resolution_m = worker.job.parameters, worker.job.pair.grid.resolution_m
    finds, rectangles, chips = [], [], []
    for cell in block:
        shift = heatmaps.pre_shift(cell)
        for find in trace_cell(heatmaps, cell, resolution_m, tuned.finder):
            centre = find.blob.centroid
            window = Window.around(centre.x, centre.y, VIEW_PX)
            corners, crispness = squared(
                find.blob, filled(date.read(window.shifted(*shift))), window
            )
            # A road or a yard has edges on two sides at most.
            strength = find.strength + tuned.finder.crispness_weight * crispness
            if strength < tuned.finder.least_strength:
                continue
            finds.append(find._replace(strength=strength))
            rectangles.append(corners)
            outline = shapely.polygons(corners)
            chips.append(
                read_chip(worker.reader, outline, (0, 0), shift, tuned.chips, needs_pre=True)
            )
    return encode_buildings(
        worker,
        chips,
        strength=np.array([find.strength for find in finds], float),
        like_marks=np.array([find.like_marks for find in finds], float),
        corners=np.reshape(rectangles, (-1, 4, 2)),
    )


def load_found(files: list[Path]) -> Found:
    """Read the blocks' finds. Of two that are one building, the surer is kept."""
    parts = []
    for file in files:
        with np.load(file) as block:
            parts.append((block["strength"], block["like_marks"], block["corners"]))
    strength, like_marks, corners = (np.concatenate(part) for part in zip(*parts, strict=True))
    # Ties are broken by place, so that the order does not depend on the blocks.
    order = np.lexsort((*corners.reshape(-1, 8).T[::-1], like_marks, strength))[::-1]
    outlines = shapely.polygons(corners[order])
    surer, other = shapely.STRtree(outlines).query(outlines, "intersects")
    surer, other = surer[surer < other], other[surer < other]
    areas = shapely.area(outlines)
    shared = shapely.area(shapely.intersection(outlines[surer], outlines[other]))
    repeats = other[shared > MOST_OVERLAP * np.minimum(areas[surer], areas[other])]
    kept = np.delete(order, repeats)
    numbers = np.full(len(order), -1)
    numbers[kept] = np.arange(len(kept))
    by_file = np.split(numbers, np.cumsum([len(part[0]) for part in parts])[:-1])
    blocks = [
        StoredBlock(file, rows[rows >= 0], np.flatnonzero(rows >= 0))
        for file, rows in zip(files, by_file, strict=True)
    ]
    return Found(np.delete(outlines, repeats), strength[kept], like_marks[kept], blocks)
