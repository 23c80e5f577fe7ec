"""Whole commands beside the release and the peer's network. docs/speed.md holds the results."""

import json
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import pandas as pd
import psutil

from benchmarks import gpu
from benchmarks.accuracy.events import over_the_six
from benchmarks.city import city_run
from benchmarks.command import WORK, print_table, run_parts
from benchmarks.dense_city import dense_city
from benchmarks.study import EVENTS, event_inputs, mean_of, open_study
from damagemap import Inputs
from tiles.scene import open_scene

RUNS = 3
RELEASE = "0f9f5af"
CITY = 105_000  # about so many buildings
HERE = Path(__file__).parent.parent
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


def peer_seconds(inputs: Inputs) -> float:
    sources = open_scene(inputs.post).sources
    return gpu.peer_seconds("cpu", sum(source.width * source.height for source in sources))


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


def _later_commands(code: Path, run: Path, teams: int = 10) -> dict[str, tuple[float, float]]:
    """Time what follows a first map. Returns each command's seconds and peak GB."""
    _timed(code, "review", run)
    sheet = pd.read_csv(run / "review.csv").assign(answer="intact")
    sheet.to_csv(WORK / "answers.csv", index=False)
    export = ["export", run, f"--out={WORK / 'export.zip'}", "--overwrite"]
    return {
        "ten answers": _timed(code, "review", run, f"--answers={WORK / 'answers.csv'}"),
        "a new title": _timed(code, "report", run, "--title=Another"),
        "a field pack": _timed(code, *export, "--format=field-pack", f"--teams={teams}"),
        "the sheet": _timed(code, *export, "--format=pdf"),
        "a table": _timed(code, *export, "--format=csv"),
    }


def in_a_city(data: Path) -> None:
    seconds = []
    # The release sends crews to all that may be damaged, and so refuses fewer than 20 teams.
    for code, out, teams in ((release_checkout(), "old-city-map", 20), (HERE, "city-map", 10)):
        timing = time_command(dense_city(data, CITY), out, code=code)
        print_table([out, *HEADER], [[sum(timing.record["counts"].values()), *timing.cells()]])
        outside = {"outside the blocks": timing.seconds - timing.record["seconds"]["encode"]}
        later = _later_commands(code, WORK / out, teams)
        seconds.append(outside | {name: each[0] for name, each in later.items()})
    old, new = seconds
    print_table(
        ["", "release", "now", "ratio"], ([k, old[k], new[k], new[k] / old[k]] for k in old)
    )


def a_million(data: Path) -> None:
    """Compare a run of a million buildings with one of a tenth, both from stored results."""
    city, million = (_later_commands(HERE, city_run(towns)) for towns in (16, 51))
    rows = ([k, city[k][0], million[k][0], million[k][0] / city[k][0], million[k][1]] for k in city)
    print_table(["", "city", "million", "ratio", "peak GB"], rows)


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
        "million": a_million,
        "float32": against_float32,
    }
    run_parts(__doc__, parts)
