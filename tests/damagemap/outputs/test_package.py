"""The publication package."""

import json
import shutil

import geopandas as gpd
import pandas as pd
import pyogrio
import pystac
import pytest

import damagemap
from tests.programs import pdf_text
from tests.towns import population_raster, quick_map, wards


@pytest.mark.slow
def test_it_describes_itself_and_holds_nothing_private(inputs, town, tmp_path):
    houses = town.truth()[["geometry"]].assign(owner="SECRET", name="SECRET", floors=2)
    files = {"footprints": houses, "post_date": "2026-03-02", "event_date": "2026-03-01"}
    run = quick_map(inputs, tmp_path / "run", **files)
    damagemap.report(run, licence="CC-BY-4.0")
    texts = {"sensor": "Pléiades", "contact": "maps@example.org", "note": "The quay is flooded."}
    people = population_raster(town, tmp_path / "people.tif")
    damagemap.report(run.folder, wards(town, "West", "East"), population=people, **texts)
    file = damagemap.export(run.folder, "package", tmp_path / "out", keep_columns="Floors")
    shutil.unpack_archive(file, folder := tmp_path / "package")

    item = pystac.Item.from_dict(json.loads((folder / "item.json").read_text("utf-8")))
    item.validate()
    assert str(item.datetime.date()) == "2026-03-02"
    assert item.properties["license"] == "CC-BY-4.0"
    held = {each.name for each in folder.iterdir()}
    assert set(item.assets) == held - {"item.json", "README.txt"} >= {"sheet.pdf", "map.html"}
    assert [name for name in held if name.endswith(".tif")] == ["probability.tif"]
    for each in folder.iterdir():
        assert b"SECRET" not in each.read_bytes() and bytes(tmp_path) not in each.read_bytes()
    assert not {"marks", "evidence"} & set(pyogrio.list_layers(folder / "damage.gpkg")[:, 0])
    assert "floors" in gpd.read_file(folder / "damage.gpkg", layer="buildings")
    areas = pd.read_csv(folder / "areas.csv")
    assert areas["estimate"].sum() == run.estimate["count"]
    assert set(areas["area"]) == {"West", "East"}
    sheet = " ".join(pdf_text(folder / "sheet.pdf").split())
    for text in (sheet, (folder / "README.txt").read_text("utf-8")):
        for said in (*texts.values(), "2026-03-01", "0.5 m", "0 in the field", "endorsement"):
            assert said in text


def test_the_buildings_alone_make_a_geopackage(clean_run, tmp_path):
    file = damagemap.export(clean_run.folder, "gpkg", tmp_path / "a.gpkg", only="damaged")
    assert len(gpd.read_file(file, layer="buildings")) == clean_run.counts["damaged"]
