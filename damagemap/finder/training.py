"""Teach the finder from marks alone: each also shows what a building looked like before.

A few dozen points are too few, so the finder's own surest finds join them in later rounds.
"""

from dataclasses import dataclass
from typing import TypeVar

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from damagemap.core.progress import Progress
from damagemap.features.job import Worker
from damagemap.finder.maps import STRIDE, fit_reductions, reduced_maps
from damagemap.finder.network import FinderNetwork
from damagemap.finder.scan import COARSEST_STRIDE, date_images, visible_part
from damagemap.finder.tracing import peaks, smoothed
from damagemap.learners.layers import seeded
from damagemap.model.model import Finder
from tiles.errors import InputError
from tiles.grid import Array, Window, cell_at
from tiles.masks import Quality

MOST_MARKS = 200
SAMPLED_CELLS = 100
VIEWS = 8
VIEW_PX = 128
CROP = 6  # a training crop's side, in cells of the coarsest stage
ROUND_STEPS = (300, 200, 200)
BATCH_MARKS, BATCH_FOUND, BATCH_ANYWHERE = 10, 12, 16
SURE_PEAK = -0.5
ANYWHERE_WEIGHT = 8
LIKELY_CENTRES = (0.01, 0.04)  # such a share of all places, the best scored, is not pushed down
CENTRES_PER_MARK = 64
SMALL_SCENE = 400_000  # places at STRIDE: 1.6 km² of half-metre pixels
STAGE = "Learning what buildings look like"

Stages = list[Tensor]
Item = TypeVar("Item")


@dataclass(frozen=True)
class Crop:
    stages: Stages
    centre: tuple[float, float] = (0, 0)  # row and column of a building's centre, at STRIDE
    sees_post: float | None = None  # None: by chance


def train_finder(worker: Worker, marks_px: Array, seed: int, progress: Progress) -> Finder:
    rng = np.random.default_rng(seed)
    marks_px = rng.permutation(marks_px)[:MOST_MARKS]
    views = _mark_views(worker, marks_px, rng)
    reductions = fit_reductions(worker.encoder, [date[::VIEWS] for date in views])
    around = _stages(worker, reductions, views)
    middle = CROP * COARSEST_STRIDE / STRIDE / 2 - 0.5
    marked = [
        Crop(_cut([s[i : i + 1] for s in around], 1, 1), (middle, middle))
        for i in range(len(views[0]))
    ]
    areas = _sample_areas(worker, reductions, marks_px, rng, progress)
    places = sum(area[0].shape[2:].numel() for area in areas)
    # A small scene would be learned by heart, and its many marks show that it is densely built.
    rounds = [round(steps * np.clip(places / SMALL_SCENE, 0.4, 1)) for steps in ROUND_STEPS]
    likely = float(np.clip(len(marks_px) * CENTRES_PER_MARK / places, *LIKELY_CENTRES))
    spacing_px = worker.job.parameters.finder.peak_spacing_m / worker.job.pair.grid.resolution_m
    with seeded(seed):
        network = FinderNetwork(len(views)).to(memory_format=torch.channels_last)
        found: list[Crop] = []
        for index, steps in enumerate(rounds):
            if index:
                found = [crop for area in areas for crop in _sure_finds(network, area, spacing_px)]
            optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
            schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=steps)
            network.train()
            for step in range(steps):
                centres = _draw(marked, BATCH_MARKS, rng) + _draw(found, BATCH_FOUND, rng)
                anywhere = [_random_crop(area, rng) for area in _draw(areas, BATCH_ANYWHERE, rng)]
                optimiser.zero_grad()
                torch.autograd.backward(
                    _loss(
                        network, centres, anywhere, spared=likely * (index > 0 or step > steps / 5)
                    )
                )
                optimiser.step()
                schedule.step()
                progress(STAGE, sum(rounds[:index]) + step + 1, sum(rounds))
    state = {name: values.contiguous().numpy() for name, values in network.state_dict().items()}
    return Finder(worker.job.backbone, reductions, state, worker.job.parameters.finder)


def _stages(worker: Worker, reductions: dict[str, Array], dates: list[Array]) -> Stages:
    maps = reduced_maps(worker.encoder, reductions, dates)
    return [torch.from_numpy(stage).permute(0, 3, 1, 2).half() for stage in maps]


def _draw(items: list[Item], count: int, rng: np.random.Generator) -> list[Item]:
    return [items[index] for index in rng.integers(len(items), size=count)] if items else []


