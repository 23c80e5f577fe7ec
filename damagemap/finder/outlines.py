"""The second pass without footprints: one rectangle for each building that the scan found."""

from pathlib import Path

import numpy as np
import shapely

from damagemap.finder.squaring import VIEW_PX, squared
from damagemap.finder.tracing import Ground, trace_cell
from damagemap.survey.chips import filled
from damagemap.survey.job import Worker
from tiles.grid import Array, Block, Cell, Window

MOST_OVERLAP = 0.4  # of the smaller of two rectangles; more, and they are one building


def outline_block(worker: Worker, task: tuple[Block, dict[Cell, Path]]) -> dict[str, Array]:
    """`task` is a block, and the scan's files for it and for the cells around it."""
    block, ground = task[0], Ground(task[1])
    date = worker.reader.pre or worker.reader.post  # a ruin has no roof left to follow
    rows = []
    for cell in block:
        shift = ground.pre_shift(cell)
        for find in trace_cell(ground, cell):
            centre = find.blob.centroid
            window = Window.around(centre.x, centre.y, VIEW_PX)
            corners = squared(find.blob, filled(date.read(window.shifted(*shift))), window)
            rows.append([find.strength, find.like_marks, *corners.ravel()])
    return {"finds": np.reshape(rows, (-1, 10))}


def load_outlines(files: list[Path]) -> tuple[Array, Array]:
    """The rectangles, surest first, and the log-odds that each is like the marked buildings."""
    parts = []
    for file in files:
        with np.load(file) as block:
            parts.append(block["finds"])
    finds = np.unique(np.concatenate(parts), axis=0)[::-1]
    outlines = shapely.polygons(finds[:, 2:].reshape(-1, 4, 2))
    surer, other = shapely.STRtree(outlines).query(outlines, "intersects")
    surer, other = surer[surer < other], other[surer < other]
    areas = shapely.area(outlines)
    shared = shapely.area(shapely.intersection(outlines[surer], outlines[other]))
    repeats = other[shared > MOST_OVERLAP * np.minimum(areas[surer], areas[other])]
    return np.delete(outlines, repeats), np.delete(finds[:, 1], repeats)
