"""On real, labelled imagery. DAMAGEMAP_DATA names the folder that holds xbd/."""

import os
import shutil
from pathlib import Path

import geopandas as gpd
import pytest

import damagemap
from benchmarks.study import event_inputs, truth_file
from damagemap.commands.viewer import ServedRun
from tests.browsing import confirm_the_rest, new_page, on_card, serving, without_map_tiles
from ui.viewer.registry import run_id

DATA = Path(os.environ.get("DAMAGEMAP_DATA", Path(__file__).parents[3] / "shared"))
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not (DATA / "xbd").is_dir(), reason="no labelled events at hand"),
]


@pytest.fixture(scope="module")
def mapped(tmp_path_factory):
    """Maps an event. Its features are kept from one call to the next."""
    folder = tmp_path_factory.mktemp("events")
    return lambda event, marks: damagemap.map_damage(
        event_inputs(DATA, event, marks), folder / event, overwrite=True
    )


@pytest.mark.parametrize(
    ("event", "measure", "least"),
    [
        ("santa-rosa", "f1", {"random-100-a": 0.93, "random-20-a": 0.90}),
        ("michael", "ap", {"random-100-a": 0.35}),
    ],
)
def test_the_defaults_map_a_real_disaster(event, measure, least, mapped):
    for marks, floor in least.items():
        run = mapped(event, marks)
        assert damagemap.evaluate(run, truth_file(DATA, event))[measure] >= floor
        assert run.counts["not_assessed"] < 0.02 * sum(run.counts.values())


def test_240_buildings_are_settled_with_60_clicks(mapped, browser, tmp_path):
    run = mapped("santa-rosa", "random-20-a")
    truth = gpd.read_file(truth_file(DATA, "santa-rosa"))
    ruins = truth[truth["subtype"].isin(["destroyed", "major-damage"])].make_valid().union_all()
    is_damaged = run.buildings().representative_point().to_crs(truth.crs).within(ruins).to_numpy()
    folders = [shutil.copytree(run.folder, tmp_path / name) for name in ("desk", "phone")]
    with serving("--runs", tmp_path) as address:
        for folder, size in zip(folders, ((1366, 768), (390, 844)), strict=True):
            page, clicks = without_map_tiles(new_page(browser, *size)), 2
            page.goto(f"{address}?run={run_id(folder)}")
            page.wait_for_selector("#legend b", state="attached")
            page.click("#review")
            on_card(page)
            page.click("#layout")
            while len(said := ServedRun(folder).view.shown.labels.answers) < 240:
                page.wait_for_selector("#card.grid:not(.waiting)")
                with page.expect_response("**/answers/review"):
                    clicks += confirm_the_rest(page, is_damaged)[1]
            print(f"{folder.name}: {len(said)} buildings, {clicks} clicks")
            assert clicks <= 60 * len(said) / 240


def test_truth_given_as_marks_is_read_as_graded():
    assert (
        "668 damaged and 2,306 intact" in damagemap.inspect_file(truth_file(DATA, "santa-rosa"))[-1]
    )
