"""`map`'s pass over the imagery, with a network that costs nothing. It runs on the release too.

Arguments: the inputs as JSON, the cores to use, and the pixels of a batch. Linux only.
"""

import json
import os
import sys
import tempfile
import time
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import numpy as np

import damagemap


class ReadError(Exception):
    """Ends the run once every building is read."""


class NoNetwork:
    device = "cpu"
    precision = "none"
    warning = ""
    batch_pixels = int(sys.argv[3])

    def run(self, recipe: Any, batch: Any, *more: Any) -> list[Any]:
        count, rows, columns, _ = (batch if more else batch[0]).shape  # the release passes a list
        sizes.append(count * rows * columns)
        return [np.zeros((count, 1928), np.float16)]


def note(stage: str, done: int, total: int) -> None:
    if stage == "Reading buildings" and done in (0, total):
        clocks.append((time.perf_counter(), time.process_time()))
        if done:
            raise ReadError


sizes: list[int] = []
clocks: list[tuple[float, float]] = []
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(sys.argv[2])])
inputs = damagemap.Inputs(**json.loads(sys.argv[1]))
inputs = inputs.model_copy(
    update={"marks": str(Path(inputs.post).with_name("marks") / "random-20-a.geojson")}
)
map_damage = damagemap.map_damage
for name, module in list(sys.modules.items()):
    if name.startswith("damagemap.") and hasattr(module, "make_encoder"):
        vars(module)["make_encoder"] = lambda *_: NoNetwork()
    if name == "damagemap.pipeline":
        vars(module)["loading_libraries"] = nullcontext
with tempfile.TemporaryDirectory() as out, suppress(ReadError):
    map_damage(inputs, out, progress=note)
seconds, cpu_s = np.subtract(clocks[-1], clocks[0])
batches = np.ceil(np.array(sizes) / NoNetwork.batch_pixels).sum()
print(
    json.dumps(
        {
            "seconds": seconds,
            "cpu_ms": 1000 * cpu_s / (sum(sizes) / 96**2),
            "full": sum(sizes) / NoNetwork.batch_pixels / batches,
        }
    )
)
