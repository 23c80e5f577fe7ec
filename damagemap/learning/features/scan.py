"""The one dense pass over the ground. A *head* says what is computed for each cell."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from damagemap.core.fingerprints import fingerprint
from damagemap.learning.blocks.cache import BlockCache
from damagemap.learning.blocks.interface import BlockJob, Task
from tiles.grid import CELL_PX, Array, Block, Cell, Window
from tiles.masks import Quality

COARSEST_STRIDE = 16
Head = Callable[[Any, Cell], dict[str, Array]]
"""From a worker and a cell to the cell's parts, by name. It can be pickled."""


@dataclass(frozen=True)
class CellMaps:
    """What a pass has stored."""

    files: dict[Cell, Path]

    def part(self, name: str, cell: Cell) -> Array:
        with np.load(self.files[cell]) as block:
            return np.asarray(block[f"{name} {cell[0]} {cell[1]}"])


def scan_cells(
    cache: BlockCache,
    folder: Path,
    job: Callable[[], BlockJob],
    head: Head,
    blocks: Sequence[Block],
    stage: str,
) -> dict[Cell, Path]:
    """Compute the blocks that the folder lacks, and return each cell's file."""
    tasks = [Task(folder / f"{fingerprint(block)}.npz", block) for block in blocks]
    cache.compute(partial(_scan_block, head), job, tasks, stage)
    return {cell: task.path for task in tasks for cell in task.block}


def _scan_block(head: Head, worker: Any, block: Block) -> dict[str, Array]:
    parts = ((cell, head(worker, cell)) for cell in block)
    return {f"{name} {col} {row}": x for (col, row), each in parts for name, x in each.items()}


def visible_part(quality: Array, cell: Window) -> Window | None:
    """Return the box around what the cell shows, so that the rest can be skipped."""
    coarse = (quality <= Quality.HAZY).reshape(
        -1, COARSEST_STRIDE, CELL_PX // COARSEST_STRIDE, COARSEST_STRIDE
    )
    rows, cols = (found * COARSEST_STRIDE for found in np.nonzero(coarse.any((1, 3))))
    if not len(rows):
        return None
    size = (int(np.ptp(along)) + COARSEST_STRIDE for along in (cols, rows))
    return Window(cell.col + int(cols.min()), cell.row + int(rows.min()), *size)
