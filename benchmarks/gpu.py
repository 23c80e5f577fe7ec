"""What this machine's GPU gives, on a made-up town. It needs no data and no download.

Without a GPU, the same path runs with a network that costs nothing: that is what a GPU waits for.
"""

import itertools
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
import torchvision
from safetensors.torch import save_file

import damagemap
from benchmarks.command import print_table
from damagemap.inputs.synthetic_town import draw_town, save_town
from damagemap.learning.encoders.devices import present_device
from damagemap.learning.encoders.spec import ENCODERS, Encoder
from damagemap.learning.features import job
from damagemap.learning.features.pooling import FeatureLayout

TOWN_PX, PEER_TILE_PX, PEER_TILES = 4096, 1024, 2


class NoNetwork:
    """Gives noise for features, at once."""

    device, precision, warning = "cpu", "none", ""
    batch_pixels = 2**22  # as on CUDA

    def run(self, recipe: Any, batch: Any) -> list[Any]:
        layout = FeatureLayout(ENCODERS["resnet18"].stage_widths, batch.pre is not None)
        return [np.random.default_rng().random((len(batch.post), layout.size), np.float32)]


class Timed:
    """An encoder that notes when it is at work."""

    def __init__(self, encoder: Encoder | NoNetwork, spans: list[tuple[float, float]]) -> None:
        self._encoder, self._spans = encoder, spans

    def __getattr__(self, name: str) -> Any:
        return getattr(self._encoder, name)

    def run(self, recipe: Any, batch: Any) -> Any:
        start, result = time.perf_counter(), self._encoder.run(recipe, batch)
        self._spans.append((start, time.perf_counter()))
        return result


def busy_seconds(spans: list[tuple[float, float]]) -> float:
    """Return how long at least one span lasted."""
    ends = itertools.accumulate((end for _, end in sorted(spans)), max, initial=0.0)
    return sum(
        max(end - max(start, done), 0)
        for (start, end), done in zip(sorted(spans), ends, strict=False)
    )


def peer_seconds(device: str, pixels: int) -> float:
    """Time the forward pass of the peer's U-Net over this many pixels."""
    from segmentation_models_pytorch import Unet

    network = Unet("efficientnet-b3", encoder_weights=None, classes=3).eval().to(device)
    tile, seconds = torch.rand(1, 3, PEER_TILE_PX, PEER_TILE_PX, device=device), []
    with torch.inference_mode():
        for _ in range(1 + PEER_TILES):
            start = time.perf_counter()
            network(tile).cpu()
            seconds.append(time.perf_counter() - start)
    return pixels / PEER_TILE_PX**2 * float(np.mean(seconds[1:]))


def main(folder: Path) -> None:
    device, spans = present_device("auto"), list[tuple[float, float]]()
    inputs = save_town(draw_town(TOWN_PX), folder / "town")
    # Random weights take as long as trained ones.
    save_file(torchvision.models.resnet18().state_dict(), folder / "model.safetensors")
    real: Callable[..., Encoder] = vars(job)["make_encoder"]

    def timed(*arguments: Any) -> Timed:
        return Timed(NoNetwork() if device == "cpu" else real(*arguments), spans)

    with ExitStack() as stack:
        stack.enter_context(patch.object(job, "make_encoder", timed))
        stack.enter_context(patch.object(job, "may_be_accelerated", lambda _: True))
        settings, start = damagemap.Settings(weights=str(folder)), time.perf_counter()
        run = damagemap.map_damage(inputs, folder / "run", settings=settings)
    whole, seconds, count = (
        time.perf_counter() - start,
        run.record["seconds"],
        sum(run.counts.values()),
    )
    print(f"{device}, {run.record['precision']}: {count:,} buildings in {whole:.1f} s")
    print(f"{count / seconds['encode']:,.0f} buildings a second while reading")
    print(f"The device was busy for {busy_seconds(spans) / seconds['encode']:.0%} of that time")
    print_table(["stage", "seconds"], seconds.items())
    if device != "cpu":
        on_cpu = settings.model_copy(update={"device": "cpu", "precision": "float32"})
        again = damagemap.predict(
            run.folder / "model.safetensors",
            inputs.without_marks(),
            folder / "cpu",
            settings=on_cpu,
        )
        difference = (run.buildings()["model_prob"] - again.buildings()["model_prob"]).abs()
        print(f"Against the CPU, chances differ by {difference.mean():.4f} on average")
    if find_spec("segmentation_models_pytorch"):
        print(f"The peer's network alone takes {peer_seconds(device, TOWN_PX**2):.1f} s here")
    else:
        print('For the peer\'s network, install "damagemap[benchmarks]"')


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
