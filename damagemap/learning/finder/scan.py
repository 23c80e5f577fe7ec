"""The dense pass: the finder's maps for each cell of a block."""

from dataclasses import dataclass

import cv2
import numpy as np

from damagemap.learning.features.chips import filled
from damagemap.learning.features.job import Job, Worker
from damagemap.learning.finder.heatmaps import NOTHING
from damagemap.learning.finder.inference import TrainedFinder
from damagemap.learning.finder.maps import STRIDE
from damagemap.learning.model.model import Finder
from tiles.alignment import Shift
from tiles.grid import CELL_PX, Array, Block, Window
from tiles.masks import Quality, square
from tiles.pair import PairReader

MARGIN_PX = 16
COARSEST_STRIDE = 16


def first_date_image(reader: PairReader, window: Window, pre_shift: Shift) -> Array:
    """Read the scene from before, if there is one: a ruin has no roof left to follow."""
    return filled((reader.pre or reader.post).read(window.shifted(*pre_shift)))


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


@dataclass(frozen=True)
class ScanJob:
    job: Job
    finder: Finder

    @property
    def may_use_gpu(self) -> bool:
        return self.job.may_use_gpu

    def worker(self, threads: int, callers: int = 1) -> "ScanWorker":
        return ScanWorker(self, threads, callers)


class ScanWorker(Worker):
    def __init__(self, scan: ScanJob, threads: int, callers: int) -> None:
        super().__init__(scan.job, threads, callers)
        self.network = TrainedFinder(scan.finder)


def scan_block(worker: ScanWorker, block: Block) -> dict[str, Array]:
    """Compute each cell's heatmaps, quality and shift."""
    maps: dict[str, Array] = {}
    for cell in block:
        whole, pre_shift = Window.of_cell(cell), worker.pre_shift(cell)
        quality = worker.reader.quality(whole, pre_shift)
        heat = np.full((2, 2, CELL_PX // STRIDE, CELL_PX // STRIDE), NOTHING, np.float16)
        if part := visible_part(quality, whole):
            window = part.padded(MARGIN_PX)
            images = [first_date_image(worker.reader, window, pre_shift)]
            if worker.network.reads_both_dates:
                images.append(filled(worker.reader.post.read(window)))
            answers = worker.network.both_answers(worker.encoder, images)
            margin = MARGIN_PX // STRIDE
            rows, cols = (slice(s.start // STRIDE, s.stop // STRIDE) for s in part.within(whole))
            heat[..., rows, cols] = answers[..., margin:-margin, margin:-margin]
        coarse = cv2.dilate(quality, square(STRIDE), anchor=(0, 0))[::STRIDE, ::STRIDE]
        heat[..., coarse > Quality.HAZY] = NOTHING
        parts = {"heat": heat, "quality": coarse, "shift": np.array(pre_shift)}
        maps |= {f"{kind} {cell[0]} {cell[1]}": values for kind, values in parts.items()}
    return maps
