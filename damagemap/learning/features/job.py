"""All that a worker needs to process any block, and the worker that it builds from it."""

import itertools
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import cv2
import numpy as np

from damagemap.core.parameters import Parameters
from damagemap.core.settings import Settings
from damagemap.learning.encoders.choice import make_encoder
from damagemap.learning.encoders.devices import may_be_accelerated
from damagemap.learning.encoders.spec import Backbone, Encoder
from damagemap.learning.features.pooling import CHIP_PX, Chips, encode_chips
from tiles.alignment import Shift, best_outline_shift, outline_fit
from tiles.decoded_cells import DecodedCellCache
from tiles.grid import CELL_PX, Array, Cell, Window
from tiles.pair import PairReader, ScenePair
from tiles.threads import usable_cores

SAMPLED_CELLS = 10
CALIBRATION_CHIPS = 3  # from each sampled cell and date


@dataclass(frozen=True)
class Job:
    """The scenes, the backbone, and what was measured once for the whole scene."""

    pair: ScenePair
    settings: Settings
    parameters: Parameters
    backbone: Backbone
    calibration: Array  # sample chips, from which int8 takes its ranges
    pre_shift: Shift  # over the whole scene: used where a cell alone cannot tell
    footprint_shift: Shift | None  # None if the outlines are not to be moved
    decoded: DecodedCellCache | None = None

    @property
    def may_use_gpu(self) -> bool:
        return may_be_accelerated(self.settings.device)

    def worker(self, threads: int, callers: int = 1) -> "Worker":
        return Worker(self, threads, callers)


class Worker:
    """A job's open files and its encoder. Any number of threads may use it."""

    def __init__(self, job: Job, threads: int, callers: int = 1) -> None:
        self.job = job
        self.reader = PairReader(job.pair, job.decoded)
        self._cores = (threads, callers)
        self._building = threading.Lock()
        self._encoder: Encoder | None = None

    def close(self) -> None:
        self.reader.__exit__()

    @property
    def encoder(self) -> Encoder:
        """The encoder. It is built on first use, while other threads already read."""
        job, settings = self.job, self.job.settings
        with self._building:
            self._encoder = self._encoder or make_encoder(
                job.backbone, settings.device, settings.precision, job.calibration, *self._cores
            )
            return self._encoder

    @property
    def batch_size(self) -> int:
        chip_pixels = round(CHIP_PX * self.job.settings.chip_zoom) ** 2
        return max(1, self.encoder.batch_pixels // chip_pixels)

    def encode(self, chips: Sequence[tuple[Array, Array | None, Array]]) -> Array:
        """Return the features of chips, each given as (post, pre, roof)."""
        post, pre, roof = zip(*chips, strict=True)
        stacked = Chips(np.stack(post), None if pre[0] is None else np.stack(pre), np.stack(roof))
        return encode_chips(self.encoder, stacked, self.job.settings.chip_zoom)

    def pre_shift(self, cell: Cell) -> Shift:
        """Return how far the pre image lies from the post image in a cell."""
        return (
            self.reader.pre_shift(cell, self.job.pre_shift) if self.job.settings.align else (0, 0)
        )

    def footprint_shift(self, cell: Cell, outlines: Array, pre_shift: Shift) -> Shift:
        """Return how far a cell's outlines must move to lie on the post image."""
        if self.job.footprint_shift is None:
            return 0, 0
        fit = _outline_fit(self.reader, cell, outlines, pre_shift)
        return best_outline_shift(fit, self.job.footprint_shift, len(outlines))


def _outline_fit(reader: PairReader, cell: Cell, outlines: Array, pre_shift: Shift) -> Array:
    """Score each shift of the outlines: on the pre image where it can, as ruins have no edges."""
    survey, window = reader.pre.survey(cell, pre_shift) if reader.pre else reader.post.survey(cell)
    if reader.pre and not survey.seen.any():
        survey, window = reader.post.survey(cell)
    reach_px = round(reader.pair.parameters.outline_reach_m / reader.pair.grid.resolution_m)
    return outline_fit(survey, window, outlines, reach_px)


def prepare_job(
    pair: ScenePair,
    settings: Settings,
    parameters: Parameters,
    backbone: Backbone,
    footprints: dict[Cell, Array] | None,
) -> Job:
    """Look at a few cells for the scene-wide shifts and for int8's sample chips."""
    rng = np.random.default_rng(0)
    cells = sorted(pair.cells if footprints is None else footprints)
    sizes = np.array([1.0 if footprints is None else len(footprints[cell]) for cell in cells])
    chosen = rng.choice(
        len(cells), min(SAMPLED_CELLS, len(cells)), replace=False, p=sizes / sizes.sum()
    )
    sampled = [cells[index] for index in sorted(chosen)]
    pre_shift, footprint_shift = (0, 0), None
    with PairReader(pair) as reader, ThreadPoolExecutor(usable_cores()) as pool:
        if settings.align:
            patches = list(pool.map(reader.patch_shifts, sampled))
            pre_shift = reader.agreed_shift(np.concatenate(patches), (0, 0))
        if settings.align and footprints:
            fits = [
                _outline_fit(reader, cell, footprints[cell], reader.agreed_shift(shifts, pre_shift))
                for cell, shifts in zip(sampled, patches, strict=True)
            ]
            count = sum(len(footprints[cell]) for cell in sampled)
            footprint_shift = best_outline_shift(np.sum(fits, axis=0), (0, 0), count)
        by_cell = pool.map(lambda cell: _sample_chips(reader, cell, settings.chip_zoom), sampled)
        chips = list(itertools.chain(*by_cell))
    calibration = np.array(chips, np.uint8).reshape(-1, CHIP_PX, CHIP_PX, 3)
    return Job(pair, settings, parameters, backbone, calibration, pre_shift, footprint_shift)


def _sample_chips(reader: PairReader, cell: Cell, zoom: float) -> list[Array]:
    """Return a cell's chips with the most contrast, since they set the activations' ranges."""
    pre, post = reader.read(Window.of_cell(cell), (0, 0))
    chips = []
    for image in filter(None, (pre, post)):
        size = CHIP_PX if image is pre else round(CHIP_PX / zoom)
        starts = range(0, CELL_PX - size + 1, CHIP_PX)
        parts = [np.s_[row : row + size, col : col + size] for row in starts for col in starts]
        visible = image.visible
        seen = (image.rgb[part] for part in parts if visible[part].all())
        crops = sorted(seen, key=lambda crop: -crop[..., 1].std())
        chips += [
            cv2.resize(c, (CHIP_PX,) * 2, interpolation=cv2.INTER_CUBIC)
            for c in crops[:CALIBRATION_CHIPS]
        ]
    return chips
