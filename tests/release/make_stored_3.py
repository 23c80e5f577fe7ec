"""Made stored-3.zip. It runs only with commit 1d8782e on the path:

PYTHONPATH=THAT_CHECKOUT python tests/release/make_stored_3.py tests/release/stored-3
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import rasterio.shutil
from packing import pack

import damagemap
from damagemap.inputs.event import open_event
from damagemap.inputs.synthetic_town import draw_town, save_town, with_cloud
from damagemap.run.project_file import change_project, start_project
from damagemap.session import OpenRun
from tests.people import answer, click, looking
from tests.towns import changed, fill_in, points_on, population_raster, wards, write_image


def shrink(scene):
    options = {"compress": "jpeg", "photometric": "ycbcr", "tiled": True}
    small = Path(scene).with_name("small.tif")
    rasterio.shutil.copy(scene, small, driver="GTiff", **options)
    return small.replace(scene)


def small_town(town, folder):
    inputs = save_town(town, folder)
    shrink(inputs.pre)
    shrink(inputs.post)
    return inputs


def live_for_two_days(town, folder):
    files = folder / "town"
    ruins, houses = np.flatnonzero(town.damaged), np.flatnonzero(~town.damaged)
    damagemap.map_damage(small_town(town, files), folder)
    damagemap.review(folder)
    damagemap.review(folder, fill_in(folder / "review.csv", town))
    damagemap.audit(folder, size=50)
    damagemap.audit(folder, fill_in(folder / "audit.csv", town, graded=True))
    damagemap.report(
        folder,
        wards(town, "West", "East"),
        population=population_raster(town, files / "people.tif"),
        facilities=points_on(town, ruins[:1], files / "school.geojson", name=["North School"]),
        lang="fr",
        title="Two days",
    )
    later = shrink(write_image(files / "later.tif", with_cloud(town, 150, 460, 110).post))
    visits = points_on(
        town,
        [ruins[0], ruins[-1], houses[-1]],
        files / "visits.geojson",
        grade=["minor", "destroyed", "no damage"],
        date=["2000-02-03"] * 3,
        household=["Household 1", "Household 2", "Household 3"],
    )
    run = damagemap.update(folder, post=later, post_date="2000-02-02", field_marks=visits)
    disputed, marked = run.buildings().query("source == 'model'").index[:2]
    opened = OpenRun(folder)
    opened.rename("The town")
    opened.set_threshold(0.4)
    opened.save()
    # The server is killed before it has written these three into the outputs.
    answer(opened, disputed, "damaged", speaker=looking("a", "Team A")._replace(seen_until=0))
    answer(opened, disputed, "intact", speaker=looking("b", "Team B")._replace(seen_until=0))
    click(opened, marked, "intact", "possibly_damaged", speaker=looking("a", "Team A"))
    return {"disputed": int(disputed), "marked": int(marked)}


def own_probabilities(folder, inputs, out):
    exact = damagemap.Settings(precision="float32")
    model = folder / "model.safetensors"
    run = damagemap.predict(model, changed(inputs, marks=None), out, settings=exact)
    return run.buildings()["model_prob"].round(5).tolist()


with tempfile.TemporaryDirectory() as name:
    scratch, town = Path(name), draw_town(704)
    stored = scratch / "stored"
    lossless = save_town(town, scratch / "lossless")  # JPEG decoders differ
    expected = live_for_two_days(town, stored / "run")
    expected["run"] = own_probabilities(stored / "run", lossless, scratch / "a")

    sender = shutil.copytree(stored / "run", scratch / "sender")
    damagemap.export(sender, "zip", scratch / "sent.zip")
    shutil.unpack_archive(scratch / "sent.zip", stored / "sent")

    bare = changed(small_town(town, stored / "found" / "town"), footprints=None)
    damagemap.map_damage(bare, stored / "found")
    without_footprints = changed(lossless, footprints=None)
    expected["found"] = own_probabilities(stored / "found", without_footprints, scratch / "b")

    unmapped = stored / "unmapped"
    start_project(unmapped, open_event(small_town(town, unmapped / "town"), 0.5))
    change_project(unmapped, name="Not mapped yet")
    click(OpenRun(unmapped), 0, "intact")

    # To keep the file small: what a test can put back, and what no command reads.
    for model in stored.rglob("model.safetensors"):
        if model.parent in (stored / "run", stored / "found"):
            pack(model)
        else:
            model.unlink()
    for unread in (*stored.rglob("*.html"), *stored.rglob(".*lock")):
        unread.unlink()
    for folder in ("run/cache", "found/cache", "found/town", "unmapped/town"):
        shutil.rmtree(stored / folder)
    (stored / "expected.json").write_text(json.dumps(expected))
    shutil.make_archive(sys.argv[1], "zip", stored)
