"""The backbones by name, and what every way of running one offers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from tiles.grid import Array

Weights = dict[str, Array]
PIXEL_MEAN = (0.485, 0.456, 0.406)
PIXEL_STD = (0.229, 0.224, 0.225)
Maps = Callable[[Any], list[Any]]
"""8-bit images (n, rows, columns, 3) to the outputs of the stem and stages 1-3, channels last."""
Recipe = Callable[[Maps, Any], Sequence[Any]]
"""Computes outputs from Maps and a batch, with only the operators that numpy and torch share.

A batch is an array, or a named tuple of arrays, lists of arrays and Nones. Samples come first.
"""


@dataclass(frozen=True)
class EncoderSpec:
    """A backbone's architecture, and where its weights come from."""

    name: str  # torchvision's
    repository: str
    revision: str
    convolutions: int  # in each residual block
    blocks: tuple[int, int, int]  # those used of stages 1 to 3
    stage_widths: tuple[int, ...]  # the channels of the stem and of stages 1 to 3

    @property
    def layer_prefixes(self) -> tuple[str, ...]:
        stages = enumerate(self.blocks, 1)
        return ("conv1.", "bn1.", *(f"layer{s}.{i}." for s, count in stages for i in range(count)))


ENCODERS = {
    # Stage 3's second block takes a sixth of the time, and makes no map better.
    "resnet18": EncoderSpec(
        "resnet18",
        "timm/resnet18.a1_in1k",
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        2,
        (2, 2, 1),
        (64, 64, 128, 256),
    ),
    "resnet50": EncoderSpec(
        "resnet50",
        "timm/resnet50.a1_in1k",
        "767268603ca0cb0bfe326fa87277f19c419566ef",
        3,
        (3, 4, 6),
        (64, 256, 512, 1024),
    ),
}


@dataclass(frozen=True)
class Backbone:
    """An architecture with its weights."""

    spec: EncoderSpec
    weights: Weights
    # Processors without VNNI add products in 16 bits, which weights over 63 can overflow. So int8
    # keeps to 63 on all of them. Models of format 1 were trained with the first of 127 and 63 to
    # work.
    weight_limits: tuple[int, ...] = (63,)


class Encoder(Protocol):
    """A backbone that is ready to run on one device."""

    device: str
    precision: str
    batch_pixels: int
    warning: str  # why it is not the way that was asked for; empty if it is

    def run(self, recipe: Recipe, batch: Any) -> list[Array]:
        """Apply the recipe to as many samples at a time as fit, and join each of its outputs."""
        ...


def map_arrays(change: Callable[[Any], Any], batch: Any) -> Any:
    """Return the same batch, with `change` applied to each of its arrays."""
    if isinstance(batch, list):
        return [map_arrays(change, part) for part in batch]
    if isinstance(batch, tuple):
        return type(batch)(*(map_arrays(change, part) for part in batch))
    return None if batch is None else change(batch)


def batch_size(batch: Any) -> tuple[int, int]:
    """Return the number of samples, and the pixels in the leading image of each."""
    count, rows, columns, _ = (batch[0] if isinstance(batch, tuple) else batch).shape
    return count, rows * columns


def batch_part(batch: Any, start: int, count: int) -> Any:
    """Return `count` samples of a batch."""
    return map_arrays(lambda array: array[start : start + count], batch)
