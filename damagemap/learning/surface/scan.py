"""One pass of the backbone over the scene from after, which describes every step of ground."""

from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial

import cv2
import numpy as np

from damagemap.learning.blocks.interface import is_whole, save_arrays
from damagemap.learning.features.chips import filled
from damagemap.learning.features.extraction import Extractor
from damagemap.learning.features.job import Worker
from damagemap.learning.features.pooling import CHIP_PX
from damagemap.learning.features.scan import CellMaps, scan_cells, visible_part
from damagemap.learning.features.visibility import MEASURES, judge_visibility, measure_chip
from tiles.grid import CELL_PX, Array, Cell, Window, cell_at, group_into_blocks
from tiles.masks import Quality
from tiles.threads import usable_cores

STEP_PX = 8
STEPS = CELL_PX // STEP_PX  # along a cell
MARGIN = 4  # the steps of each neighbouring cell that the backbone sees too
CHANNELS = 48
AVERAGED_OVER = (3, 7)  # steps: a house, and a house with its yard
FEATURES = CHANNELS * (len(AVERAGED_OVER) + 1)
SAMPLED_CELLS = 12


@dataclass(frozen=True)
class Scan(CellMaps):
    """The stored result of the pass."""

    reduction: Array  # from the backbone's channels to those that were kept
    resolution_m: float

    def features(self, cell: Cell) -> Array:
        """Return a cell's (STEPS, STEPS, features)."""
        maps = self.part("maps", cell).astype(np.float32)
        averaged = np.dstack([cv2.blur(maps, (size, size)) for size in AVERAGED_OVER])
        return np.dstack([averaged[MARGIN:-MARGIN, MARGIN:-MARGIN], self._district(cell)])

    def features_at(self, places_px: Array) -> Array:
        """Return the features at each (x, y); NaN where the ground cannot be judged."""
        features = np.full((len(places_px), FEATURES), np.nan, np.float32)
        cells, steps = np.divmod((places_px // STEP_PX).astype(int), STEPS)
        for cell in set(map(tuple, cells.tolist())) & self.seen.keys():
            here = np.flatnonzero((cells == cell).all(1))
            here = here[self.seen[cell][steps[here, 1], steps[here, 0]]]
            features[here] = self.features(cell)[steps[here, 1], steps[here, 0]]
        return features

    @cached_property
    def seen(self) -> dict[Cell, Array]:
        """Which steps of each cell can be judged: neither cloud nor a veil hides them."""
        seen = {cell: steps for cell in self.files if (steps := self.part("seen", cell)).any()}
        if not seen:
            return {}
        chips, side = CELL_PX // CHIP_PX, CHIP_PX // STEP_PX
        is_shown = np.stack([_at_chips(steps) for steps in seen.values()])
        measures = np.concatenate([self.part("measures", cell) for cell in seen])
        index, rows, cols = np.nonzero(is_shown)
        xy_px = (np.array(list(seen))[index] * chips + np.c_[cols, rows]) * CHIP_PX
        is_clear = np.zeros_like(is_shown)
        if len(xy_px):
            is_clear[is_shown] = judge_visibility(measures, xy_px * self.resolution_m)[0] > 0
        in_steps = is_clear.repeat(side, 1).repeat(side, 2)
        return {cell: seen[cell] & clear for cell, clear in zip(seen, in_steps, strict=True)}

    @cached_property
    def _sums(self) -> dict[Cell, Array]:
        """Each cell's maps, added up over the steps that can be seen; and last, their number."""
        return {
            cell: np.r_[self.part("sums", cell), self.part("seen", cell).sum()]
            for cell in self.seen
        }

    def _district(self, cell: Cell) -> Array:
        """Return the mean of the maps over a few hundred metres. That is where a flood shows."""
        near = [(cell[0] + col, cell[1] + row) for row in (-1, 0, 1) for col in (-1, 0, 1)]
        sums = np.array([self._sums.get(each, np.zeros(CHANNELS + 1)) for each in near], "f4")
        in_cells = (np.arange(STEPS) + 0.5) / STEPS - 0.5
        along = (1 - np.abs(in_cells[:, None] - (-1, 0, 1))).clip(0).astype("f4")
        between = (np.kron(along, along) @ sums).reshape(STEPS, STEPS, -1)
        return np.asarray(between[..., :-1] / (between[..., -1:] + 1e-6))


def scan_ground(extractor: Extractor, reduction: Array | None, marks_px: Array) -> Scan:
    """Describe the mapped ground, and that around the marks. Without a reduction, fit one."""
    cache, pair, block_px = extractor.cache, extractor.pair, extractor.settings.block_px
    with cache.clock.stage("read ground"):
        reduction = _fit_reduction(extractor) if reduction is None else reduction
        folder = cache.folder("surface", extractor.key, reduction)
        wanted = {*pair.mapped_cells, *(cell_at(*xy) for xy in marks_px)}
        blocks = group_into_blocks(wanted & set(pair.cells), block_px)
        head, stage = partial(_surface_head, reduction), "Reading the ground"
        files = scan_cells(cache, folder, lambda: extractor.plain_job, head, blocks, stage)
    return Scan(files, reduction, pair.grid.resolution_m)


def _fit_reduction(extractor: Extractor) -> Array:
    """Return the main axes of the backbone's channels, (channels, CHANNELS), on a few cells."""
    path = extractor.cache.folder("reduction", extractor.key) / "axes.npz"
    if not is_whole(path):
        cells, samples = sorted(extractor.pair.cells), []
        with closing(extractor.plain_job.worker(usable_cores())) as worker:
            for index in np.random.default_rng(0).permutation(len(cells)):
                image = worker.reader.post.read(Window.of_cell(cells[index]))
                if (seen := _at_steps(image.quality) <= Quality.HAZY).any():
                    parts = (_in_steps(m, image.rgb) for m in _stages(worker, filled(image)))
                    samples.append(np.dstack([cv2.blur(part, (3, 3)) for part in parts])[seen])
                if len(samples) == SAMPLED_CELLS:
                    break
        x = np.concatenate(samples)[::3]
        spread = x.std(0) + 0.02
        axes = np.linalg.eigh(np.cov((x / spread).T))[1][:, -CHANNELS:]
        save_arrays(path, {"axes": (axes / spread[:, None]).astype(np.float32)})
    with np.load(path) as stored:
        return np.asarray(stored["axes"])


def _surface_head(reduction: Array, worker: Worker, cell: Cell) -> dict[str, Array]:
    """Compute a cell's maps, which of its steps can be seen, and how clear its chips are."""
    whole = Window.of_cell(cell)
    window = whole.padded(MARGIN * STEP_PX)
    image = worker.reader.post.read(window)
    quality = image.quality[whole.within(window)]
    parts: dict[str, Array] = {"seen": _at_steps(quality) <= Quality.HAZY}
    if visible := visible_part(quality, whole):
        rgb, part = filled(image), visible.padded(MARGIN * STEP_PX).within(window)
        maps = np.zeros((*_at_steps(rgb).shape[:2], CHANNELS), np.float16)
        steps = tuple(slice(each.start // STEP_PX, each.stop // STEP_PX) for each in part)
        maps[steps] = _reduced_maps(worker, rgb[part], reduction)
        inner, seen = maps[MARGIN:-MARGIN, MARGIN:-MARGIN], parts["seen"]
        parts |= {"maps": maps, "sums": inner[seen].sum(0, dtype=float)}
        parts["measures"] = _measures(rgb[whole.within(window)], seen)
    return parts


def _reduced_maps(worker: Worker, rgb: Array, reduction: Array) -> Array:
    stages = _stages(worker, np.ascontiguousarray(rgb))
    axes = np.split(reduction, np.cumsum([maps.shape[-1] for maps in stages])[:-1])
    parts = [_in_steps(maps @ own, rgb) for maps, own in zip(stages, axes, strict=True)]
    return np.asarray(np.sum(parts, axis=0))


def _stages(worker: Worker, rgb: Array) -> list[Array]:
    """Return the roots of all stages' maps, in groups of as few channels as OpenCV can take."""
    outputs = worker.encoder.run(lambda maps, batch: [x**0.5 for x in maps(batch)], rgb[None])
    return [x[0, ..., i : i + 64].copy() for x in outputs for i in range(0, x.shape[-1], 64)]


def _at_steps(pixels: Array) -> Array:
    return pixels[STEP_PX // 2 :: STEP_PX, STEP_PX // 2 :: STEP_PX]


def _at_chips(steps: Array) -> Array:
    side = CHIP_PX // STEP_PX
    return steps[side // 2 :: side, side // 2 :: side]


def _in_steps(maps: Array, image: Array) -> Array:
    return np.asarray(cv2.resize(maps, _at_steps(image).shape[1::-1]))


def _measures(rgb: Array, seen: Array) -> Array:
    """Return the MEASURES of each chip of a cell whose middle can be seen."""
    corners, no_roof = np.argwhere(_at_chips(seen)) * CHIP_PX, np.zeros((CHIP_PX,) * 2, np.uint8)
    chips = (rgb[row : row + CHIP_PX, col : col + CHIP_PX] for row, col in corners)
    measured = [measure_chip(np.ascontiguousarray(chip), no_roof) for chip in chips]
    return np.reshape(measured, (-1, len(MEASURES)))
