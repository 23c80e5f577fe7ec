"""Whole commands beside the release and the peer's network. docs/speed.md holds the results."""

import json
import re
import shutil
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import psutil
import torch

import damagemap
from benchmarks.accuracy.events import over_the_six
from benchmarks.city import city_run
from benchmarks.command import WORK, print_table, run_parts
from benchmarks.dense_city import dense_city
from benchmarks.study import EVENTS, event_inputs, mean_of, open_study
from damagemap import Inputs
from damagemap.commands.viewer import ServedRun
from damagemap.commands.viewer.new_runs import start_unmapped
from damagemap.inputs.event import open_event
from damagemap.results.snapshot import Asking
from damagemap.run.retraining import retrain
from tiles.scene import open_scene

TILE_PX, TIMED_TILES = 1024, 4
RUNS = 3
RELEASE = "1d8782e"
HERE = Path(__file__).parent.parent
TOWN, SMALL_CITY, CITY = 3000, 10_500, 105_000  # about so many buildings
LOCK_SAMPLES_A_SECOND = 200
RATIOS = ["as fast as the release", "as the peer", "the release's seconds"]
SHORT_HEADER = ["command", RATIOS[0], RATIOS[2], "seconds"]
HEADER = ["seconds", "km² a minute", "peak GB", "seconds by stage"]


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_gb: float
    record: dict[str, Any]

    def cells(self) -> list[str]:
        seconds = self.record["seconds"]
        seconds = seconds | {"write and exit": self.seconds - sum(seconds.values())}
        stages = ", ".join(f"{name} {s:.1f}" for name, s in seconds.items())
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
    seconds, peak_gb = _timed(code, *job, *flags, f"--out={WORK / out}")
    return Timing(seconds, peak_gb, json.loads((WORK / out / "run.json").read_bytes()))


def _timed(code: Path, *arguments: object) -> tuple[float, float]:
    """Run a command of the code in this folder. Returns its seconds, and its peak GB."""
    command = [sys.executable, "-m", "ui.cli", *map(str, arguments)]
    start, peak = time.perf_counter(), 0
    with psutil.Popen(
        command, cwd=code, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        while process.poll() is None:
            with suppress(psutil.Error):  # a process may end meanwhile
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in family))
            with suppress(psutil.TimeoutExpired):
                process.wait(0.1)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - start, peak / 2**30


@cache
def _peer() -> Callable[[torch.Tensor], object]:
    from segmentation_models_pytorch import Unet

    network: torch.nn.Module = Unet("efficientnet-b3", encoder_weights=None, classes=3)
    return network.eval()


def peer_seconds(inputs: Inputs) -> float:
    """Time the peer's forward pass alone. It ignores what a tile shows, so a few stand for all."""
    tile, seconds = torch.rand(1, 3, TILE_PX, TILE_PX), []
    with torch.inference_mode():
        for _ in range(1 + TIMED_TILES):
            start = time.perf_counter()
            _peer()(tile)
            seconds.append(time.perf_counter() - start)
    pixels = sum(source.width * source.height for source in open_scene(inputs.post).sources)
    return pixels / TILE_PX**2 * sum(seconds[1:]) / TIMED_TILES


def _commands(data: Path) -> dict[str, tuple[Inputs, str, str | None]]:
    marked = event_inputs(data, "michael", "random-20-b")
    bare = event_inputs(data, "michael")
    return {
        "map": (marked, "speed-map", None),
        "predict": (bare, "speed-predict", "speed-map"),
    }


