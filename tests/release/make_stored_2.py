"""Made stored-2.zip. It runs only with commit a4c1bc8 on the path:

PYTHONPATH=THAT_CHECKOUT python tests/release/make_stored_2.py tests/release/stored-2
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
from damagemap.core.status import Grade
from damagemap.inputs.synthetic_town import draw_town, save_town, with_cloud
from damagemap.session import OpenRun, Speaker, give
from tests.towns import changed, fill_in, points_on, wards, write_image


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


def say(folder, row, name, status, source, grade=Grade.UNKNOWN):
    opened = OpenRun(folder)
    mark = opened.view.mark_on(row, status, source, grade)
    opened.change_marks([mark], lambda old, new: give(old, new, Speaker(name)))
    opened.saver.save_now()


def live_for_two_days(town, folder):
    files = folder / "town"
    ruins, houses = np.flatnonzero(town.damaged), np.flatnonzero(~town.damaged)
    inputs = small_town(town, files)
    grades = ["destroyed", "major-damage"] * 8
    marks = points_on(town, ruins[:16], files / "graded.geojson", subtype=grades)
    damagemap.map_damage(changed(inputs, marks=marks), folder)
    damagemap.review(folder)
    damagemap.review(folder, fill_in(folder / "review.csv", town))
    damagemap.audit(folder, size=50)
    damagemap.audit(folder, fill_in(folder / "audit.csv", town))
    damagemap.report(folder, wards(town, "West", "East"), title="Two days")

    later = shrink(write_image(files / "later.tif", with_cloud(town, 150, 560, 130).post))
    visits = points_on(
        town,
        [ruins[0], ruins[-1], houses[-1]],
        files / "visits.geojson",
        grade=["minor", "destroyed", "no damage"],
        date=["2000-02-03"] * 3,
        household=["Household 1", "Household 2", "Household 3"],
    )
    run = damagemap.update(folder, post=later, post_date="2000-02-02", field_marks=visits)
    disputed, answered = run.buildings().query("source == 'model'").index[:2]
    say(folder, disputed, "Team A", "damaged", "review", Grade.DESTROYED)
    say(folder, disputed, "Team B", "intact", "review")
    say(folder, answered, "Team A", "intact", "mark", Grade.POSSIBLY_DAMAGED)
    damagemap.audit(folder, size=50)
    damagemap.audit(folder, fill_in(folder / "audit.csv", town, graded=True))


def own_probabilities(folder, inputs, out):
    exact = damagemap.Settings(precision="float32")
    model = folder / "model.safetensors"
    run = damagemap.predict(model, changed(inputs, marks=None), out, settings=exact)
    return run.buildings()["model_prob"].round(5).tolist()


with tempfile.TemporaryDirectory() as name:
    scratch, town = Path(name), draw_town(896)
    stored = scratch / "stored"
    lossless = save_town(town, scratch / "lossless")  # JPEG decoders differ
    live_for_two_days(town, stored / "run")
    expected = {"run": own_probabilities(stored / "run", lossless, scratch / "a")}

    damagemap.export(stored / "run", "zip", scratch / "sent.zip")
    shutil.unpack_archive(scratch / "sent.zip", stored / "sent")

    bare = changed(small_town(town, stored / "found" / "town"), footprints=None)
    damagemap.map_damage(bare, stored / "found")
    without_footprints = changed(lossless, footprints=None)
    expected["found"] = own_probabilities(stored / "found", without_footprints, scratch / "b")

    # To keep the file small: what a test can put back, and what no command reads.
    for model in stored.rglob("model.safetensors"):
        if model.parent in (stored / "run", stored / "found"):
            pack(model)
        else:
            model.unlink()
    for unread in (*stored.rglob("report.html"), *stored.rglob(".*lock")):
        unread.unlink()
    for folder in ("run/cache", "found/cache", "found/town"):
        shutil.rmtree(stored / folder)
    (stored / "probabilities.json").write_text(json.dumps(expected))
    shutil.make_archive(sys.argv[1], "zip", stored)