def _mark_views(worker: Worker, marks_px: Array, rng: np.random.Generator) -> list[Array]:
    """For each date, turned, mirrored and scaled images centred on each mark."""
    # The second date is halved later. Any smaller, and its border would give a mark's view away.
    views, sizes, half = [], (VIEW_PX, 2 * VIEW_PX), 7 * VIEW_PX // 4
    for col, row in sorted(marks_px.tolist(), key=lambda xy: cell_at(*xy)):
        window, pre_shift = Window.around(col, row, 2 * half), worker.pre_shift(cell_at(col, row))
        if worker.reader.quality(window, pre_shift)[half, half] > Quality.SUSPECTED_CLOUD:
            continue
        images = date_images(worker, window, pre_shift)
        for turn in range(VIEWS):
            matrix: Array = cv2.getRotationMatrix2D(
                (half - 0.5,) * 2, turn * 360 / VIEWS, rng.uniform(0.85, 1.15)
            )
            turned = [
                cv2.warpAffine(image, matrix - (0, 0, half - size / 2), (size, size), flags=quality)
                for image, size, quality in zip(
                    images, sizes, (cv2.INTER_CUBIC, cv2.INTER_LINEAR), strict=False
                )
            ]
            views.append([image[:, ::-1] if turn % 2 else image for image in turned])
    if not views:
        raise InputError(
            "--marks", "no mark lies on visible imagery", "Mark buildings that can be seen"
        )
    return [np.stack(date) for date in zip(*views, strict=True)]


def _sample_areas(
    worker: Worker,
    reductions: dict[str, Array],
    marks_px: Array,
    rng: np.random.Generator,
    progress: Progress,
) -> list[Stages]:
    """The maps of a bounded sample of cells: those with marks, and others at random."""
    all_cells = sorted(worker.job.pair.cells)
    marked = list(dict.fromkeys(cell_at(*xy) for xy in marks_px))[: SAMPLED_CELLS // 2]
    cells = list(dict.fromkeys(marked + [all_cells[i] for i in rng.permutation(len(all_cells))]))[
        :SAMPLED_CELLS
    ]
    areas = []
    for done, cell in enumerate(sorted(cells), 1):
        whole, pre_shift = Window.of_cell(cell), worker.pre_shift(cell)
        part = visible_part(worker.reader.quality(whole, pre_shift), whole)
        if part and min(part.shape) >= CROP * COARSEST_STRIDE:
            images = [image[None] for image in date_images(worker, part, pre_shift)]
            areas.append(_stages(worker, reductions, images))
        progress("Sampling the scene", done, len(cells))
    if not areas:
        raise InputError(
            worker.job.pair.post.name, "shows too little to find buildings in", "Give --footprints"
        )
    return areas


def _cut(stages: Stages, row: int, col: int) -> Stages:
    return [
        s[..., row * k : (row + CROP) * k, col * k : (col + CROP) * k]
        for s, k in zip(stages, (4, 2, 1), strict=True)
    ]


def _random_crop(area: Stages, rng: np.random.Generator) -> Crop:
    return Crop(_cut(area, *(int(rng.integers(side - CROP + 1)) for side in area[-1].shape[2:])))


def _sure_finds(network: FinderNetwork, area: Stages, spacing_px: float) -> list[Crop]:
    crops = []
    last = np.array(area[-1].shape[2:]) - CROP
    for answer, sees_post in zip(network.both_answers(area), (None, 0.0), strict=True):
        for peak in peaks(smoothed(answer), SURE_PEAK, spacing_px):
            corner = np.clip((peak - 2 * CROP + 2) // 4, 0, last)
            row, col = peak - 4 * corner
            crops.append(Crop(_cut(area, *corner), (row, col), sees_post))
    return crops


def _loss(
    network: FinderNetwork, centres: list[Crop], anywhere: list[Crop], *, spared: float
) -> Tensor:
    crops = centres + anywhere
    stages = [
        torch.cat([part.permute(0, 2, 3, 1) for part in parts]).permute(0, 3, 1, 2)
        for parts in zip(*(crop.stages for crop in crops), strict=True)
    ]
    chances = torch.tensor([0.5 if crop.sees_post is None else crop.sees_post for crop in crops])
    answers = network.forward(stages, chances.bernoulli())
    near, far = answers[: len(centres)], answers[len(centres) :]
    offsets = (
        np.indices(near.shape[2:]) - np.array([crop.centre for crop in centres])[..., None, None]
    )
    radius_px = torch.tensor(np.hypot(offsets[:, 0], offsets[:, 1]) * STRIDE)

    def ring(losses: Tensor, inner_px: float, outer_px: float) -> Tensor:
        return losses[(radius_px >= inner_px) & (radius_px < outer_px)].mean()

    unlabelled = far[:, 0, 2:-2, 2:-2].flatten()
    pushed = unlabelled <= unlabelled.quantile(1 - spared)
    centre = ring(softplus(-near[:, 0]), 0, 6.5) + 2 * ring(softplus(near[:, 0]), 11, 20)
    roof = ring(softplus(-near[:, 1]), 0, 12.2) + 0.5 * ring(softplus(near[:, 1]), 20, 32)
    return (
        centre
        + ANYWHERE_WEIGHT * softplus(unlabelled[pushed]).mean()
        + roof
        + softplus(far[:, 1]).mean()
    )
