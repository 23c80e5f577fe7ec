"""What every way of running the backbone offers, and the choice among them."""

import ctypes
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from damagemap.encoding.weights import Weights
from tiles.errors import InputError
from tiles.grid import Array

Maps = Callable[[Any], list[Any]]
"""8-bit images (n, rows, columns, 3) to the outputs of the stem and stages 1-3, channels last."""

Recipe = Callable[..., Sequence[Any]]
"""Takes Maps and a batch of each input. Uses only operators that numpy and torch share."""


class Encoder(Protocol):
    precision: str

    def run(self, recipe: Recipe, *inputs: Array) -> list[Array]:
        """Apply the recipe batch by batch, and join each of its outputs."""
        ...


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _may_have_accelerator() -> bool:
    """Asks the driver, because importing torch only to hear "no" costs seconds."""
    if sys.platform == "darwin":
        return True
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def choose_device(wanted: str) -> str:
    if wanted == "cpu" or (wanted == "auto" and not _may_have_accelerator()):
        return "cpu"
    import torch

    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    if wanted == "auto":
        return next((device for device, found in present.items() if found), "cpu")
    if not present[wanted]:
        raise InputError("--device", f"this machine has no usable {wanted}", "Use --device auto")
    return wanted


def make_encoder(
    weights: Weights, device: str, precision: str, samples: Array, threads: int, callers: int = 1
) -> Encoder:
    """On a CPU, int8 if it agrees with float32 on the sample images; else torch.

    `callers` threads will use it at once. int8 splits the cores among them; torch takes turns.
    """
    device = choose_device(device)
    if device == "cpu" and precision == "auto" and len(samples):
        from damagemap.encoding.int8 import calibrated_encoder

        if encoder := calibrated_encoder(weights, samples, max(1, threads // callers)):
            return encoder
    from damagemap.encoding.network import TorchEncoder

    return TorchEncoder(weights, device, threads, mixed=device == "cuda" and precision == "auto")
