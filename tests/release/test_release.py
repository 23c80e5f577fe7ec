"""The two promises: the release's public surface stays, and what it stored opens whole."""

import json
import shutil
from collections import Counter
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pytest
from fastapi.testclient import TestClient

import damagemap
from damagemap import Inputs, Settings
from damagemap.commands.viewer import ServedRun
from damagemap.inputs.synthetic_town import draw_town, save_town
from tests.release.packing import unpack
from tests.towns import write_image
from ui.viewer.registry import RunRegistry, run_id
from ui.viewer.server import open_app

HERE = Path(__file__).parent


@pytest.fixture
def stored(tmp_path):
    shutil.unpack_archive(HERE / "stored-1.zip", tmp_path)
    for name in ("found", "unmapped"):
        shutil.copytree(tmp_path / "run/town", tmp_path / name / "town")
    for name in ("run", "found"):
        unpack(tmp_path / name / "model.safetensors")
    return tmp_path


@pytest.mark.slow
@pytest.mark.parametrize("name", ["run", "found"])
def test_a_model_gives_its_own_probabilities(name, stored):
    town = stored / "lossless"
    save_town(draw_town(576), town)
    inputs = Inputs(
        pre=town / "synthetic-pre.tif",
        post=town / "synthetic-post.tif",
        footprints=town / "synthetic-footprints.gpkg" if name == "run" else None,
    )
    model, exact = stored / name / "model.safetensors", Settings(precision="float32")
    run = damagemap.predict(model, inputs, stored / "out", settings=exact)
    expected = json.loads((stored / "probabilities.json").read_text())[name]
    assert run.buildings()["model_prob"].tolist() == pytest.approx(expected, abs=0.01)


@pytest.mark.slow
def test_a_run_is_reported_audited_and_exported_whole(stored):
    record = json.loads((stored / "run/run.json").read_bytes())
    buildings = gpd.read_file(stored / "run/damage.gpkg", layer="buildings")
    for command in (damagemap.report, damagemap.audit):
        run = command(stored / "run")
        for key in ("answered", "unsure", "damaged"):
            assert run.record["audit"][key] == record["audit"][key]
        after = gpd.read_file(stored / "run/damage.gpkg", layer="buildings")
        assert after[["uid", "reason"]].equals(buildings[["uid", "reason"]])
        # One of the model's verdicts lacks the grounds that are asked for now.
        assert list(after["status"][after["status"] != buildings["status"]]) == ["uncertain"]
    stored_chances = ServedRun(run.folder).view.assessment.findings.probability
    assert stored_chances == pytest.approx(buildings["model_prob"].to_numpy(), nan_ok=True)
    assert {"West", "East"} <= set(pd.read_csv(run.folder / "areas.csv")["area"])
    exported = pd.read_csv(damagemap.export(run.folder, "csv", stored / "crew.csv"))
    assert exported["status"].value_counts().to_dict() == run.counts
    found = damagemap.open_run(stored / "found")
    assert sum(damagemap.report(found.folder).counts.values()) == sum(found.counts.values())


@pytest.mark.parametrize("name", ["run", "unmapped"])
def test_the_viewer_shows_all_that_was_stored(name, stored):
    features = json.loads((stored / name / "viewer-marks.geojson").read_text())["features"]
    statuses = Counter(feature["properties"]["status"] for feature in features)
    area = json.loads((stored / name / "project.json").read_text()).get("area")
    with open_app(RunRegistry(stored, None, None), None) as app:
        client = TestClient(app, base_url="http://127.0.0.1")
        state = client.get(f"/runs/{run_id(stored / name)}/state").json()
    assert all(state["marks"][status] == statuses[status] for status in ("damaged", "intact"))
    assert state["area"] == area
    assert state["mapped"] == (name == "run")
    if name == "run":
        assert (state["audit"]["answered"], state["counts"]["damaged"]) == (51, 16)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["run", "found"])
def test_a_run_is_updated_and_keeps_what_people_said(name, stored):
    before = damagemap.open_run(stored / name).buildings()
    later = write_image(stored / "later.tif", draw_town(576).post)
    after = damagemap.update(stored / name, post=later).buildings()
    judged = before.query("source != 'model'").index
    assert after["status"][judged].equals(before["status"][judged])
    assert damagemap.open_run(stored / name / "versions/1").buildings().equals(before)
