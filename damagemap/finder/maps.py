"""What the finder sees: each date's maps from the backbone, cut down to a few channels."""

import cv2
import numpy as np

from damagemap.encoders.interface import Encoder, Maps
from tiles.grid import Array

STRIDE = 4
REDUCED = (32, 48, 48)  # the channels kept from stages 1 to 3, for each date
DILATIONS = (1, 2)  # of the network's layers over these maps


def _stage_maps(maps: Maps, images: Array) -> list[Array]:
    return [output**0.5 for output in maps(images)[1:]]


def date_maps(encoder: Encoder, dates: list[Array]) -> list[list[Array]]:
    """Run the backbone on each date. For the second, half the resolution is enough."""
    halved = [
        np.stack(
            [cv2.resize(x, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for x in images]
        )
        for images in dates[1:]
    ]
    return [encoder.run(_stage_maps, images) for images in (dates[0], *halved)]


def fit_reductions(encoder: Encoder, dates: list[Array]) -> dict[str, Array]:
    """Find each date's and stage's principal components, half whitened."""
    reductions = {}
    for date, outputs in enumerate(date_maps(encoder, dates)):
        for stage, (output, kept) in enumerate(zip(outputs, REDUCED, strict=True)):
            cells = output.reshape(-1, output.shape[-1])
            variances, axes = np.linalg.eigh(np.cov(cells.T))
            variances = variances[-kept:] + 1e-6
            axes = (axes[:, -kept:] / (variances * variances.mean()) ** 0.25).astype(np.float32)
            reductions[f"{date}.{stage}.axes"] = axes
            reductions[f"{date}.{stage}.centre"] = cells.mean(0) @ axes
    return reductions


def reduced_maps(encoder: Encoder, reductions: dict[str, Array], dates: list[Array]) -> list[Array]:
    """Return (images, rows, columns, channels) for each stage, the pre image's channels first."""
    by_date = [
        [
            output @ reductions[f"{date}.{stage}.axes"] - reductions[f"{date}.{stage}.centre"]
            for stage, output in enumerate(outputs)
        ]
        for date, outputs in enumerate(date_maps(encoder, dates))
    ]
    return [
        np.concatenate([whole, *(doubled(half, whole) for half in halves)], -1)
        for whole, *halves in zip(*by_date, strict=True)
    ]


def doubled(half: Array, whole: Array) -> Array:
    """Enlarge the second date's maps to the size of the first date's."""
    maps = half.repeat(2, 2).repeat(2, 1)
    rows, cols = whole.shape[1:3]
    top, left = (maps.shape[1] - rows) // 2, (maps.shape[2] - cols) // 2
    return maps[:, top : top + rows, left : left + cols]
