"""The pass over the imagery as a GPU would see it: with a network that costs nothing.

Arguments: the inputs as JSON, and the cores to use. Linux only.
"""

import json
import os
import sys
import tempfile
import time
from contextlib import suppress
from typing import Any
from unittest.mock import patch

import numpy as np

import damagemap
from damagemap.learning.encoders.spec import ENCODERS
from damagemap.learning.features.pooling import FeatureLayout


class ReadError(Exception):
    """Ends the run once every building is read."""


class NoNetwork:
    device, precision, warning = "cpu", "none", ""
    batch_pixels = 2**22  # as on CUDA
    buildings = 0

    def run(self, recipe: Any, batch: Any) -> list[Any]:
        NoNetwork.buildings += len(batch.post)
        layout = FeatureLayout(ENCODERS["resnet18"].stage_widths, batch.pre is not None)
        return [np.zeros((len(batch.post), layout.size), np.float16)]


def main(inputs: damagemap.Inputs, cores: int) -> None:
    clocks = []

    def note(stage: str, done: int, total: int) -> None:
        if stage == "Reading buildings" and done in (0, total):
            clocks.append(time.perf_counter())
            if done:
                raise ReadError

    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    with (
        patch("damagemap.learning.features.job.make_encoder", lambda *_: NoNetwork()),
        patch("damagemap.learning.features.job.may_be_accelerated", lambda _: True),
        tempfile.TemporaryDirectory() as out,
        suppress(ReadError),
    ):
        damagemap.map_damage(inputs, out, progress=note)
    print(json.dumps({"seconds": clocks[-1] - clocks[0], "buildings": NoNetwork.buildings}))


if __name__ == "__main__":
    main(damagemap.Inputs.model_validate_json(sys.argv[1]), int(sys.argv[2]))
