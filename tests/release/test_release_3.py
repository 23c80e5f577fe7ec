"""What release 0.3 stored opens whole: a run of two days, its zip, a finder and a project."""

import json
import shutil
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pytest

import damagemap
from damagemap import Inputs, Settings
from damagemap.commands.viewer import ServedRun
from damagemap.inputs.synthetic_town import draw_town, save_town
from damagemap.results.store.log import Store
from tests.people import looking, said
from tests.release.comparing import assert_same_words
from tests.release.packing import unpack
from tests.towns import write_image


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    shutil.unpack_archive(Path(__file__).with_name("stored-3.zip"), folder)
    for name in ("run", "found"):
        unpack(folder / name / "model.safetensors")
    shutil.copy(folder / "run/model.safetensors", folder / "sent")
    for name in ("found", "unmapped"):
        shutil.copytree(folder / "run/town", folder / name / "town")
    return folder


@pytest.fixture
def stored(unpacked, tmp_path):
    return shutil.copytree(unpacked, tmp_path / "stored")


@pytest.fixture(scope="module")
def expected(unpacked):
    return json.loads((unpacked / "expected.json").read_text())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["run", "found"])
def test_a_model_gives_its_own_probabilities(name, unpacked, expected, tmp_path):
    files = save_town(draw_town(704), tmp_path)
    inputs = Inputs(
        pre=files.pre, post=files.post, footprints=files.footprints if name == "run" else None
    )
    model, exact = unpacked / name / "model.safetensors", Settings(precision="float32")
    run = damagemap.predict(model, inputs, tmp_path / "out", settings=exact)
    assert run.buildings()["model_prob"].tolist() == pytest.approx(expected[name], abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["run/versions/1", "sent", "found"])
def test_every_word_probability_and_audit_comes_through(name, stored):
    folder = stored / name
    before = gpd.read_file(folder / "damage.gpkg", layer="buildings")
    record = json.loads((folder / "run.json").read_bytes())
    run = damagemap.open_run(folder)
    after = gpd.read_file(folder / "damage.gpkg", layer="buildings")
    assert_same_words(before, after)
    # The stored answers are weighed by today's model of the looks.
    assert after["model_prob"].tolist() == pytest.approx(
        before["model_prob"].tolist(), abs=0.1, nan_ok=True
    )
    for key in ("estimate", "version", "acquired"):
        assert run.record[key] == record[key]
    for key in ("size", "answered", "damaged") if record["audit"] else ():
        assert run.record["audit"][key] == record["audit"][key]
    assert not list(folder.glob("*-edited-*"))
    assert ServedRun(folder).scenes


def test_what_only_the_log_held_and_all_settings_are_kept(stored, expected):
    opened = ServedRun(stored / "run")
    view, state = opened.view, opened.view.state
    assert [mark.by for mark in state.on_row(expected["disputed"]).values()][-2:] == [
        "Team A",
        "Team B",
    ]
    assert ("mark", "intact") in said(opened, expected["marked"])
    assert (state.name, state.texts["title"], view.shown.hand_threshold) == (
        "The town",
        "Two days",
        0.4,
    )
    assert (state.extras.lang, list(opened.scenes.earlier)) == ("fr", [1])
    assert {"West", "East"} <= set(view.summary.areas["area"])
    assert view.summary.people.total > 0
    assert list(view.summary.facilities["name"]) == ["North School"]
    assert any("Household 2" in (mark.attributes or "") for _, mark in state.evidence())
    opened.save()
    assert ServedRun(stored / "run").store.read().actions == state.actions  # it is migrated once
    assert opened.undo(looking("a")).kind == "mark"


def test_a_project_without_a_map_keeps_its_name_and_its_marks(stored):
    opened = ServedRun(stored / "unmapped")
    assert (opened.view.state.name, opened.view.is_assessed) == ("Not mapped yet", False)
    assert ("mark", "intact") in said(opened, 0)
    assert opened.view.damage_map.known_damaged >= 5


def test_a_run_that_cannot_be_written_is_still_read(stored, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(Store, "_save", refuse)
    assert ServedRun(stored / "sent").view.shown.figures.estimate.basis == "audit"
    assert (stored / "sent/state/assessment.npz").exists()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["run", "found"])
def test_a_run_is_updated_and_sent_on(name, stored):
    before = damagemap.open_run(stored / name).buildings().query("source != 'model'")
    damagemap.update(stored / name, post=write_image(stored / "third.tif", draw_town(704).post))
    shutil.unpack_archive(damagemap.export(stored / name, "zip", stored / "a.zip"), stored / "a")
    after = damagemap.open_run(stored / "a").buildings()
    assert after["status"][before.index].equals(before["status"])
    assert len(pd.read_csv(stored / "a/versions/1/areas.csv"))
