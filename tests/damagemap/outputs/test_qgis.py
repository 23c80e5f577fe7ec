import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import shapely

import damagemap
from damagemap.inputs.synthetic_town import ORIGIN
from damagemap.outputs.colours import COLOURS, rgb
from tests.programs import pdf_text, qgis_environment, qgis_python
from tests.towns import fill_in, quick_map, wards, write_image, write_warped

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def probe():
    python, environment = qgis_python(), qgis_environment()

    def opened(folder, places):
        script = Path(__file__).with_name("qgis_probe.py")
        done = subprocess.run(
            [python, script, folder, json.dumps(places)],
            env=environment,
            capture_output=True,
            text=True,
        )
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    return opened


def test_a_moved_run_opens_valid_and_styled(probe, run, town, tmp_path):
    buildings = run.buildings().query("source == 'model'")
    chosen = buildings.loc[[buildings["damage_prob"].idxmax(), buildings["damage_prob"].idxmin()]]
    moved = run.folder.rename(tmp_path / "moved é")
    found = probe(moved, [*shapely.get_coordinates(chosen.centroid).tolist(), ORIGIN * (14, 14)])
    layers = found["project"]
    assert {name: layer["renderer"] for name, layer in layers.items()} == {
        "marks": "RuleRenderer",
        "buildings": "RuleRenderer",
        "density": "RuleRenderer",
        "areas": "RuleRenderer",
        "coverage": "singleSymbol",
        "probability": "singlebandpseudocolor",
        "after": "multibandcolor",
        "before": "multibandcolor",
    }
    assert all(
        layer["valid"] and layer["source"].startswith(str(moved)) for layer in layers.values()
    )
    damaged, intact, road = found["colours"]
    assert layers["buildings"]["legend"]["Damaged or destroyed"] == COLOURS["damaged"]
    assert COLOURS["damaged"] not in (damaged, intact)  # at street scale the rubble shows
    assert np.allclose(rgb(road), town.post[14, 14], atol=15)
    high, low, ground = map(rgb, layers["probability"]["colours"])
    assert sum(high) > sum(low) + 250
    assert ground == (255, 255, 255)
    for name, layer in found["alone"].items():
        assert layer["colours"] == layers[name]["colours"]


def test_deep_and_mixed_imagery_shows_in_its_colours(probe, inputs, town, tmp_path):
    post = write_image(tmp_path / "post.tif", town.post[..., [2, 1, 0, 1]].astype(np.uint16) * 8)
    write_image(tmp_path / "pre" / "a.tif", town.pre[:400])
    write_warped(
        tmp_path / "pre" / "b.tif", town.pre[380:], "EPSG:4326", ORIGIN * ORIGIN.translation(0, 380)
    )
    run = quick_map(inputs, tmp_path / "run", pre=tmp_path / "pre", post=post, bands="3,2,1")
    roads = [(100, 14), (100, 654)]
    layers = probe(run.folder, [ORIGIN * road for road in roads])["project"]
    assert np.allclose([rgb(c) for c in layers["before"]["colours"]], 124, atol=15)
    assert all(60 < level < 220 for colour in layers["after"]["colours"] for level in rgb(colour))


def test_a_zip_renders_prints_and_takes_an_answer_without_its_scenes(probe, run, town, tmp_path):
    damagemap.report(run.folder, wards(town, "Château", "Южный"), title="Storm [% 1 + 1 %] <b>")
    package = damagemap.export(run.folder, "zip", tmp_path / "all.zip")
    shutil.rmtree(run.folder)
    shutil.unpack_archive(package, there := tmp_path / "elsewhere")
    found = probe(there, [ORIGIN * (14, 14)])
    assert all(layer["valid"] for layer in found["project"].values())
    assert np.allclose(rgb(found["project"]["after"]["colours"][0]), town.post[14, 14], atol=15)
    printed = pdf_text(there / "layout.pdf")
    for expected in (
        "1 + 1",
        "<b>",
        "Damaged or destroyed",
        "Not assessed",
        f"{run.estimate['low']} to",
    ):
        assert expected in printed
    damagemap.review(there, size=1)
    reviewed = damagemap.review(there, fill_in(there / "review.csv", town))
    assert (reviewed.buildings()["source"] == "review").sum() == 1
    assert reviewed.counts["not_assessed"] == run.counts["not_assessed"]
