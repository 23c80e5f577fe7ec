"""Draw a sample stratified by score, with more of it where the model is unsure."""

from dataclasses import dataclass

import numpy as np

from tiles.grid import Array

STRATA = 8
LEAST_VARIANCE = 0.004  # the model can be sure and wrong, so no stratum goes without its share


@dataclass(frozen=True)
class Design:
    """One entry for each stratum. A stratum lies wholly on one side of the threshold."""

    sizes: list[int]
    flagged: list[bool]
    expected: list[float]  # the model's mean probability


def draw_sample(
    probability: Array, threshold: float, size: int, rng: np.random.Generator
) -> tuple[Design, Array, Array]:
    """Return the design, the sampled rows in random order, and the stratum of every row."""
    order = np.argsort(probability, kind="stable")
    rising = probability[order]
    spread = np.sqrt(rising * (1 - rising) + LEAST_VARIANCE)
    effort = np.r_[0, np.cumsum(spread)] / spread.sum()
    cut = int(np.searchsorted(rising, threshold))
    below = int(np.clip(round(STRATA * effort[cut]), 1, STRATA - 1))
    levels = np.r_[
        np.linspace(0, effort[cut], below + 1), np.linspace(effort[cut], 1, STRATA - below + 1)
    ]
    edges = np.unique(
        np.r_[0, np.searchsorted(effort, levels).clip(0, len(order)), cut, len(order)]
    )
    sizes = np.diff(edges)
    # Neyman's allocation, one building at a time, so that small strata cannot be overdrawn.
    taken, weight = np.minimum(sizes, 2), np.diff(effort[edges])
    for _ in range(min(size, len(order)) - taken.sum()):
        taken[np.where(taken < sizes, weight / (taken + 0.5), 0).argmax()] += 1
    groups = np.split(order, edges[1:-1])
    rows = np.concatenate(
        [rng.choice(g, n, replace=False) for g, n in zip(groups, taken, strict=True)]
    )
    shuffled = rng.permutation(len(rows))
    design = Design(
        sizes.tolist(), (edges[:-1] >= cut).tolist(), [float(probability[g].mean()) for g in groups]
    )
    strata = np.empty(len(order), int)
    strata[order] = np.repeat(np.arange(len(sizes)), sizes)
    return design, rows[shuffled], strata
