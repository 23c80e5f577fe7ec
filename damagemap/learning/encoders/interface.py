"""What every way of running the backbone offers."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from tiles.grid import Array

Maps = Callable[[Any], list[Any]]
"""8-bit images (n, rows, columns, 3) to the outputs of the stem and stages 1-3, channels last."""

Recipe = Callable[[Maps, Any], Sequence[Any]]
"""Computes outputs from Maps and a batch, with only the operators that numpy and torch share.

A batch is an array, or a named tuple of arrays, lists of arrays and Nones. Samples come first.
"""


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
