"""Made stored-4.zip. It runs only with commit 0f9f5af on the path:

PYTHONPATH=THAT_CHECKOUT python tests/release/make_stored_4.py tests/release/stored-4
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
from damagemap.inputs.synthetic_town import draw_town, save_town, with_cloud
from damagemap.page import ServedRun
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


def live_for_two_days(town, folder):
    files, ruins = folder / "town", np.flatnonzero(town.damaged)
    damagemap.map_damage(small_town(town, files), folder)
    damagemap.review(folder)
    damagemap.review(folder, fill_in(folder / "review.csv", town))
    damagemap.audit(folder, size=50)
    damagemap.audit(folder, fill_in(folder / "audit.csv", town, graded=True))
    damagemap.report(folder, wards(town, "West", "East"), title="Two days")
    later = shrink(write_image(files / "later.tif", with_cloud(town, 150, 460, 110).post))
    visit = points_on(town, ruins[:1], files / "visits.geojson", grade=["minor"])
    damagemap.update(folder, post=later, post_date="2000-02-02", field_marks=visit)
    damagemap.export(folder, "field-pack", folder.parent / "pack.zip")
    (folder / "photos").mkdir()
    (folder / "photos/0123456789abcdef0123.jpg").write_bytes(b"a photo")


def audit_the_ground(folder):
    opened = ServedRun(folder)
    damagemap.audit(folder, size=50, missed="none")
    rows = opened.view.state.audited_rows
    words = np.where(opened.view.damage_map.probability[rows] > 0.5, "damaged", "intact")
    lines = (f"{row + 1},{word}" for row, word in zip(rows, words, strict=True))
    (folder / "answers.csv").write_text("\n".join(["building_id,answer", *lines]))
    damagemap.audit(folder, folder / "answers.csv")


def own_probabilities(folder, inputs, out):
    exact = damagemap.Settings(precision="float32")
    model = folder / "model.safetensors"
    run = damagemap.predict(model, changed(inputs, marks=None), out, settings=exact)
    return run.buildings()["model_prob"].round(5).tolist()


with tempfile.TemporaryDirectory() as name:
    scratch, town = Path(name), draw_town(704)
    stored = scratch / "stored"
    lossless = save_town(town, scratch / "lossless")  # JPEG decoders differ

    live_for_two_days(town, stored / "run")
    expected = {"run": own_probabilities(stored / "run", lossless, scratch / "a")}
    damagemap.export(stored / "run", "zip", scratch / "sent.zip")
    shutil.unpack_archive(scratch / "sent.zip", stored / "sent")

    bare = changed(small_town(town, stored / "found" / "town"), footprints=None)
    damagemap.map_damage(bare, stored / "found")
    audit_the_ground(stored / "found")
    without_footprints = changed(lossless, footprints=None)
    expected["found"] = own_probabilities(stored / "found", without_footprints, scratch / "b")

    # To keep the file small: what a test can put back, and what no command reads.
    (stored / "models").mkdir()
    places = {}
    for file in sorted(stored.rglob("state/*")):
        if not file.read_bytes().startswith(b"PK"):
            places.setdefault(file.name, []).append(file.relative_to(stored).as_posix())
            pack(file.replace(stored / "models" / file.name))
    for unread in (
        *stored.rglob("*.html"),
        *stored.rglob(".*lock"),
        *stored.rglob("*.safetensors"),
    ):
        unread.unlink()
    for folder in ("run/cache", "found/cache", "found/town"):
        shutil.rmtree(stored / folder)
    (stored / "expected.json").write_text(json.dumps(expected | {"models": places}))
    shutil.make_archive(sys.argv[1], "zip", stored)
