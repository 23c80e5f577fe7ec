"""Choose how to run the backbone. torch is imported late, because that takes seconds."""

import numpy as np

from damagemap.learning.encoders.devices import choose_device, idle_card_warning
from damagemap.learning.encoders.spec import Backbone, Encoder
from tiles.grid import Array

LARGEST_ERROR = 0.03  # relative; float16 gives a tenth of it, and a fault far more
PROOF_IMAGES = 16


def make_encoder(
    backbone: Backbone, device: str, precision: str, samples: Array, threads: int, callers: int = 1
) -> Encoder:
    """Return the fastest encoder that agrees with float32 on the CPU, on the sample images.

    `callers` threads will use it at once. int8 splits the cores among them; torch takes turns.
    """
    warning = idle_card_warning(device)
    device = choose_device(device)
    if device != "cpu":
        for mixed in (True, False) if device == "cuda" and precision == "auto" else (False,):
            try:
                return _proven(backbone, device, samples, threads, mixed=mixed)
            except (RuntimeError, AssertionError) as error:  # such as a card too old for this torch
                reason = str(error).splitlines()[0][:150]
                warning = f"The {device} device failed its test ({reason}), so the CPU was used."
    encoder = _on_cpu(backbone, precision, samples, threads, callers)
    encoder.warning = warning
    return encoder


def _on_cpu(
    backbone: Backbone, precision: str, samples: Array, threads: int, callers: int
) -> Encoder:
    """Return the int8 encoder where it is allowed and exact enough, and else torch's."""
    if precision == "auto" and len(samples):
        from damagemap.learning.encoders.int8 import calibrated_encoder

        if encoder := calibrated_encoder(backbone, samples, max(1, threads // callers)):
            return encoder
    from damagemap.learning.encoders.torch_encoder import TorchEncoder

    return TorchEncoder(backbone, "cpu", threads, mixed=False)


def _proven(
    backbone: Backbone, device: str, samples: Array, threads: int, *, mixed: bool
) -> Encoder:
    """Return an encoder on the device. Raises RuntimeError if it disagrees with the CPU."""
    from damagemap.learning.encoders.torch_encoder import TorchEncoder

    noise = np.random.default_rng(0).integers(256, size=(2, *samples.shape[1:]), dtype=np.uint8)
    images = np.concatenate([samples[:PROOF_IMAGES], noise])
    encoder = TorchEncoder(backbone, device, threads, mixed=mixed)
    exact = TorchEncoder(backbone, "cpu", threads, mixed=False)
    for result, expected in zip(
        *(each.run(lambda maps, x: maps(x), images) for each in (encoder, exact)), strict=True
    ):
        if not np.linalg.norm(result - expected) < LARGEST_ERROR * np.linalg.norm(expected):
            raise RuntimeError("its results differ from the CPU's")
    return encoder
