"""How many buildings the imagery shows where the footprints list none.

Cells with footprints teach a linear score what built-up ground looks like. It is then tried on a
sample of the cells without any.
"""

from collections import Counter
from collections.abc import Callable

import numpy as np
import shapely

from damagemap.core.ridge import solve_ridge
from damagemap.inputs.buildings import Buildings
from damagemap.learning.blocks.cache import BlockCache
from damagemap.learning.encoders.spec import Maps
from damagemap.learning.features.job import Job, Worker
from damagemap.learning.features.scan import CellMaps, scan_cells
from tiles.grid import CELL_PX, Array, Cell, Window, cell_at
from tiles.masks import Quality
from tiles.pair import ScenePair

BUILT_CELLS, EMPTY_CELLS = 16, 56
FEWEST_CELLS = 6
CELLS_IN_BLOCK = 8
SQUARE_PX = 32  # one place on the deepest map of a cell at half resolution
RIDGE = 0.02
BUILT_UP = 0.5
FEWEST_SQUARES = 8  # in one cell: a barn or a car park is no district


def _deepest_map(maps: Maps, images: Array) -> list[Array]:
    return [maps(images)[-1] ** 0.5]


def _survey_head(worker: Worker, cell: Cell) -> dict[str, Array]:
    """Describe each square of a cell by the backbone's deepest map."""
    date, across = (
        worker.reader.pre or worker.reader.post,
        CELL_PX // SQUARE_PX,
    )  # a ruin is no roof
    (maps,) = worker.encoder.run(_deepest_map, date.halved(cell)[None])
    quality = date.quality(Window.of_cell(cell)).reshape(across, SQUARE_PX, across, SQUARE_PX)
    return {"maps": maps[0].astype(np.float16), "visible": quality.max((1, 3)) <= Quality.HAZY}


def estimate_unlisted(
    pair: ScenePair, buildings: Buildings, cache: BlockCache, key: str, job: Callable[[], Job]
) -> int:
    """Estimate how many buildings stand in the cells that have no footprints."""
    rng = np.random.default_rng(0)
    held = Counter(
        cell for xy in buildings.anchors.tolist() if (cell := cell_at(*xy)) in pair.cells
    )
    empty = sorted(
        cell
        for cell in pair.mapped_cells - held.keys()
        if pair.mapped.contains(shapely.box(*Window.of_cell(cell).bounds).centroid)
    )
    if min(len(held), len(empty)) < FEWEST_CELLS:
        return 0
    built = [cell for cell, _ in held.most_common()][:: -(-len(held) // BUILT_CELLS)]
    cells = built + sorted(empty[i] for i in rng.permutation(len(empty))[:EMPTY_CELLS])
    blocks = [tuple(cells[i : i + CELLS_IN_BLOCK]) for i in range(0, len(cells), CELLS_IN_BLOCK)]
    folder = cache.folder("survey", key)
    scan = CellMaps(scan_cells(cache, folder, job, _survey_head, blocks, "Checking the footprints"))
    maps, visible = (np.stack([scan.part(name, c) for c in cells]) for name in ("maps", "visible"))

    corners = np.array(built)[:, None, None] * CELL_PX + np.indices(visible.shape[1:]).T * SQUARE_PX
    middles = shapely.points(corners[visible[: len(built)]] + SQUARE_PX / 2)
    is_built = np.zeros(len(middles), bool)
    is_built[buildings.index.query(middles, "dwithin", SQUARE_PX / 4)[0]] = True
    examples = maps[: len(built)][visible[: len(built)]].astype(np.float32)
    x = np.pad(examples, ((0, 0), (0, 1)), constant_values=1)
    axis = solve_ridge((x.T @ x).astype(float), x.T @ is_built, RIDGE * (len(x) + 1))
    squares = ((maps @ axis[:-1].astype(np.float32) + axis[-1] > BUILT_UP) & visible).sum((1, 2))
    known, others = np.split(squares, [len(built)])
    if known.sum() < FEWEST_SQUARES:
        return 0
    for_each = sum(held[cell] for cell in built) / known.sum()
    return int(for_each * others[others >= FEWEST_SQUARES].sum() * len(empty) / len(others))
