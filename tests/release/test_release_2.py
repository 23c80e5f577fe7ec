"""What release 0.2 stored opens whole: a run of two days, its zip, and a model with a finder."""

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
from tests.release.comparing import assert_same_words
from tests.release.packing import unpack
from tests.towns import fill_in, write_image


@pytest.fixture(scope="module")
def town():
    return draw_town(896)


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    shutil.unpack_archive(Path(__file__).with_name("stored-2.zip"), folder)
    for name in ("run", "found"):
        unpack(folder / name / "model.safetensors")
    shutil.copy(folder / "run/model.safetensors", folder / "sent")
    shutil.copytree(folder / "run/town", folder / "found/town")
    return folder


@pytest.fixture
def stored(unpacked, tmp_path):
    return shutil.copytree(unpacked, tmp_path / "stored")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["run", "found"])
def test_a_model_gives_its_own_probabilities(name, unpacked, town, tmp_path):
    files = save_town(town, tmp_path)
    inputs = Inputs(
        pre=files.pre, post=files.post, footprints=files.footprints if name == "run" else None
    )
    model, exact = unpacked / name / "model.safetensors", Settings(precision="float32")
    run = damagemap.predict(model, inputs, tmp_path / "out", settings=exact)
    expected = json.loads((unpacked / "probabilities.json").read_text())[name]
    assert run.buildings()["model_prob"].tolist() == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("name", ["run", "run/versions/1", "sent"])
def test_every_verdict_and_the_audit_come_through(name, stored):
    def layer():
        return gpd.read_file(stored / name / "damage.gpkg", layer="buildings")

    before = damagemap.Run(stored / name, json.loads((stored / name / "run.json").read_bytes()))
    old, after = layer(), damagemap.open_run(before.folder)
    assert_same_words(old, layer())
    for key in ("size", "answered", "unsure"):
        assert after.record["audit"][key] == before.record["audit"][key]
    assert after.estimate["count"] == pytest.approx(before.estimate["count"], abs=1)
    # The interval now also allows for slips, so it may be wider.
    assert after.estimate["low"] - 1 <= before.estimate["low"]
    assert before.estimate["high"] - 1 <= after.estimate["high"] <= 1.1 * before.estimate["high"]
    assert after.record["settings"]["title"] == "Two days"
    assert {"West", "East"} <= set(pd.read_csv(after.folder / "areas.csv")["area"])
    assert not list(after.folder.glob("*-edited-*"))


def test_names_disputes_private_columns_and_the_earlier_scene_are_kept(stored):
    opened = ServedRun(stored / "run")
    labels = opened.view.shown.labels
    disagreeing = [mark.by for row, mark in labels.evidence if mark.by and labels.conflicts[row]]
    assert disagreeing == ["Team A", "Team B"]
    assert list(opened.scenes.earlier) == [1]
    crew = damagemap.export(stored / "run", "csv", stored / "crew.csv", keep_columns="household")
    assert "Household 2" in set(pd.read_csv(crew)["household"])


@pytest.mark.slow
def test_a_run_is_reviewed_updated_and_sent_on(stored, town):
    folder = stored / "run"
    before = damagemap.open_run(folder).buildings().query("source != 'model'")
    (folder / "review.csv").unlink(missing_ok=True)
    damagemap.review(folder, size=2)
    pd.read_csv(folder / "review.csv").assign(answer="intact").to_csv(folder / "mine.csv")
    damagemap.review(folder, folder / "mine.csv")
    run = damagemap.update(folder, post=write_image(stored / "third.tif", town.post))
    shutil.unpack_archive(damagemap.export(folder, "zip", stored / "all.zip"), stored / "all")
    for each in (run, damagemap.open_run(stored / "all")):
        after = each.buildings()
        asked = after.index.isin(pd.read_csv(folder / "mine.csv")["building_id"] - 1)
        kept = before.index.difference(after.index[asked])
        assert after["status"][kept].equals(before["status"][kept])
        assert set(after["source"][asked]) == {"review"}
        assert each.estimate["basis"] == "audit"


def test_its_sheets_are_still_read(stored, town):
    sheet = fill_in(stored / "run/audit.csv", town)
    assert damagemap.audit(stored / "run", sheet).record["audit"]["answered"] == 50
    with pytest.raises(damagemap.InputError, match="is the sheet of the audit"):
        damagemap.review(stored / "run", sheet)
