"""A command's changes all happen or none, and what the run was told is never read anew."""

import errno
import shutil
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from filelock import FileLock

import damagemap
from damagemap import InputError, Reading, Settings
from damagemap.commands.viewer import Click, ServedRun
from damagemap.commands.viewer.new_runs import start_unmapped
from damagemap.core.notices import collected_warnings, warn
from damagemap.core.progress import silent
from damagemap.inputs.event import open_event
from damagemap.outputs import publish
from damagemap.run.retraining import retrain
from tests.people import answer, looking
from tests.towns import changed, points_on, probabilities

pytestmark = pytest.mark.slow


@pytest.fixture
def run(cloudy_quick_run, tmp_path):
    return damagemap.open_run(shutil.copytree(cloudy_quick_run.folder, tmp_path / "run"))


def content(folder):
    files = (
        file
        for file in folder.rglob("*")
        if file.is_file() and not {"cache", "state"} & set(file.parts)
    )
    return {file: file.read_bytes() for file in files if not file.name.endswith(".lock")}


def test_retraining_keeps_how_a_file_was_read_and_changes_nothing(run, town, tmp_path):
    rows = [*np.flatnonzero(town.damaged)[:15], *np.flatnonzero(~town.damaged)[:15]]
    placards = points_on(town, rows, tmp_path / "p.gpkg", placard=["red"] * 15 + ["yellow"] * 15)
    reading = Reading(grade_column="placard", damaged_values="red,yellow")
    damagemap.update(run.folder, field_marks=placards, reading=reading)
    before, opened = content(run.folder), ServedRun(run.folder)
    retrain(opened, None, silent)
    opened.save()
    assert content(run.folder) == before
    assert set(opened.as_run().buildings()["status"][rows]) == {"damaged"}


def test_pairs_are_still_learned_from_after_answers(inputs, town, tmp_path):
    rng, uids = np.random.default_rng(0), town.truth()["uid"].to_numpy()
    groups = [uids[town.damaged]] * 25 + [uids[~town.damaged]] * 275
    pairs = pd.DataFrame(
        [rng.choice(group, 2, replace=False) for group in groups], columns=["a", "b"]
    )
    pairs.to_csv(tmp_path / "pairs.csv", index=False)
    given = changed(inputs, marks=None, pairs=tmp_path / "pairs.csv")
    settings = Settings(learner="nsu", prior=0.2)
    opened = ServedRun(damagemap.map_damage(given, tmp_path / "run", settings=settings).folder)
    (tmp_path / "pairs.csv").unlink()
    before = opened.view.assessment.findings.probability
    for row in (*np.flatnonzero(town.damaged)[:6], *np.flatnonzero(~town.damaged)[:4]):
        answer(opened, row, "damaged" if town.damaged[row] else "intact")
    retrain(opened, None, silent)
    assert (opened.view.shown.verdicts[~town.damaged] == 1).sum() == 0
    assert np.corrcoef(before, opened.view.assessment.findings.probability)[0, 1] > 0.98


def test_a_command_that_fails_changes_nothing(run, town, tmp_path, monkeypatch):
    table = gpd.read_file(run.folder / "damage.gpkg", layer="buildings")
    table.loc[table["status"] == "not_damaged", "grade"] = "destroyed"
    table.to_file(tmp_path / "edited.gpkg", layer="buildings")
    (tmp_path / "cut.tif").write_bytes(b"II*\0")
    before = content(run.folder)
    with pytest.raises(InputError, match=r"cut\.tif"):
        damagemap.update(run.folder, post=tmp_path / "cut.tif", marks=tmp_path / "edited.gpkg")
    with FileLock(run.folder / ".lock"), pytest.raises(InputError, match="in use"):
        damagemap.report(run.folder, title="Refused")
    assert content(run.folder) == before


def test_a_visit_is_kept_though_the_outputs_cannot_be_written(run, town, tmp_path, monkeypatch):
    before = (run.folder / "damage.gpkg").read_bytes()

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(InputError, match=r"No space.*is saved"):
        patch.setattr(publish, "write_report", full)
        damagemap.update(run.folder, field_marks=points_on(town, [0], tmp_path / "v.gpkg"))
    assert (run.folder / "damage.gpkg").read_bytes() == before
    assert damagemap.open_run(run.folder).buildings()["source"][0] == "field"


@pytest.mark.parametrize("start", ["cloudy_quick_run", "found_run"])
def test_deleted_outputs_come_back_the_same(start, request, tmp_path):
    run = request.getfixturevalue(start)
    folder = shutil.copytree(run.folder, tmp_path / "run")
    # GDAL leaves an .aux.xml file wherever another test has read a layer.
    files = (f for f in folder.glob("[!.]*") if f.is_file() and not f.name.endswith(".aux.xml"))
    outputs = [file for file in files if file.name != "evidence.sqlite"]
    for file in outputs:
        file.unlink()
    again = damagemap.report(folder)
    assert [file.name for file in outputs if not file.exists()] == []
    assert probabilities(again) == probabilities(run)
    for name in ("model.safetensors", "areas.csv", "run.json", "viewer-marks.geojson"):
        assert (folder / name).read_bytes() == (run.folder / name).read_bytes()
    layers = [
        gpd.read_file(each / "damage.gpkg", layer="buildings") for each in (folder, run.folder)
    ]
    assert layers[0].equals(layers[1])


def test_undoing_a_box_of_marks_takes_back_what_the_model_learned(inputs, town, tmp_path):
    start_unmapped(tmp_path, open_event(changed(inputs, marks=None), 0.5), "Box")
    opened = ServedRun(tmp_path)

    def box(rows):
        places = opened.view.buildings.lonlat[rows].tolist()
        opened.mark(looking(), [Click(*place, "damaged") for place in places])
        retrain(opened, "nsu", silent)
        return opened.view.assessment.findings.probability

    def undo():
        opened.undo(looking())
        assert opened.view.needs_retraining
        retrain(opened, None, silent)

    first = box(np.flatnonzero(town.damaged)[:15])
    assert (box(np.flatnonzero(~town.damaged)[:4]) != first).any()
    undo()
    assert np.array_equal(opened.view.assessment.findings.probability, first)
    undo()
    assert not opened.view.is_mapped
    assert not opened.view.state.model()


def test_dates_that_are_set_during_a_retraining_stay(run):
    opened = ServedRun(run.folder)
    retrain(
        opened,
        "nnpu",
        lambda *_: opened.set_dates_or_threshold(pre_date="2000-01-05", post_date="2000-02-05"),
    )
    record = damagemap.open_run(run.folder).record
    assert record["acquired"] == {"pre": "2000-01-05", "post": "2000-02-05"}
    assert record["settings"]["learner"] == "nnpu"


def test_each_thread_gets_its_own_warnings():
    both = Barrier(2)

    def warned(text):
        with collected_warnings() as warnings:
            both.wait()
            warn(text)
            both.wait()
        return warnings

    assert list(ThreadPoolExecutor(2).map(warned, "ab")) == [["a"], ["b"]]
