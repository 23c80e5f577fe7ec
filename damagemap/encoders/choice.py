"""Choose how to run the backbone. torch is imported late, because that takes seconds."""

from damagemap.encoders.devices import choose_device
from damagemap.encoders.interface import Encoder
from damagemap.encoders.spec import Backbone
from tiles.grid import Array


def make_encoder(
    backbone: Backbone, device: str, precision: str, samples: Array, threads: int, callers: int = 1
) -> Encoder:
    """On a CPU, int8 if it agrees with float32 on the sample images; else torch.

    `callers` threads will use it at once. int8 splits the cores among them; torch takes turns.
    """
    device = choose_device(device)
    if device == "cpu" and precision == "auto" and len(samples):
        from damagemap.encoders.int8 import calibrated_encoder

        if encoder := calibrated_encoder(backbone, samples, max(1, threads // callers)):
            return encoder
    from damagemap.encoders.torch_encoder import TorchEncoder

    return TorchEncoder(backbone, device, threads, mixed=device == "cuda" and precision == "auto")
