"""Whole commands beside the first release and the peer's network. docs/speed.md holds the
results.
"""

import itertools
import json
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import geopandas as gpd
import pandas as pd
import rasterio
import torch
from affine import Affine

import damagemap
from benchmarks.accuracy.events import over_the_six
from benchmarks.city import city_run
from benchmarks.command import WORK, print_table, run_parts
from benchmarks.study import EVENTS, event_inputs, mean_of, open_study
from damagemap import Inputs, open_run
from damagemap.encoders.torch_encoder import BATCH_PIXELS

TILE_PX, TIMED_TILES = 1024, 4
RUNS = 3
RELEASE = "a39656f"
HERE = Path(__file__).parent.parent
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


@cache
def release_checkout() -> Path:
    folder = WORK / RELEASE
    if not folder.exists():
        subprocess.run(
            ["git", "archive", RELEASE, "-o", WORK / "release.zip"], cwd=HERE, check=True
        )
        shutil.unpack_archive(WORK / "release.zip", folder)
    return folder


def time_command(inputs: Inputs, out: str, model: str | None = None, code: Path = HERE) -> Timing:
    """`map`, or `predict` with the model of an earlier run; from a cold start to the last file."""
    shutil.rmtree(WORK / out, ignore_errors=True)
    job = ["predict", f"--model={WORK / model / 'model.safetensors'}"] if model else ["map"]
    flags = [f"--{name}={value}" for name, value in inputs.model_dump(exclude_none=True).items()]
    command = [sys.executable, "-m", "ui.cli", *job, *flags, f"--out={WORK / out}"]
    start = time.perf_counter()
    peak = int(subprocess.check_output([sys.executable, "-c", MEASURE, *command], cwd=code))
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


def _commands(data: Path) -> dict[str, tuple[Inputs, str, str | None]]:
    marked = event_inputs(data, "michael", "random-100-a")
    bare = event_inputs(data, "michael")
    return {
        "map": (marked, "speed-map", None),
        "predict": (bare, "speed-predict", "speed-map"),
        "map, no footprints": (marked.model_copy(update={"footprints": None}), "speed-find", None),
    }


def against_release(data: Path) -> None:
    from segmentation_models_pytorch import Unet

    network = Unet("efficientnet-b3", encoder_weights=None, classes=3).eval()

    def row(name: str, inputs: Inputs, out: str, model: str | None) -> list[object]:
        # A shared machine's speed drifts, so the two take turns.
        runs = [
            (
                time_command(inputs, f"old-{out}", model and f"old-{model}", release_checkout()),
                time_command(inputs, out, model),
            )
            for _ in range(RUNS)
        ]
        old, new = sorted(runs, key=lambda run: run[0].seconds / run[1].seconds)[len(runs) // 2]
        ratios = (
            f"{seconds / new.seconds:.2f}×"
            for seconds in (old.seconds, forward_seconds(network, inputs.post))
        )
        return [name, *ratios, f"{old.seconds:.1f}", *new.cells()]

    header = ["michael", "as fast as the release", "as the peer", "the release's seconds", *HEADER]
    print_table(header, (row(name, *command) for name, command in _commands(data).items()))


def beside_a_busy_core(data: Path) -> None:
    def row(name: str, command: tuple[Inputs, str, str | None]) -> list[object]:
        alone = time_command(*command).seconds
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
            try:
                return [name, f"{time_command(*command).seconds / alone:.2f}×"]
            finally:
                other.kill()

    print_table(["michael", "as long as alone"], itertools.starmap(row, _commands(data).items()))


def without_network(data: Path) -> None:
    def measured(code: Path, cores: int, batch_pixels: int) -> dict[str, float]:
        script = Path(__file__).with_name("reading_alone.py").read_text(encoding="utf-8")
        arguments = [
            event_inputs(data, "michael").model_dump_json(exclude_none=True),
            str(cores),
            str(batch_pixels),
        ]
        return dict(
            json.loads(
                subprocess.check_output([sys.executable, "-c", script, *arguments], cwd=code)
            )
        )

    for name, code in (("the release", release_checkout()), ("now", HERE)):
        one = measured(code, 1, BATCH_PIXELS["cuda"])
        two = measured(code, 2, BATCH_PIXELS["cuda"])
        print(
            f"{name}: {one['cpu_ms']:.2f} ms of CPU a building; two cores give "
            f"{one['seconds'] / two['seconds']:.2f}× one; batches are {two['full']:.0%} full",
            flush=True,
        )


def large_sheet(data: Path) -> None:
    folder = city_run()
    seconds = []
    for write in (
        lambda: damagemap.report(folder),
        lambda: damagemap.export(folder, "pdf", WORK / "city.pdf", overwrite=True),
    ):
        start = time.perf_counter()
        write()
        seconds.append(time.perf_counter() - start)
    print(
        f"The sheet takes {seconds[1] / seconds[0]:.2f}× the {seconds[0]:.0f} s of the "
        f"other outputs"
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
    def f1(precision: str, event: str) -> float:
        study = open_study(data, event, precision=precision)
        return mean_of([study.learn_and_score(labels) for labels in study.draws("random-20")])["f1"]

    print_table(
        ["F1, random-20", *EVENTS, "mean"],
        (over_the_six(p, partial(f1, p)) for p in ("auto", "float32")),
    )


if __name__ == "__main__":
    parts = {
        "release": against_release,
        "reading": without_network,
        "busy": beside_a_busy_core,
        "tenfold": tenfold,
        "sheet": large_sheet,
        "float32": against_float32,
    }
    run_parts(__doc__, parts)
