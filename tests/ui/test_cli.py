import json
import re
import subprocess
import sys

import geopandas as gpd
import numpy as np
import pytest
from typer.testing import CliRunner

import damagemap
from tests.programs import command, flags
from tests.towns import changed, fill_in, points_on, truth_of
from ui.cli import app


def test_help_does_not_import_torch():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "ui.cli", "--help"], capture_output=True
    )
    assert b"evaluate" in done.stdout
    assert b"typer" in done.stderr
    assert b"torch" not in done.stderr


@pytest.mark.slow
def test_map_then_evaluate(inputs, tmp_path):
    mapped = command("map", *flags(inputs), "--learner", "nsu", "--out", tmp_path)
    assert "unchecked model estimate" in mapped.stdout
    assert "Reading buildings" in mapped.stderr
    scores = json.loads(command("evaluate", tmp_path, "--truth", truth_of(inputs), "--json").stdout)
    assert scores["ap"] > 0.95
    assert (
        scores["buildings"] == (damagemap.open_run(tmp_path).buildings()["source"] == "model").sum()
    )


@pytest.mark.slow
def test_bad_input_gives_one_line_and_status_2(inputs, tmp_path):
    done = command(
        "map", *flags(changed(inputs, marks=tmp_path / "[red].csv")), "--out", tmp_path / "r"
    )
    assert done.returncode == 2
    assert done.stderr == f"Error: {tmp_path / '[red].csv'}: no such file. Check the path.\n"
    assert not list(tmp_path.iterdir())


def test_inspect_tells_of_each_file(inputs, town, tmp_path):
    done = command("inspect", tmp_path / "lost.tif", inputs.post, truth_of(inputs))
    assert done.returncode == 2
    assert "lost.tif: no such file" in done.stderr
    assert "0.50 m pixels" in done.stdout
    assert f"{town.damaged.sum()} damaged and {(~town.damaged).sum()} intact" in done.stdout


def test_every_public_name_exists():
    assert all(getattr(damagemap, name).__name__ == name for name in damagemap.__all__)


@pytest.mark.slow
def test_from_change_through_review_and_an_update_to_a_crew_list(inputs, town, tmp_path):
    run = tmp_path / "run"

    def said(*arguments):
        done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.stdout

    assert "damagemap review" in said(
        "change",
        *flags(changed(inputs, marks=None)),
        "--learner=nsu",
        "--title=Storm",
        "--out",
        run,
    )
    said("review", run, "--size=12")
    assert re.search(
        r"(?s)\d+ to \d+.*count, for a count within",
        said("review", run, "--answers", fill_in(run / "review.csv", town)),
    )
    rows = np.flatnonzero(town.damaged)
    files = [points_on(town, rows[part::8], tmp_path / f"{part}.geojson") for part in (0, 1)]
    assert "Since version 1" in said("update", run, "--marks", files[0], "--marks", files[1])
    assert gpd.read_file(run / "damage.gpkg", layer="evidence")["file"].nunique() == 2  # no sheet's
    said("export", run, "--format=gpx", "--only=damaged", "--out", tmp_path / "crew.gpx")
    assert (
        len(gpd.read_file(tmp_path / "crew.gpx", layer="waypoints"))
        == damagemap.open_run(run).counts["damaged"]
    )


@pytest.mark.slow
def test_progress_json_gives_only_objects_on_stderr(run, tmp_path):
    arguments = ["export", str(run.folder), "--format=zip", f"--out={tmp_path / 'a.zip'}"]
    done = CliRunner().invoke(app, [*arguments, "--progress=json"], catch_exceptions=False)
    *steps, result = map(json.loads, done.stderr.splitlines())
    assert {"type": "progress", "stage": "Clipping the imagery", "done": 1, "total": 2} in steps
    assert result == {"type": "result", "file": str(tmp_path / "a.zip")}
    done = CliRunner().invoke(app, ["inspect", "lost.tif", "--progress=json"])
    assert json.loads(done.stderr)["fix"] == "Check the path"


def test_a_flag_given_twice_is_refused_unless_it_adds(tmp_path):
    twice = CliRunner().invoke(app, ["report", str(tmp_path), "--title=A", "--title", "B"])
    assert "--title: is given twice" in str(twice.exception)
    adding = CliRunner().invoke(app, ["report", str(tmp_path), *["--population=a"] * 2])
    assert "holds no finished run" in str(adding.exception)
