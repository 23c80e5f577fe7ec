"""Made stored-1.zip. It runs only with commit a39656f on the path:

PYTHONPATH=THAT_CHECKOUT python tests/release/make_stored_1.py tests/release/stored-1
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import geopandas as gpd
import rasterio.shutil
import shapely
from packing import pack

import damagemap
from damagemap.event import open_event
from damagemap.progress import silent
from damagemap.synthetic_town import draw_town, save_town
from damagemap.workbench.mark_book import Mark
from damagemap.workbench.plan import start_project
from damagemap.workbench.project import Project


def small_town(town, folder):
    inputs = save_town(town, folder)
    for scene in (inputs.pre, inputs.post):
        options = {"compress": "jpeg", "photometric": "ycbcr", "tiled": True}
        rasterio.shutil.copy(scene, folder / "small.tif", driver="GTiff", **options)
        (folder / "small.tif").replace(scene)
    return inputs


def work_by_hand(run, town, wards):
    project = Project(run.folder)
    unmarked = run.buildings().query("source == 'model'").index
    ruins, houses = (unmarked[town.damaged[unmarked] == value] for value in (True, False))
    answers = {
        ruins[-1]: ("damaged", "mark"),
        houses[-1]: ("intact", "mark"),
        ruins[-2]: ("damaged", "review"),
        houses[-2]: ("intact", "review"),
        houses[-3]: ("unsure", "review"),
    }
    for row, answer in answers.items():
        mark = Mark(*project.view.base.buildings.lonlat[row], *answer)
        project.change_mark(mark, lambda old, new: new)
    west, south, east, north = project.view.base.coverage.bounds
    area = shapely.box(west, south, east, north - 0.15 * (north - south))
    project.set_area(shapely.get_coordinates(area).tolist())
    project.update("ncpu", silent)
    project.start_audit()
    for place, (row, _) in enumerate(project.view.audit.sample()):
        answer = "damaged" if town.damaged[row] else "intact"
        project.answer_audit(row, answer if place else "unsure")
    halves = [shapely.box(x, south, (west + east) / 2, north) for x in (west, east)]
    gpd.GeoDataFrame({"name": ["West", "East"]}, geometry=halves, crs=4326).to_file(wards)
    project.total_by(wards)
    damagemap.audit(run.folder)


def own_probabilities(run, inputs, out):
    exact = damagemap.Settings(precision="float32")
    unmarked = inputs.model_copy(update={"marks": None})
    model = run.folder / "model.safetensors"
    buildings = damagemap.predict(model, unmarked, out, settings=exact).buildings()
    return buildings["model_prob"].round(5).tolist()


with tempfile.TemporaryDirectory() as name:
    scratch, town = Path(name), draw_town(576)
    stored = scratch / "stored"
    lossless = save_town(town, scratch / "lossless")  # JPEG decoders differ
    inputs = small_town(town, stored / "run" / "town")
    run = damagemap.map_damage(inputs, stored / "run")
    work_by_hand(run, town, scratch / "wards.gpkg")
    expected = {"run": own_probabilities(run, lossless, scratch / "a")}

    bare = small_town(town, stored / "found" / "town").model_copy(update={"footprints": None})
    found = damagemap.map_damage(bare, stored / "found")
    expected["found"] = own_probabilities(
        found, lossless.model_copy(update={"footprints": None}), scratch / "b"
    )

    unmapped = small_town(town, stored / "unmapped" / "town")
    start_project(stored / "unmapped", open_event(unmapped, 0.5))

    for folder in (run.folder, found.folder):
        pack(folder / "model.safetensors")
        shutil.rmtree(folder / "cache")
    for repeated in ("found/town", "unmapped/town"):
        shutil.rmtree(stored / repeated)
    (stored / "found" / "report.html").unlink()
    (stored / "probabilities.json").write_text(json.dumps(expected))
    shutil.make_archive(sys.argv[1], "zip", stored)
