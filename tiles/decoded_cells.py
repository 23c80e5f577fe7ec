"""Decoded cells on disk, so that a second pass over the scene need not decode them again."""

import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tiles.atomic import scratch_folder
from tiles.grid import CELL_PX, Array, Cell

MOST_BYTES = 8 * 2**30
MOST_OF_FREE_DISK = 0.25
PIXELS = CELL_PX**2
CELL_BYTES = 2 * 4 * PIXELS  # both dates' colours and quality


@dataclass(frozen=True)
class DecodedCellCache:
    """A folder of decoded cells."""

    folder: Path
    cells: frozenset[Cell]  # those that there is room for

    def keep(self, date: str, cell: Cell, rgb: Array, quality: Array) -> None:
        """Store a cell, if there is room for it."""
        if cell in self.cells:
            draft = self.folder / uuid.uuid4().hex
            with suppress(OSError):  # a cell that is missing is only decoded again
                draft.write_bytes(rgb.tobytes() + quality.tobytes())
                draft.replace(self._path(date, cell))

    def take(self, date: str, cell: Cell) -> tuple[Array, Array] | None:
        """Return a stored cell's colours and quality, or None."""
        try:
            stored = np.frombuffer(self._path(date, cell).read_bytes(), np.uint8)
        except OSError:
            return None
        rgb, quality = np.split(stored, [3 * PIXELS])
        return rgb.reshape(CELL_PX, CELL_PX, 3), quality.reshape(CELL_PX, CELL_PX)

    def _path(self, date: str, cell: Cell) -> Path:
        return self.folder / "{}_{}_{}".format(date, *cell)


@contextmanager
def open_decoded_cells(parent: Path, cells: Iterable[Cell]) -> Iterator[DecodedCellCache]:
    """Yield an empty cache, and delete it at the end. Its files are never flushed."""
    with scratch_folder(parent) as folder:
        room = min(MOST_BYTES, int(MOST_OF_FREE_DISK * shutil.disk_usage(folder).free))
        yield DecodedCellCache(folder, frozenset(sorted(cells)[: room // CELL_BYTES]))
