"""Augmented views of chips. They are made on the device, so that a GPU does not wait for them."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from damagemap.learning.features.pooling import (
    CHIP_PX,
    COMPARED_PX,
    STRIDES,
    ChipBatch,
    Chips,
    resampling,
)

MOST_TURN, MOST_SCALING, MOST_SHIFT_PX = math.radians(20), 0.12, 3
MOST_COLOUR_CHANGE, BLURRED_SHARE = 0.2, 0.2


class ChipViews:
    """Makes the network's batches. The dates and the roof share their geometry, not their colour.

    All random numbers are drawn on the CPU, so that every device gets the same views.
    """

    def __init__(self, chips: Chips, zoom: float, device: str) -> None:
        parts = [chips.roof[..., None], chips.post, *([] if chips.pre is None else [chips.pre])]
        stacked = torch.cat([torch.from_numpy(part) for part in parts], dim=-1)
        self._chips, self._size = stacked.permute(0, 3, 1, 2).to(device), round(CHIP_PX * zoom)

    def __call__(self, rows: Tensor, strong: bool) -> ChipBatch:
        """Return weak views, which are only turned and mirrored; or strong ones."""
        chips = self._chips[rows[0].to(self._chips.device)].float()
        places = _random_places(len(chips), strong=strong).to(chips.device)
        grid = functional.affine_grid(places, list(chips.shape), align_corners=False)
        moved = functional.grid_sample(chips, grid, padding_mode="reflection", align_corners=False)
        roof, dates = moved[:, :1], torch.split(moved[:, 1:], 3, dim=1)
        return self._batch(roof, *(map(_recoloured, dates) if strong else dates))

    def plain(self, rows: Tensor) -> ChipBatch:
        """Return these chips as they are."""
        chips = self._chips[rows.to(self._chips.device)].float()
        return self._batch(chips[:, :1], *torch.split(chips[:, 1:], 3, dim=1))

    def _batch(self, roof: Tensor, post: Tensor, pre: Tensor | None = None) -> ChipBatch:
        """Do what `chip_batch` does, on the device."""
        if self._size != CHIP_PX:
            post = functional.interpolate(post, self._size, mode="bicubic")
        batch = ChipBatch(post.permute(0, 2, 3, 1), _pooling_weights(roof, self._size))
        if pre is None:
            return batch
        part = slice((CHIP_PX - COMPARED_PX) // 2, (CHIP_PX + COMPARED_PX) // 2)
        shares = (torch.from_numpy(resampling(self._size, stride)) for stride in STRIDES)
        return batch._replace(
            pre=pre[..., part, part].permute(0, 2, 3, 1),
            pre_pooling=_pooling_weights(roof[..., part, part], COMPARED_PX),
            resamplings=[each.to(pre.device).expand(len(pre), -1, -1) for each in shares],
        )


def _pooling_weights(roofs: Tensor, size_px: int) -> list[Tensor]:
    weights = []
    for stride in STRIDES:
        # As a product of matrices, because MPS cannot pool to a size that does not divide the side.
        shares = functional.adaptive_avg_pool1d(torch.eye(roofs.shape[-1]), size_px // stride).to(
            roofs
        )
        roof = (shares.T @ roofs @ shares).flatten(2)
        both = torch.cat([roof + 0.01, torch.ones_like(roof)], dim=1)
        weights.append(both / both.sum(-1, keepdim=True))
    return weights


def _random_places(count: int, *, strong: bool) -> Tensor:
    """Return (count, 2, 3): for each view, the affine map from its pixels to its chip's."""
    turn, scaling, shift_x, shift_y = (2 * torch.rand(4, count) - 1) * strong
    angle = torch.randint(4, (count,)) * math.pi / 2 + MOST_TURN * turn
    mirror, scale = 2 * torch.randint(2, (count,)) - 1, 1 + MOST_SCALING * scaling
    cos, sin, reach = scale * angle.cos(), scale * angle.sin(), 2 * MOST_SHIFT_PX / CHIP_PX
    terms = [mirror * cos, -sin, reach * shift_x, mirror * sin, cos, reach * shift_y]
    return torch.stack(terms, dim=1).view(count, 2, 3)


def _recoloured(images: Tensor) -> Tensor:
    """Change each image's brightness, contrast and saturation, and blur some."""
    chances = torch.rand(4, len(images), 1, 1, 1).to(images.device)
    brightness, contrast, saturation = 1 + MOST_COLOUR_CHANGE * (2 * chances[:3] - 1)
    grey = images.mean(1, keepdim=True)
    images = torch.lerp(grey, images, saturation)
    images = brightness * torch.lerp(grey.mean((2, 3), keepdim=True), images, contrast)
    blurred = functional.avg_pool2d(images, 3, 1, 1, count_include_pad=False)
    return torch.where(chances[3] < BLURRED_SHARE, blurred, images).clamp(0, 255)
