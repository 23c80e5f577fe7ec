"""Teach the finder from marks alone: each also shows what a building looked like before.

A few dozen points are too few. Painted houses join them from the start, and the finder's own
surest finds in later rounds.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from damagemap.core.progress import Progress
from damagemap.features.job import Job, Worker
from damagemap.finder.examples import (
    LIKELY_CENTRES,
    Crop,
    Examples,
    Stages,
    crop_around,
    random_crop,
)
from damagemap.finder.maps import STRIDE
from damagemap.finder.network import FinderNetwork
from damagemap.finder.tracing import peaks, smoothed
from damagemap.learners.layers import cosine, seeded
from damagemap.model.model import Finder
from tiles.grid import Array

ROUND_STEPS = (120, 80, 80)
LEARNING_RATE, WARM_UP_SHARE = 8e-3, 0.15
BATCH_MARKS, BATCH_PAINTED, BATCH_FOUND, BATCH_ANYWHERE = 8, 14, 8, 16
SURE_PEAK = -0.1
PLACES_PER_FIND = 20  # many finds show a densely built scene, of which more is spared
PRE_ONLY_HANDICAP = 0.6
ANYWHERE_WEIGHT = 8
SMALL_SCENE = 400_000  # places: 1.6 km² of half-metre pixels
STAGE = "Learning what buildings look like"


def train_finder(worker: Worker, examples: Examples, seed: int, progress: Progress) -> Finder:
    """Train the network in rounds. Each later round also learns from its own surest finds."""
    rng = np.random.default_rng(seed)
    job = worker.job
    device = worker.encoder.device

    def draw(items: list[Any], count: int) -> list[Any]:
        return [items[index] for index in rng.integers(len(items), size=count)] if items else []

    # A small scene would be learned by heart.
    rounds = [
        round(steps * np.clip(examples.places / SMALL_SCENE, 0.4, 1)) for steps in ROUND_STEPS
    ]
    with seeded(seed):
        network = (
            FinderNetwork(1 + bool(job.pair.pre)).to(memory_format=torch.channels_last).to(device)
        )
        found: list[Crop] = []
        for index, steps in enumerate(rounds):
            if index:
                found = [
                    crop
                    for area in examples.areas
                    for crop in _sure_finds(network, area, job, device)
                ]
            likely = max(
                examples.likely_centres,
                min(len(found) * PLACES_PER_FIND / examples.places, LIKELY_CENTRES[1]),
            )
            optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
            network.train()
            for step in range(steps):
                centres = (
                    draw(examples.marked, BATCH_MARKS)
                    + draw(examples.painted, BATCH_PAINTED)
                    + draw(found, BATCH_FOUND)
                )
                anywhere = [random_crop(area, rng) for area in draw(examples.areas, BATCH_ANYWHERE)]
                spared = likely * (index > 0 or step > steps / 5)
                torch.autograd.backward(_loss(network, centres, anywhere, spared, device))
                warm_up = min(1, (step + 1) / steps / WARM_UP_SHARE)
                optimiser.param_groups[0]["lr"] = LEARNING_RATE * warm_up * cosine(step / steps)
                optimiser.step()
                optimiser.zero_grad()
                progress(STAGE, sum(rounds[:index]) + step + 1, sum(rounds))
    state = {
        name: values.cpu().contiguous().numpy() for name, values in network.state_dict().items()
    }
    return Finder(job.backbone, examples.reductions, state, job.parameters.finder)


def _on_device(stages: Iterable[Array], device: str) -> list[Tensor]:
    return [torch.from_numpy(stage).to(device).permute(0, 3, 1, 2).float() for stage in stages]


def _sure_finds(network: FinderNetwork, area: Stages, job: Job, device: str) -> list[Crop]:
    both, pre_only = map(smoothed, network.both_answers(_on_device(area, device)))
    # Until intact buildings are among the finds, both dates together speak against them.
    score = np.maximum((both + pre_only) / 2, pre_only - PRE_ONLY_HANDICAP)
    spacing_px = job.parameters.finder.peak_spacing_m / job.pair.grid.resolution_m
    return [crop_around(area, peak) for peak in peaks(score, SURE_PEAK, spacing_px)]


def _loss(
    network: FinderNetwork, centres: list[Crop], anywhere: list[Crop], spared: float, device: str
) -> Tensor:
    """Return the loss: centres and roofs should score high, and most other places low."""
    crops = centres + anywhere
    stages = _on_device(
        map(np.concatenate, zip(*(crop.stages for crop in crops), strict=True)), device
    )
    answers = network.forward(
        stages, torch.tensor([float(crop.sees_post) for crop in crops]).bernoulli()
    )
    near, far = answers[: len(centres)], answers[len(centres) :]
    offsets = (
        np.indices(near.shape[2:]) - np.array([crop.centre for crop in centres])[..., None, None]
    )
    sizes = np.array([crop.size for crop in centres])[:, None, None]
    radius_px = np.hypot(offsets[:, 0], offsets[:, 1]) * STRIDE / sizes

    def ring(losses: Tensor, inner_px: float, outer_px: float) -> Tensor:
        return losses[
            torch.tensor((radius_px >= inner_px) & (radius_px < outer_px), device=device)
        ].mean()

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
