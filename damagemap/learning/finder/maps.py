"""What the finder sees: the backbone's maps, cut down to a few channels."""

import numpy as np

from damagemap.learning.encoders.spec import Encoder, Maps
from tiles.grid import Array

STRIDE = 4
REDUCED = (32, 48, 48)  # the channels kept from stages 1 to 3
DILATIONS = (1, 2)  # of the network's layers over these maps


def stage_maps(encoder: Encoder, images: Array) -> list[Array]:
    """Return (images, rows, columns, channels) for each of stages 1 to 3."""

    def recipe(maps: Maps, batch: Array) -> list[Array]:
        return [output**0.5 for output in maps(batch)[1:]]

    return encoder.run(recipe, images)


def fit_reductions(encoder: Encoder, images: Array) -> dict[str, Array]:
    """Find each stage's principal components, half whitened. The keys start with the date, 0."""
    reductions = {}
    for stage, (output, kept) in enumerate(zip(stage_maps(encoder, images), REDUCED, strict=True)):
        cells = output.reshape(-1, output.shape[-1])
        variances, axes = np.linalg.eigh(np.cov(cells.T))
        variances = variances[-kept:] + 1e-6
        axes = (axes[:, -kept:] / (variances * variances.mean()) ** 0.25).astype(np.float32)
        reductions[f"0.{stage}.axes"] = axes
        reductions[f"0.{stage}.centre"] = cells.mean(0) @ axes
    return reductions


def reduced_maps(encoder: Encoder, reductions: dict[str, Array], images: Array) -> list[Array]:
    """Return the stages' maps with only the kept channels."""
    return [
        (output @ reductions[f"0.{stage}.axes"] - reductions[f"0.{stage}.centre"]).astype("f2")
        for stage, output in enumerate(stage_maps(encoder, images))
    ]
