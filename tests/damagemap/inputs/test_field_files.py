"""What field teams and agencies send, each kind in a file that the test makes."""

import json
import shutil
import sqlite3
from contextlib import closing

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio.raw
import pytest
import rasterio.rpc
import shapely
from PIL import ExifTags, Image

import damagemap
from damagemap import InputError, Reading
from damagemap.commands.viewer import ServedRun
from damagemap.core.status import Grade
from damagemap.inputs.marks import read_marks
from damagemap.inputs.vectors.layers import read_layer
from tests.people import answer, to_review
from tests.towns import write_image

PLACES = {"lat": [38.471035, 38.470661], "lon": [-122.751131, -122.749458]}


def marks_of(tmp_path, columns, encoding="utf-8", **reading):
    pd.DataFrame(PLACES | columns).to_csv(tmp_path / "visits.csv", index=False, encoding=encoding)
    return read_marks(read_layer(tmp_path / "visits.csv"), Reading(**reading), "field").items


@pytest.mark.parametrize(
    ("columns", "named"),
    [
        ({"Construction date": "1995-05-01", "Inspection date": "2017-10-14"}, None),
        ({"CreationDate": "10/14/2017 4:15:00 PM", "EditDate": "10/19/2017 1:00:00 PM"}, None),
        (
            {"start": "2017-10-13T23:50", "today": "2017-10-14", "_submission_time": "2017-10-20"},
            None,
        ),
        ({"Date de visite": "14/10/2017", "Date": "2017-10-20"}, None),
        ({"time": "09:15", "date": "2017-10-14"}, None),
        ({"inspection_date": 1507996800000}, None),
        ({"when": "2017-10-14", "date": "2017-10-20"}, "When"),
    ],
)
def test_the_day_of_the_visit_is_found(columns, named, tmp_path):
    assert {mark.observed for mark in marks_of(tmp_path, columns, date_column=named)} == {
        "2017-10-14"
    }


def test_two_dates_that_may_be_the_visits_are_both_named(tmp_path):
    with pytest.raises(InputError, match=r"first date, second date.*--date-column"):
        marks_of(tmp_path, {"first date": "2017-10-14", "second date": "2017-10-20"})


def test_values_can_be_named_as_destroyed(tmp_path):
    reading = {"grade_column": "état", "destroyed_values": "détruit", "damaged_values": "Endommagé"}
    marks = marks_of(tmp_path, {"État": ["Détruit", "Endommagé"]}, **reading)
    assert [mark.grade for mark in marks] == [Grade.DESTROYED, Grade.DAMAGED]


def test_a_guessed_encoding_is_named(tmp_path):
    with pytest.raises(InputError, match=r"Windows-1252.*UTF-8"):
        marks_of(tmp_path, {"hasar": ["Yıkık", "Hasarsız"]}, "cp1254")


def test_a_row_of_tags_and_the_cause_of_a_ruin_are_no_grades(tmp_path):
    (tmp_path / "a.csv").write_text(
        "lat,lon,damage\n#geo +lat,#geo+lon,\n38.471035,-122.751131,Destroyed"
    )
    assert len(read_layer(tmp_path / "a.csv").frame) == 1
    tags = {"osm_id": [1, 2], "destroyed_building": "yes", "damage_event": ["#EQ1", "#EQ2"]}
    assert [mark.status for mark in marks_of(tmp_path, tags)] == ["damaged"] * 2


def test_arcs_and_binary_columns_are_read_past(tmp_path):
    circle = np.array([0, 0, 2, 0, 0, 0], "<f8").tobytes()
    curve = b"\x01\x0a\0\0\0\x01\0\0\0" + b"\x01\x08\0\0\0\x03\0\0\0" + circle
    file = tmp_path / "a.gpkg"
    pyogrio.raw.write(
        file,
        np.array([curve], object),
        [],
        [],
        geometry_type="Unknown",
        crs="EPSG:32610",
        layer_options={"SPATIAL_INDEX": "NO"},
    )
    with closing(sqlite3.connect(file)) as database:
        database.execute("ALTER TABLE a ADD COLUMN picture BLOB DEFAULT x'ffd8ff'")
    frame = read_layer(file).frame
    assert list(frame) == ["geometry"]
    assert frame.area[0] == pytest.approx(np.pi, rel=0.01)


