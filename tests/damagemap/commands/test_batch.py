import re
import shutil

import geopandas as gpd
import pandas as pd
import pystac
import pytest
import yaml

import damagemap
from damagemap import InputError
from tests.programs import command

pytestmark = pytest.mark.slow


@pytest.fixture
def events(inputs, clean_run, tmp_path):
    shutil.copy(inputs.marks, tmp_path / "marks.geojson")
    shared = inputs.model_dump(exclude_none=True, exclude={"marks"}) | {"learner": "nsu"}
    listed = [
        {"name": "broken", "marks": "lost.csv"},
        {"name": "2017-10", "marks": "marks.geojson"},
        {"name": "saved", "model": str(clean_run.folder / "model.safetensors")},
    ]
    path = tmp_path / "events.yaml"
    path.write_text(
        yaml.safe_dump({"defaults": shared, "events": listed}), "utf-8-sig", newline="\r\n"
    )
    return path


def test_one_fault_does_not_stop_the_rest_and_a_rerun_does_only_what_changed(events, tmp_path):
    def states():
        return [outcome.state for outcome in damagemap.run_batch(events, tmp_path / "out")]

    first = command("batch", events, "--out", tmp_path / "out")
    assert first.returncode == 2
    assert first.stderr.index("lost.csv: no such file") < first.stderr.index("Reading buildings")
    assert pd.read_csv(tmp_path / "out/summary.csv")["state"].tolist() == [
        "failed",
        "mapped",
        "mapped",
    ]
    assert "Warning for saved: This imagery is SYNTHETIC" in first.stdout
    assert not re.search(r",\d+\.0,", (tmp_path / "out/summary.csv").read_text("utf-8"))
    page = (tmp_path / "out/index.html").read_text("utf-8")
    assert (page.count("<svg"), page.count("SYNTHETIC"), page.count("not be mapped")) == (2, 2, 1)
    links = re.findall(r'<a [^>]*href="(.*?)"', page)
    assert "saved-sheet.pdf" in links and all((tmp_path / "out" / x).exists() for x in links)
    catalog = pystac.Catalog.from_file(tmp_path / "out/catalog.json")
    assert catalog.validate_all() == 2
    assert states() == ["failed", "up to date", "up to date"]
    gpd.read_file(tmp_path / "marks.geojson")[1:].to_file(tmp_path / "marks.geojson")
    assert states() == ["failed", "mapped", "up to date"]
    assert damagemap.open_run(tmp_path / "out/2017-10").record["blocks_computed"] == 0
    (tmp_path / "out/saved/damage.gpkg").unlink()
    assert states() == ["failed", "up to date", "up to date"]
    assert (tmp_path / "out/saved/damage.gpkg").exists()


def test_local_workers(events, clean_run, tmp_path):
    pytest.importorskip("distributed")
    run = damagemap.run_batch(events, tmp_path / "out", workers=1)[2].run
    assert run.buildings()["model_prob"].equals(clean_run.buildings()["model_prob"])


def test_names_may_be_in_any_script(tmp_path):
    (tmp_path / "e.yaml").write_text("events: [{name: Le\u0301ogane}, {name: काठमाडौं}]", "utf-8")
    outcomes = damagemap.run_batch(tmp_path / "e.yaml", tmp_path / "out")
    assert [outcome.name for outcome in outcomes] == ["Léogane", "काठमाडौं"]


@pytest.mark.parametrize("names", [["../up"], ["a", "A"], [""]])
def test_names_must_be_folders_of_their_own(names, tmp_path):
    (tmp_path / "e.yaml").write_text(yaml.safe_dump({"events": [{"name": name} for name in names]}))
    with pytest.raises(InputError, match="needs a name of its own"):
        damagemap.run_batch(tmp_path / "e.yaml", tmp_path / "out")


def test_keys_may_be_respelled_but_names_are_kept(tmp_path):
    text = "Defaults: &d {Post-Date: 2017-10-11}\nEVENTS:\n"
    text += "  Santa-Rosa: {<<: *d, Post: a.tif, Marks: m.csv, pre: }"
    (tmp_path / "e.yaml").write_text(text)
    (outcome,) = damagemap.run_batch(tmp_path / "e.yaml", tmp_path / "out")
    assert outcome.name == "Santa-Rosa"
    assert "a.tif: no such file" in str(outcome.error)
