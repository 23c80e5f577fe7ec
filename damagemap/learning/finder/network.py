"""The finder: a small network over the backbone's maps that scores centres and roofs."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from damagemap.learning.finder.maps import DILATIONS, REDUCED

WIDTH = 32
DROPOUT = 0.3


class FinderNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lateral = nn.ModuleList(nn.Conv2d(size, WIDTH, 1) for size in REDUCED)
        self.context = nn.ModuleList(
            nn.Conv2d(WIDTH, WIDTH, 3, padding=d, dilation=d) for d in DILATIONS
        )
        self.centre = nn.Conv2d(WIDTH, 1, 1)
        self.roof = nn.Conv2d(WIDTH, 1, 1)

    def forward(self, stages: list[Tensor]) -> Tensor:
        """Return (images, 2, rows, columns): the log-odds of a building's centre and of a roof."""
        *finer, x = (
            lateral(_dropped(stage) if self.training else stage)
            for lateral, stage in zip(self.lateral, stages, strict=True)
        )
        for stage in reversed(finer):
            x = stage + functional.interpolate(x, scale_factor=2, mode="bilinear")
        x = x.relu()
        roof = self.roof(x)  # from near context only, so that it follows the roof's shape
        for conv in self.context:
            x = x + conv(x).relu()
        return torch.cat([self.centre(x), roof], dim=1)


def _dropped(stage: Tensor) -> Tensor:
    """Drop channels. They are drawn on the CPU, so that one seed holds for every device."""
    kept = functional.dropout2d(torch.ones(*stage.shape[:2], 1, 1), DROPOUT)
    return stage * kept.to(stage.device)
