"""Whole commands beside the peer's network, in one run. docs/speed.md holds the results."""

import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import geopandas as gpd
import pandas as pd
import rasterio
import torch
import torchvision
from affine import Affine

from benchmarks.command import WORK, print_table, run_parts
from benchmarks.study import DRAWS, EVENTS, PROTOCOLS, event_inputs, mean_of, open_study
from damagemap import Inputs, open_run

TILE_PX, TIMED_TILES = 1024, 4
RUNS = 3
COPIES, COPY_STEP_DEGREES = 10, 0.35
# A child's peak memory starts from its parent's, so a small parent stands in between.
MEASURE = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], check=True, capture_output=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)
HEADER = ["seconds", "km² a minute", "peak GB", "seconds by stage"]


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_gb: float
    record: dict[str, Any]

    def cells(self) -> list[str]:
        stages = ", ".join(f"{name} {s:.1f}" for name, s in self.record["seconds"].items())
        speed = 60 * self.record["area_km2"] / self.seconds
        return [f"{self.seconds:.1f}", f"{speed:.0f}", f"{self.peak_gb:.2f}", stages]


def time_command(inputs: Inputs, out: str, model: str | None = None) -> Timing:
    """`map`, or `predict` with the model of an earlier run; from a cold start to the last file."""
    shutil.rmtree(WORK / out, ignore_errors=True)
    job = ["predict", f"--model={WORK / model / 'model.safetensors'}"] if model else ["map"]
    flags = [f"--{name}={value}" for name, value in inputs.model_dump(exclude_none=True).items()]
    command = [sys.executable, "-m", "ui.cli", *job, *flags, f"--out={WORK / out}"]
    start = time.perf_counter()
    peak = int(subprocess.check_output([sys.executable, "-c", MEASURE, *command]))
    peak_gb = peak / (2**30 if sys.platform == "darwin" else 2**20)
    return Timing(time.perf_counter() - start, peak_gb, open_run(WORK / out).record)


def forward_seconds(network: Callable[[torch.Tensor], object], *scenes: str | None) -> float:
    """The forward pass alone. It ignores what a tile shows, so a few stand for all."""
    tile, seconds = torch.rand(1, 3, TILE_PX, TILE_PX), []
    with torch.inference_mode():
        for _ in range(1 + TIMED_TILES):
            start = time.perf_counter()
            network(tile)
            seconds.append(time.perf_counter() - start)
    tiles = sum(len(list(Path(str(scene)).glob("*.tif"))) for scene in scenes)
    return tiles * sum(seconds[1:]) / TIMED_TILES


def against_peer(data: Path) -> None:
    from segmentation_models_pytorch import Unet

    marked, bare = (event_inputs(data, "michael", marks) for marks in ("random-100-a", None))
    without = {"footprints": None}
    network = Unet("efficientnet-b3", encoder_weights=None, classes=3).eval()
    commands: dict[str, tuple[Inputs, str, str | None]] = {
        "map": (marked, "speed-map", None),
        "predict": (bare, "speed-predict", "speed-map"),
        "map, no footprints": (marked.model_copy(update=without), "speed-find", None),
        "predict, no footprints": (bare.model_copy(update=without), "speed-predict", "speed-find"),
    }
    # A shared machine's speed drifts, so each run is set against the peer just before and after it.
    before, rows = forward_seconds(network, bare.post), []
    for name, command in commands.items():
        runs = []
        for _ in range(RUNS if name.startswith("predict") else 1):
            timing, after = time_command(*command), forward_seconds(network, bare.post)
            runs.append(((before + after) / 2 / timing.seconds, timing))
            before = after
        runs.sort(key=lambda run: run[0])
        ratio, median = runs[len(runs) // 2]
        each = ", ".join(f"{ratio:.1f}×" for ratio, _ in runs)
        rows.append([name, f"{ratio:.1f}×", each, f"{ratio * median.seconds:.0f}", *median.cells()])
    print_table(["michael", "as fast as the peer", "each run", "peer's seconds", *HEADER], rows)


def against_plain_resnet(data: Path) -> None:
    inputs = event_inputs(data, "santa-rosa", "random-100-a")
    to_stage_3 = torch.nn.Sequential(*list(torchvision.models.resnet18().children())[:7]).eval()
    plain, timing = (
        forward_seconds(to_stage_3, inputs.pre, inputs.post),
        time_command(inputs, "speed-sr"),
    )
    print(f"An eager ResNet-18 to stage 3 over both dates of santa-rosa: {plain:.0f} s")
    print_table(
        ["", "of its time", *HEADER], [["map", f"{timing.seconds / plain:.2f}×", *timing.cells()]]
    )


def _multiplied(inputs: Inputs) -> Inputs:
    """Copies of the event side by side, as files of their own."""
    folder = WORK / "tenfold"
    steps = [(i % 3 * COPY_STEP_DEGREES, i // 3 * COPY_STEP_DEGREES) for i in range(COPIES)]
    for date in ("pre", "post"):
        (folder / date).mkdir(parents=True, exist_ok=True)
        for file in Path(getattr(inputs, date)).glob("*.tif"):
            for number, step in enumerate(steps):
                copy = shutil.copyfile(file, folder / date / f"{number}-{file.name}")
                with rasterio.open(copy, "r+", IGNORE_COG_LAYOUT_BREAK="YES") as raster:
                    raster.transform = Affine.translation(*step) * raster.transform
    footprints = gpd.read_file(inputs.footprints)
    copies = [footprints.set_geometry(footprints.translate(*step)) for step in steps]
    pd.concat(copies, ignore_index=True).to_file(folder / "footprints.gpkg")
    places = {"pre": "pre", "post": "post", "footprints": "footprints.gpkg"}
    return inputs.model_copy(update={key: str(folder / name) for key, name in places.items()})


def tenfold(data: Path) -> None:
    small = event_inputs(data, "michael", "random-100-a")
    large, rows = _multiplied(small), []
    for name, model in (("map", None), ("predict", "scale-map-1")):
        one, ten = (
            time_command(
                inputs.model_copy(update={"marks": None} if model else {}),
                f"scale-{name}-{n}",
                model,
            )
            for n, inputs in ((1, small), (COPIES, large))
        )
        growth = f"time {ten.seconds / one.seconds:.1f}×, memory {ten.peak_gb / one.peak_gb:.2f}×"
        rows += [[f"{name}, michael", "", *one.cells()], [f"{name}, tenfold", growth, *ten.cells()]]
    print_table(["", "growth", *HEADER], rows)


def against_float32(data: Path) -> None:
    def row(event: str, precision: str) -> list[object]:
        study = open_study(data, event, precision=precision)
        each = {
            p: mean_of([study.learn_and_score(study.marks(f"{p}-{d}")) for d in DRAWS])
            for p in PROTOCOLS
        }
        shown = (mean_of(list(each.values())), each["random-100"])
        return [event, study.store.precision, *(f"{s['ap']:.3f} / {s['f1']:.3f}" for s in shown)]

    print_table(
        ["AP / F1", "precision", "five protocols", "random-100"],
        (row(e, p) for e in EVENTS for p in ("auto", "float32")),
    )


if __name__ == "__main__":
    parts = {"peer": against_peer, "resnet": against_plain_resnet, "tenfold": tenfold}
    run_parts(__doc__, parts | {"float32": against_float32})
