"""On real, labelled imagery. DAMAGEMAP_DATA names the folder that holds xbd/."""

import os
from pathlib import Path

import pytest

import damagemap
from benchmarks.study import event_inputs, truth_file

DATA = Path(os.environ.get("DAMAGEMAP_DATA", Path(__file__).parents[3] / "shared"))
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not (DATA / "xbd").is_dir(), reason="no labelled events at hand"),
]


@pytest.mark.parametrize(
    ("event", "measure", "least"),
    [
        ("santa-rosa", "f1", {"random-100-a": 0.93, "random-20-a": 0.90}),
        ("michael", "ap", {"random-100-a": 0.35}),
    ],
)
def test_the_defaults_map_a_real_disaster(event, measure, least, tmp_path):
    for marks, floor in least.items():
        run = damagemap.map_damage(event_inputs(DATA, event, marks), tmp_path, overwrite=True)
        assert damagemap.evaluate(tmp_path, truth_file(DATA, event))[measure] >= floor
        assert run.counts["not_assessed"] < 0.02 * sum(run.counts.values())


def test_truth_given_as_marks_is_read_as_graded():
    assert (
        "668 damaged and 2,306 intact" in damagemap.inspect_file(truth_file(DATA, "santa-rosa"))[-1]
    )
