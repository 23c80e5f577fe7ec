"""The finder: a small network over the backbone's maps that scores centres and roofs.

It is trained with the post image blanked half of the time. So one network gives two answers:
whether a building stood here, from the pre image alone and from both dates.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from damagemap.finder.maps import DILATIONS, REDUCED
from tiles.grid import Array

WIDTH = 32
DROPOUT = 0.3


class FinderNetwork(nn.Module):
    def __init__(self, dates: int) -> None:
        super().__init__()
        self.dates = dates
        self.lateral = nn.ModuleList(nn.Conv2d(dates * size, WIDTH, 1) for size in REDUCED)
        self.context = nn.ModuleList(
            nn.Conv2d(WIDTH, WIDTH, 3, padding=d, dilation=d) for d in DILATIONS
        )
        self.centre = nn.Conv2d(WIDTH, 1, 1)
        self.roof = nn.Conv2d(WIDTH, 1, 1)

    def forward(self, stages: list[Tensor], sees_post: Tensor) -> Tensor:
        """Return (images, 2, rows, columns): the log-odds of a building's centre and of a roof."""
        x: Tensor | None = None
        for lateral, stage in reversed(list(zip(self.lateral, stages, strict=True))):
            kept = torch.ones(*stage.shape[:2], 1, 1)
            kept[:, stage.shape[1] // self.dates :] = sees_post.view(-1, 1, 1, 1)
            y = lateral(stage * functional.dropout(kept, DROPOUT, self.training).to(stage.device))
            x = y if x is None else y + functional.interpolate(x, scale_factor=2, mode="bilinear")
        assert x is not None
        x = x.relu()
        roof = self.roof(x)  # from near context only, so that it follows the roof's shape
        for conv in self.context:
            x = x + conv(x).relu()
        return torch.cat([self.centre(x), roof], dim=1)

    def both_answers(self, stages: list[Tensor]) -> Array:
        """Return (2, 2, rows, columns) for one image: with the post image, then without."""
        self.eval()
        with torch.inference_mode():
            answers = [
                self.forward(stages, torch.tensor([sees])) for sees in (1.0, 0.0)[: self.dates]
            ]
        return torch.cat([answers[0], answers[-1]]).cpu().numpy()
