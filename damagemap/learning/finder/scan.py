"""The finder's head of the dense pass. It runs without torch, whose import takes seconds."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from damagemap.learning.encoders.onnx_graph import OnnxGraph, Port
from damagemap.learning.encoders.spec import Encoder
from damagemap.learning.features.chips import filled
from damagemap.learning.features.job import Job, Worker
from damagemap.learning.features.scan import visible_part
from damagemap.learning.finder.heatmaps import NOTHING
from damagemap.learning.finder.maps import DILATIONS, REDUCED, STRIDE, stage_maps
from damagemap.learning.model.model import Finder
from tiles.alignment import Shift
from tiles.grid import CELL_PX, Array, Cell, Window
from tiles.masks import Quality, square
from tiles.pair import PairReader

MARGIN_PX = 16


class TrainedFinder:
    """The reductions and the lateral layers are both linear, so here they are one product."""

    def __init__(self, finder: Finder) -> None:
        self._finder = finder
        self.reads_both_dates = "1.0.axes" in finder.reductions  # as releases 0.1 and 0.2 did
        self._upper_layers = _open_upper_layers(finder.network)

    def both_answers(self, encoder: Encoder, dates: list[Array]) -> Array:
        """Return the maps of centres and roofs: from all dates, and then from the first alone."""
        halved = [
            cv2.resize(x, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for x in dates[1:]
        ]
        by_date = [stage_maps(encoder, image[None]) for image in (dates[0], *halved)]
        sums: list[Array] = []
        for stage in reversed(range(len(REDUCED))):
            first, *second = (
                self._lateral(d, stage, maps[stage]) for d, maps in enumerate(by_date)
            )
            first += self._finder.network[f"lateral.{stage}.bias"]
            here = [*(first + _doubled(half, first) for half in second), first]
            for finer, coarser in zip(here, sums, strict=False):
                finer[0] += cv2.resize(coarser[0], None, fx=2, fy=2)
            sums = here
        answers = [np.hstack(self._upper_layers.run(None, {"sum": x})) for x in sums]
        return np.concatenate([answers[0], answers[-1]])

    def _lateral(self, date: int, stage: int, maps: Array) -> Array:
        axes, centre = (self._finder.reductions[f"{date}.{stage}.{k}"] for k in ("axes", "centre"))
        channels = slice(date * REDUCED[stage], (date + 1) * REDUCED[stage])
        weight = self._finder.network[f"lateral.{stage}.weight"][:, channels, 0, 0].T
        product: Array = maps.reshape(-1, len(axes)) @ (axes @ weight)
        product -= centre @ weight
        return product.reshape(*maps.shape[:3], -1)


def _doubled(half: Array, whole: Array) -> Array:
    """Enlarge the second date's maps to the size of the first date's."""
    maps = half.repeat(2, 2).repeat(2, 1)
    rows, cols = whole.shape[1:3]
    top, left = (maps.shape[1] - rows) // 2, (maps.shape[2] - cols) // 2
    return maps[:, top : top + rows, left : left + cols]


def _open_upper_layers(network: dict[str, Array]) -> Any:
    graph = OnnxGraph()

    def conv(layer: str, x: str, **shape: Any) -> str:
        constants = [
            graph.constant(network[f"{layer}.{k}"], np.float32) for k in ("weight", "bias")
        ]
        return graph.node("Conv", [x, *constants], layer, **shape)

    x = graph.node("Relu", [graph.node("Transpose", ["sum"], "planes", perm=[0, 3, 1, 2])], "x0")
    roof = conv("roof", x)
    for i, dilation in enumerate(DILATIONS):
        wider = conv(f"context.{i}", x, pads=[dilation] * 4, dilations=[dilation] * 2)
        x = graph.node("Add", [x, graph.node("Relu", [wider], f"gain{i}")], f"x{i + 1}")
    source = Port("sum", "float32", [1, "h", "w", network["roof.weight"].shape[1]])
    return graph.open(source, [Port(conv("centre", x), "float32"), Port(roof, "float32")], 1)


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
