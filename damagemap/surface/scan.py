"""One pass of the backbone over the scene from after, which describes every step of ground."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from damagemap.blocks.interface import Task, is_whole, save_arrays
from damagemap.features.chips import filled
from damagemap.features.extraction import Extractor
from damagemap.features.job import Worker
from damagemap.features.pooling import CHIP_PX
from damagemap.features.visibility import MEASURES, measure_chip
from tiles.grid import CELL_PX, Array, Block, Cell, Window, group_into_blocks
from tiles.masks import Quality
from tiles.threads import usable_cores

STEP_PX = 8
STEPS = CELL_PX // STEP_PX  # along a cell
MARGIN = 4  # the steps of each neighbouring cell that the backbone sees too
CHANNELS = 48
AVERAGED_OVER = (3, 7)  # steps: a house, and a house with its yard
SAMPLED_CELLS = 12


@dataclass(frozen=True)
class Scan:
    """The stored result of the pass."""

    files: dict[Cell, Path]

    def part(self, kind: str, cell: Cell) -> Array:
        with np.load(self.files[cell]) as block:
            return np.asarray(block[f"{kind} {cell[0]} {cell[1]}"])

    def features(self, cell: Cell) -> Array:
        """Return a cell's (STEPS, STEPS, features)."""
        maps = self.part("maps", cell).astype(np.float32)
        averaged = np.dstack([cv2.blur(maps, (size, size)) for size in AVERAGED_OVER])
        return averaged[MARGIN:-MARGIN, MARGIN:-MARGIN]


def scan_ground(extractor: Extractor, reduction: Array, wanted: set[Cell]) -> Scan:
    """Describe the blocks that hold these cells. `reduction` is that of `fit_reduction`."""
    cache, block_px = extractor.cache, extractor.settings.block_px
    folder = cache.folder("surface", extractor.key, reduction, block_px)
    blocks = [b for b in group_into_blocks(extractor.pair.cells, block_px) if wanted & set(b)]
    tasks = [Task(folder / "{}_{}.npz".format(*block[0]), (block, reduction)) for block in blocks]
    cache.compute(_scan_block, lambda: extractor.plain_job, tasks, "Reading the ground")
    return Scan({cell: task.path for task in tasks for cell in task.block[0]})


def fit_reduction(extractor: Extractor) -> Array:
    """Return the main axes of the backbone's channels, (channels, CHANNELS), on a few cells."""
    path = extractor.cache.folder("reduction", extractor.key) / "axes.npz"
    if not is_whole(path):
        cells, samples = sorted(extractor.pair.cells), []
        with closing(extractor.plain_job.worker(usable_cores())) as worker:
            for index in np.random.default_rng(0).permutation(len(cells)):
                image = worker.reader.post.read(Window.of_cell(cells[index]))
                if (seen := _at_steps(image.quality) <= Quality.HAZY).any():
                    parts = (_in_steps(maps, STEPS) for maps in _stages(worker, filled(image)))
                    samples.append(np.dstack([cv2.blur(part, (3, 3)) for part in parts])[seen])
                if len(samples) == SAMPLED_CELLS:
                    break
        x = np.concatenate(samples)[::3]
        spread = x.std(0) + 0.02
        axes = np.linalg.eigh(np.cov((x / spread).T))[1][:, -CHANNELS:]
        save_arrays(path, {"axes": (axes / spread[:, None]).astype(np.float32)})
    with np.load(path) as stored:
        return np.asarray(stored["axes"])


def _scan_block(worker: Worker, task: tuple[Block, Array]) -> dict[str, Array]:
    """Compute each cell's maps, which of its steps can be seen, and how clear its chips are."""
    (block, reduction), side = task, STEPS + 2 * MARGIN
    stored: dict[str, Array] = {}
    for cell in block:
        whole = Window.of_cell(cell)
        window = whole.padded(MARGIN * STEP_PX)
        image = worker.reader.post.read(window)
        seen = _at_steps(image.quality[whole.within(window)]) <= Quality.HAZY
        parts = {"seen": seen}
        if seen.any():
            rgb = filled(image)
            stages = _stages(worker, rgb)
            axes = np.split(reduction, np.cumsum([maps.shape[-1] for maps in stages])[:-1])
            reduced = (_in_steps(maps @ own, side) for maps, own in zip(stages, axes, strict=True))
            parts["maps"] = np.sum(list(reduced), axis=0).astype(np.float16)
            parts["measures"] = _measures(rgb[whole.within(window)])
        stored |= {f"{kind} {cell[0]} {cell[1]}": values for kind, values in parts.items()}
    return stored


def _stages(worker: Worker, rgb: Array) -> list[Array]:
    """Return the roots of all stages' maps, in groups of as few channels as OpenCV can take."""
    outputs = worker.encoder.run(lambda maps, batch: [x**0.5 for x in maps(batch)], rgb[None])
    return [x[0, ..., i : i + 64].copy() for x in outputs for i in range(0, x.shape[-1], 64)]


def _at_steps(pixels: Array) -> Array:
    return pixels[STEP_PX // 2 :: STEP_PX, STEP_PX // 2 :: STEP_PX]


def _in_steps(maps: Array, side: int) -> Array:
    return np.asarray(cv2.resize(maps, (side, side)))


def _measures(rgb: Array) -> Array:
    """Return the MEASURES of each chip of a cell, by row and column."""
    starts, no_roof = range(0, CELL_PX, CHIP_PX), np.zeros((CHIP_PX, CHIP_PX), np.uint8)
    chips = (rgb[row : row + CHIP_PX, col : col + CHIP_PX] for row in starts for col in starts)
    measured = [measure_chip(np.ascontiguousarray(chip), no_roof) for chip in chips]
    return np.reshape(measured, (len(starts), len(starts), len(MEASURES)))
