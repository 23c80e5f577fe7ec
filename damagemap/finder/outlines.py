"""The second pass without footprints: a rectangle and features for each building that was found."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from damagemap.finder.squaring import VIEW_PX, squared
from damagemap.finder.tracing import Ground, trace_cell
from damagemap.survey.chips import describe_looks, filled, look_at
from damagemap.survey.job import Worker
from damagemap.survey.survey import StoredBlock
from tiles.grid import Array, Block, Cell, Window

MOST_OVERLAP = 0.4  # of the smaller of two rectangles; more, and they are one building


class Found(NamedTuple):
    outlines: Array  # surest first
    like_marks: Array  # the log-odds that each is like the marked buildings
    blocks: list[StoredBlock]


def outline_block(worker: Worker, task: tuple[Block, dict[Cell, Path]]) -> dict[str, Array]:
    """`task` is a block, and the scan's files for it and for the cells around it."""
    block, ground = task[0], Ground(task[1])
    date = worker.reader.pre or worker.reader.post  # a ruin has no roof left to follow
    rows, looks = [], []
    for cell in block:
        shift = ground.pre_shift(cell)
        for find in trace_cell(ground, cell):
            centre = find.blob.centroid
            window = Window.around(centre.x, centre.y, VIEW_PX)
            corners = squared(find.blob, filled(date.read(window.shifted(*shift))), window)
            rows.append([find.strength, find.like_marks, *corners.ravel()])
            looks.append(look_at(worker.reader, shapely.polygons(corners), (0, 0), shift))
    return {"finds": np.reshape(rows, (-1, 10))} | describe_looks(worker, looks)


def load_found(files: list[Path]) -> Found:
    """Of two finds that are one building, the surer is kept."""
    parts = []
    for file in files:
        with np.load(file) as block:
            parts.append(block["finds"])
    finds = np.concatenate(parts)
    order = np.lexsort(finds.T[::-1])[::-1]
    outlines = shapely.polygons(finds[order, 2:].reshape(-1, 4, 2))
    surer, other = shapely.STRtree(outlines).query(outlines, "intersects")
    surer, other = surer[surer < other], other[surer < other]
    areas = shapely.area(outlines)
    shared = shapely.area(shapely.intersection(outlines[surer], outlines[other]))
    repeats = other[shared > MOST_OVERLAP * np.minimum(areas[surer], areas[other])]
    kept, numbers = np.delete(order, repeats), np.full(len(finds), -1)
    numbers[kept] = np.arange(len(kept))
    by_file = np.split(numbers, np.cumsum([len(part) for part in parts])[:-1])
    blocks = [
        StoredBlock(file, rows[rows >= 0], np.flatnonzero(rows >= 0))
        for file, rows in zip(files, by_file, strict=True)
    ]
    return Found(np.delete(outlines, repeats), finds[kept, 1], blocks)
