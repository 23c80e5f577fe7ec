"""What the finder learns from: a sample of the ground, and outlines of buildings on it."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import shapely

from damagemap.core.progress import Progress
from damagemap.learning.features.job import Worker
from damagemap.learning.features.scan import visible_part
from damagemap.learning.finder.outlining.masks import overlapping, without_repeats
from tiles.errors import InputError
from tiles.grid import CELL_PX, Array, Cell, Window, cell_at
from tiles.threads import in_threads

SAMPLED_PX = 26 * CELL_PX**2
MOST_CELLS, MOST_MARKED_CELLS = 80, 20


class FinderLabels(NamedTuple):
    """What people and footprints say about where buildings are, in the grid's pixels."""

    places: Array  # (x, y) of each building that someone marked or judged
    confirmed: Array  # the outlines of those, where an earlier search drew them
    rejected: Array  # outlines that people called no building
    footprints: Array  # moved onto the imagery


class Examples(NamedTuple):
    """What the finder learns from."""

    ground: list[Window]  # a sample of the scene
    roofs: Array  # outlines of buildings; the ground has more than these
    confirmed: Array  # those of them that people vouch for
    rejected: Array


def gather_examples(
    worker: Worker, labels: FinderLabels, seed: int, progress: Progress
) -> Examples:
    """Choose some ground, and outline the buildings on it that are beyond doubt."""
    rng = np.random.default_rng(seed)
    if len(labels.footprints):
        centres = shapely.get_coordinates(shapely.centroid(labels.footprints))
        ground = _sample_ground(worker, rng.permutation(centres)[:MOST_MARKED_CELLS], rng)
        boxes = [shapely.box(*window.bounds) for window in ground]
        on_ground = np.unique(shapely.STRtree(labels.footprints).query(boxes)[1])
        confirmed, sure = labels.confirmed, labels.footprints[on_ground]
    else:
        from damagemap.learning.finder.pseudo_labels import (
            outline_sample,  # its imports take seconds
        )

        ground = _sample_ground(worker, labels.places, rng)
        marked, sure = outline_sample(worker, ground, labels.places, progress)
        confirmed = np.r_[labels.confirmed, marked]
        confirmed = confirmed[without_repeats(confirmed)]
    judged = np.r_[confirmed, labels.rejected]
    roofs = np.r_[confirmed, sure[~overlapping(sure, judged)]]
    if not len(roofs):
        fix = "Mark the middle of roofs that can be seen, or give --footprints"
        raise InputError("--marks", "no mark lies on a building that can be outlined", fix)
    return Examples(ground, roofs, confirmed, labels.rejected)


def _sample_ground(worker: Worker, places_px: Array, rng: np.random.Generator) -> list[Window]:
    """Return the visible parts of some cells: those with most of the places, and then any."""
    all_cells = sorted(worker.job.pair.cells)
    marked = Counter(cell_at(*xy) for xy in places_px).most_common(MOST_MARKED_CELLS)
    at_random = [all_cells[index] for index in rng.permutation(len(all_cells))]
    cells = list(dict.fromkeys([cell for cell, _ in marked] + at_random))[:MOST_CELLS]

    def visible(cell: Cell) -> Window | None:
        whole = Window.of_cell(cell)
        return visible_part(worker.reader.quality(whole, (0, 0)), whole)

    parts = list(filter(None, in_threads(visible, cells)))
    if not parts:
        name = worker.job.pair.post.name
        raise InputError(name, "shows too little to find buildings in", "Give --footprints")
    sizes = np.cumsum([part.width * part.height for part in parts])
    return sorted(parts[: np.searchsorted(sizes, SAMPLED_PX) + 1])
