"""The finder: a small network over the backbone's maps that scores centres and roofs.

It is trained with the post image blanked half of the time. So one network gives two answers:
"a building stood here" from the pre image alone, and "a building like the marked ones" from both.
"""

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from damagemap.encoding.encoder import Encoder, Maps
from damagemap.model import Finder
from tiles.grid import Array

STRIDE = 4
REDUCED = (32, 48, 48)  # the channels kept from stages 1 to 3, for each date
WIDTH = 32
DROPOUT = 0.25


def stage_maps(maps: Maps, images: Array) -> list[Array]:
    return [output**0.5 for output in maps(images)[1:]]


def _date_maps(encoder: Encoder, dates: list[Array]) -> list[list[Array]]:
    """The first date places the buildings; for the second, half the resolution is enough."""
    halved = [
        np.stack(
            [cv2.resize(x, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for x in images]
        )
        for images in dates[1:]
    ]
    return [encoder.run(stage_maps, images) for images in (dates[0], *halved)]


def fit_reductions(encoder: Encoder, dates: list[Array]) -> dict[str, Array]:
    """Each date's and stage's principal components, half whitened."""
    reductions = {}
    for date, outputs in enumerate(_date_maps(encoder, dates)):
        for stage, (output, kept) in enumerate(zip(outputs, REDUCED, strict=True)):
            cells = output.reshape(-1, output.shape[-1])
            variances, axes = np.linalg.eigh(np.cov(cells.T))
            variances = variances[-kept:] + 1e-6
            axes = (axes[:, -kept:] / (variances * variances.mean()) ** 0.25).astype(np.float32)
            reductions[f"{date}.{stage}.axes"] = axes
            reductions[f"{date}.{stage}.centre"] = cells.mean(0) @ axes
    return reductions


def reduced_maps(
    encoder: Encoder, reductions: dict[str, Array], dates: list[Array]
) -> list[Tensor]:
    """For each stage, (images, channels, rows, columns), with the pre image's channels first."""
    by_date = [
        [
            output @ reductions[f"{date}.{stage}.axes"] - reductions[f"{date}.{stage}.centre"]
            for stage, output in enumerate(outputs)
        ]
        for date, outputs in enumerate(_date_maps(encoder, dates))
    ]
    by_date[1:] = [
        [
            _middle(half.repeat(2, 1).repeat(2, 2), *whole.shape[1:3])
            for half, whole in zip(halves, by_date[0], strict=True)
        ]
        for halves in by_date[1:]
    ]
    return [
        torch.from_numpy(np.concatenate(stage, -1)).permute(0, 3, 1, 2)
        for stage in zip(*by_date, strict=True)
    ]


def _middle(maps: Array, rows: int, cols: int) -> Array:
    top, left = (maps.shape[1] - rows) // 2, (maps.shape[2] - cols) // 2
    return maps[:, top : top + rows, left : left + cols]


class FinderNetwork(nn.Module):
    def __init__(self, dates: int) -> None:
        super().__init__()
        self.dates = dates
        self.lateral = nn.ModuleList(nn.Conv2d(dates * size, WIDTH, 1) for size in REDUCED)
        self.context = nn.ModuleList(
            nn.Conv2d(WIDTH, WIDTH, 3, padding=d, dilation=d) for d in (1, 2)
        )
        self.centre = nn.Conv2d(WIDTH, 1, 1)
        self.roof = nn.Conv2d(WIDTH, 1, 1)

    def forward(self, stages: list[Tensor], sees_post: Tensor) -> Tensor:
        """(images, 2, rows, columns): the log-odds of a building's centre and of a roof."""
        x: Tensor | None = None
        for lateral, stage in reversed(list(zip(self.lateral, stages, strict=True))):
            kept = torch.ones(*stage.shape[:2], 1, 1)
            kept[:, stage.shape[1] // self.dates :] = sees_post.view(-1, 1, 1, 1)
            y = lateral(stage * functional.dropout(kept, DROPOUT, self.training))
            x = y if x is None else y + functional.interpolate(x, scale_factor=2, mode="bilinear")
        assert x is not None
        x = x.relu()
        roof = self.roof(x)  # from near context only, so that it follows the roof's shape
        for conv in self.context:
            x = x + conv(x).relu()
        return torch.cat([self.centre(x), roof], dim=1)

    def both_answers(self, stages: list[Tensor]) -> Array:
        """For one image, (2, 2, rows, columns): with the post image, then without."""
        self.eval()
        with torch.inference_mode():
            answers = [
                self.forward(stages, torch.tensor([sees])) for sees in (1.0, 0.0)[: self.dates]
            ]
        return torch.cat([answers[0], answers[-1]]).numpy()


def load_network(finder: Finder) -> FinderNetwork:
    with torch.device("meta"):
        network = FinderNetwork(len(finder.reductions) // (2 * len(REDUCED)))
    network.load_state_dict(
        {name: torch.tensor(v) for name, v in finder.network.items()}, assign=True
    )
    return network