def test_a_download_that_was_cut_off_is_refused(tmp_path):
    layer = json.loads(gpd.GeoSeries([shapely.Point(1, 2)] * 100).to_json())
    (tmp_path / "a.geojson").write_text(json.dumps(layer | {"exceededTransferLimit": True}))
    with pytest.raises(InputError, match="cut off"):
        read_layer(tmp_path / "a.geojson")


def test_what_is_no_orthophoto_is_refused(town, tmp_path):
    grey = town.post[..., :1]
    speckled = (grey / 3 * np.random.default_rng(0).rayleigh(size=grey.shape)).clip(1, 255)
    terms = dict.fromkeys(
        ("line_num_coeff", "line_den_coeff", "samp_num_coeff", "samp_den_coeff"), [1] * 20
    )
    scales = {
        f"{k}_{x}": 1 for k in ("height", "lat", "long", "line", "samp") for x in ("off", "scale")
    }
    sensor = {"crs": None, "transform": None, "rpcs": rasterio.rpc.RPC(**terms, **scales)}
    for pixels, options, cause in (
        (speckled.astype(np.uint8), {}, "speckled"),
        (grey.astype(np.complex64), {}, "radar"),
        (town.post, sensor, "not orthorectified"),
    ):
        with pytest.raises(InputError, match=cause):
            damagemap.inspect_file(write_image(tmp_path / "a.tif", pixels, **options))
    assert damagemap.inspect_file(write_image(tmp_path / "grey.tif", grey))


@pytest.mark.slow
def test_a_photo_is_no_verdict_but_sends_its_building_to_review(cloudy_quick_run, tmp_path):
    folder = shutil.copytree(cloudy_quick_run.folder, tmp_path / "run")
    before = cloudy_quick_run.buildings()
    row = before.query("source == 'model'")["damage_prob"].idxmin()
    place, exif = before.centroid.to_crs(4326)[row], Image.Exif()
    exif[ExifTags.Base.DateTime] = "2000:02:03 10:00:00"
    exif[ExifTags.IFD.GPSInfo] = {
        1: "NS"[place.y < 0],
        2: (abs(place.y), 0, 0),
        3: "EW"[place.x < 0],
        4: (abs(place.x), 0, 0),
    }
    (tmp_path / "photos").mkdir()
    Image.new("RGB", (900, 600), "red").save(tmp_path / "photos/IMG_1.JPG", exif=exif)
    Image.new("RGB", (9, 6)).save(tmp_path / "photos/no-position.jpg")
    run = damagemap.update(folder, field_marks=tmp_path / "photos")
    shutil.rmtree(tmp_path / "photos")
    assert run.buildings()["source"].equals(before["source"])
    assert "nobody has judged: 1." in " ".join(run.warnings)
    opened = ServedRun(folder)
    assert to_review(opened, 3)[0] == row
    assert opened.photo(row).startswith(b"\xff\xd8")
    for is_asked in (False, True):
        damagemap.review(folder, size=1, photos=is_asked)
        assert ('["Photo",' in (folder / "review.html").read_text(encoding="utf-8")) == is_asked
    answer(opened, row, "intact")
    assert row not in to_review(opened, 3)


@pytest.mark.slow
def test_a_forgotten_date_is_added_later(cloudy_quick_run, town, tmp_path):
    folder = shutil.copytree(cloudy_quick_run.folder, tmp_path / "run")
    damagemap.update(folder, post=write_image(tmp_path / "undated.tif", town.post))
    with pytest.raises(InputError, match="out of order"):
        damagemap.report(folder, post_date="1999-12-31")
    table = damagemap.report(folder, post_date="2000-02-09").buildings()
    assert set(table.query("source == 'model'")["observed"]) == {"2000-02-09"}
