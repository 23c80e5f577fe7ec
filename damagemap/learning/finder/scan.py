"""The finder's head of the dense pass."""

from dataclasses import dataclass

import cv2
import numpy as np

from damagemap.learning.features.chips import filled
from damagemap.learning.features.job import Job, Worker
from damagemap.learning.features.scan import visible_part
from damagemap.learning.finder.heatmaps import NOTHING
from damagemap.learning.finder.inference import TrainedFinder
from damagemap.learning.finder.maps import STRIDE
from damagemap.learning.model.model import Finder
from tiles.alignment import Shift
from tiles.grid import CELL_PX, Array, Cell, Window
from tiles.masks import Quality, square
from tiles.pair import PairReader

MARGIN_PX = 16


def first_date_image(reader: PairReader, window: Window, pre_shift: Shift) -> Array:
    """Read the scene from before, if there is one: a ruin has no roof left to follow."""
    return filled((reader.pre or reader.post).read(window.shifted(*pre_shift)))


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


def finder_head(worker: ScanWorker, cell: Cell) -> dict[str, Array]:
    """Compute a cell's heatmaps, quality and shift."""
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
    return {"heat": heat, "quality": coarse, "shift": np.array(pre_shift)}