def _beside_release(
    name: str, inputs: Inputs, out: str, model: str | None, runs: int
) -> list[object]:
    # A shared machine's speed drifts, so the two take turns.
    turns = [
        (
            time_command(inputs, f"old-{out}", model and f"old-{model}", release_checkout()),
            time_command(inputs, out, model),
        )
        for _ in range(runs)
    ]
    old, new = sorted(turns, key=lambda turn: turn[0].seconds / turn[1].seconds)[runs // 2]
    ratios = (f"{seconds / new.seconds:.2f}×" for seconds in (old.seconds, peer_seconds(inputs)))
    return [name, *ratios, f"{old.seconds:.1f}", *new.cells()]


def _short_command(name: str, arguments: Callable[[str], list[object]], runs: int) -> list[object]:
    """Time a command in turns. `arguments` gets the prefix of the release's folders, or none."""
    turns = [
        (_timed(release_checkout(), *arguments("old-"))[0], _timed(HERE, *arguments(""))[0])
        for _ in range(runs)
    ]
    old, new = sorted(turns, key=lambda turn: turn[0] / turn[1])[runs // 2]
    return [name, f"{old / new:.2f}×", f"{old:.1f}", f"{new:.1f}"]


def against_release(data: Path) -> None:
    rows = (_beside_release(name, *each, runs=RUNS) for name, each in _commands(data).items())
    print_table(["michael", *RATIOS, *HEADER], rows)
    csv = ["--format=csv", f"--out={WORK / 'speed.csv'}", "--overwrite"]
    commands: dict[str, Callable[[str], list[object]]] = {
        "review": lambda old: ["review", WORK / f"{old}speed-map"],
        "export": lambda old: ["export", WORK / f"{old}speed-map", *csv],
    }
    print_table(SHORT_HEADER, (_short_command(*each, RUNS) for each in commands.items()))


def without_footprints(data: Path) -> None:
    inputs = event_inputs(data, "michael", "random-20-b", footprints=None)
    row = _beside_release("map, no footprints", inputs, "speed-find", None, runs=1)
    print_table(["michael", *RATIOS, *HEADER], [row])


def six_in_a_batch(data: Path) -> None:
    inputs = {name: event_inputs(data, name, "random-20-b") for name in EVENTS}
    events = {name: each.model_dump(exclude_none=True) for name, each in inputs.items()}
    (WORK / "six.yaml").write_text(json.dumps({"events": events}), encoding="utf-8")

    def arguments(old: str) -> list[object]:
        shutil.rmtree(WORK / f"{old}six", ignore_errors=True)
        return ["batch", WORK / "six.yaml", f"--out={WORK / f'{old}six'}"]

    print_table(SHORT_HEADER, [_short_command("batch", arguments, runs=1)])


def _viewer_seconds(inputs: Inputs, out: str) -> tuple[float, float]:
    """Press Update map. Returns the time to the first question, and to the last file."""
    shutil.rmtree(WORK / out, ignore_errors=True)
    start_unmapped(WORK / out, open_event(inputs, 0.5), "Project")
    opened, start = ServedRun(WORK / out), time.perf_counter()
    first: list[float] = []

    def ask_once(*_: object) -> None:
        if not first and opened.view.is_mapped and opened.view.to_review(1, Asking()):
            first.append(time.perf_counter() - start)

    retrain(opened, None, ask_once)
    ask_once()
    opened.save()
    return first[0], time.perf_counter() - start


def in_a_city(data: Path) -> None:
    town, small, city = (dense_city(data, size) for size in (TOWN, SMALL_CITY, CITY))
    _viewer_seconds(town, "town-map")  # it pays for the imports, as a server that is running has
    in_town, (first, whole) = (
        _viewer_seconds(town, "town-map")[0],
        _viewer_seconds(city, "city-map"),
    )
    stages = time_command(city, "old-city-map", code=release_checkout()).record["seconds"]
    old_whole = sum(stages.values()) - stages["open"]
    print(
        f"First question: {first:.1f} s; {in_town:.1f} s in the town; "
        f"{old_whole - stages['write']:.1f} s in the release. "
        f"Whole run: {whole:.1f} s; {old_whole:.1f} s in the release.",
        flush=True,
    )
    small, city = (each.model_copy(update={"marks": None}) for each in (small, city))
    old = time_command(city, "old-city-predict", "old-city-map", release_checkout())
    new, tenth = (
        time_command(city, "city-predict", "city-map"),
        time_command(small, "tenth", "city-map"),
    )
    ratios = (f"{seconds / new.seconds:.2f}×" for seconds in (old.seconds, peer_seconds(city)))
    print_table(
        ["city", *RATIOS, *HEADER], [["predict", *ratios, f"{old.seconds:.1f}", *new.cells()]]
    )
    large, few = (sum(each.record["counts"].values()) for each in (new, tenth))
    print(
        f"{large:,} buildings against {few:,}: time {new.seconds / tenth.seconds:.1f}×, "
        f"memory {new.peak_gb / tenth.peak_gb:.2f}×"
    )


def growth_without_footprints(data: Path) -> None:
    timings = []
    for size in (SMALL_CITY // 10, SMALL_CITY):
        inputs = dense_city(data, size).model_copy(update={"footprints": None})
        timings.append(time_command(inputs, f"find-{size}"))
    print_table(
        ["outlines", "km²", *HEADER],
        ([sum(t.record["counts"].values()), t.record["area_km2"], *t.cells()] for t in timings),
    )


def without_network(data: Path) -> None:
    inputs, profile = dense_city(data, 3 * SMALL_CITY), WORK / "lock.txt"
    command = [sys.executable, "-m", "benchmarks.reading_alone", inputs.model_dump_json()]
    one, two = (json.loads(subprocess.check_output([*command, n], cwd=HERE)) for n in "12")
    print(f"Two cores read {one['seconds'] / two['seconds']:.2f}× as fast as one: {one}, {two}")
    spy = [str(Path(sys.executable).with_name("py-spy")), "record", "--gil", "--subprocesses"]
    spy += [
        "--nonblocking",
        "--format=raw",
        f"--rate={LOCK_SAMPLES_A_SECOND}",
        f"--output={profile}",
    ]
    subprocess.run([*spy, "--", *command, "2"], cwd=HERE, check=False, capture_output=True)
    samples = Counter[str]()
    for line in profile.read_text(encoding="utf-8").splitlines():
        if "blocks/runner.py" in line or "loky/" in line:
            samples[re.findall(r"process (\d+)", line)[-1]] += int(line.rpartition(" ")[2])
    for process, count in sorted(samples.items(), key=lambda each: int(each[0])):
        lock_ms = 1000 * count / LOCK_SAMPLES_A_SECOND / two["buildings"]
        print(f"Process {process} holds its lock for {lock_ms:.2f} ms for each of all buildings")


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
        "no-footprints": without_footprints,
        "batch": six_in_a_batch,
        "city": in_a_city,
        "finding": growth_without_footprints,
        "reading": without_network,
        "sheet": large_sheet,
        "float32": against_float32,
    }
    run_parts(__doc__, parts)
