"""Small files in the layouts of real sources, on one tile of a real fire."""

import os
from pathlib import Path

import pytest

import damagemap
from damagemap import InputError, Inputs, Reading
from tests.towns import assess

DATA = Path(os.environ.get("DAMAGEMAP_DATA", Path(__file__).parents[3] / "shared"))
AWKWARD = DATA / "awkward"
pytestmark = pytest.mark.skipif(not AWKWARD.is_dir(), reason="no awkward files at hand")


def mapped(**files):
    scenes = {
        date: next((DATA / "xbd/santa-rosa" / date).glob("*0141*")) for date in ("pre", "post")
    }
    given = {"footprints": "clean/footprints.gpkg", "marks": "clean/marks.geojson"} | files
    return assess(Inputs(**scenes | {key: AWKWARD / name for key, name in given.items()}))


@pytest.mark.parametrize(
    "source", ["placards", "grades-other-words", "crowd-other-classes", "mymaps"]
)
def test_the_other_rows_are_no_damage_marks(source):
    for file in (AWKWARD / source).iterdir():
        try:
            run = mapped(marks=file)
        except InputError as error:
            assert "looks like a damage grade, with the values" in str(error), file
            continue
        assert len(
            run.buildings().query("source != 'model' and status == 'damaged'")
        ) <= 15 + 15 * ("mostly" in file.name), file
        assert "--grade-column" in run.warnings[0] or "column" in run.record["understood"][-1], file


@pytest.mark.parametrize(
    ("file", "said"),
    [
        ("kml-grade-in-description/survey.kml", "15 damaged and 25 intact"),
        ("unosat-eleventh-date/sites.shp", "15 damaged and 25 intact"),
        ("unosat-codes-8-to-11/sites.gpkg", "15 damaged and 24 intact"),
        ("gdb-zipped/sites_gdb.zip", "15 damaged and 25 intact"),
        ("kobo-odk-columns/kobo.csv", "15 damaged"),
        ("kobo-odk-columns/odk.csv", "15 damaged"),
        ("total-row/marks.csv", "dropped: 1"),
        ("footprint-downloads/google.csv.gz", "182 Polygon"),
        ("footprint-downloads/microsoft.csv", "182 Polygon"),
        ("footprint-downloads/microsoft.csv.gz", "182 Polygon"),
        ("geojson-integer-id/chatmap.zip", "Point"),
        ("maxar-two-dates", "taken 2017-10-11"),
        ("drone-project-folder", "used: odm_orthophoto.tif"),
        ("pleiades-neo-folder", "X_RGB_R1C1.TIF)"),
        ("skysat-folder", "u0001_visual.tif)"),
        ("raster-geopackage/ortho.gpkg", "Scene: 1 file"),
    ],
)
def test_it_is_read_as_meant(file, said):
    assert said in " ".join(damagemap.inspect_file(AWKWARD / file))


def test_an_integer_id_is_kept():
    run = mapped(
        footprints="geojson-integer-id/footprints.geojson",
        marks="geojson-integer-id/marks.geojson",
    )
    assert run.buildings()["id"].is_unique
    assert run.counts["damaged"] == pytest.approx(34, abs=3)


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("shp-without-dbf/graded.shp", r"no \.dbf"),
        ("ems-building-blocks/builtUpA.geojson", r"graded blocks.*: \d+"),
    ],
)
def test_it_stops_with_the_cause(file, cause):
    with pytest.raises(InputError, match=cause):
        mapped(marks=file)


def test_the_advice_for_metres_labelled_as_degrees_works():
    file = AWKWARD / "metres-labelled-degrees/post.tif"
    with pytest.raises(InputError, match="--crs"):
        damagemap.inspect_file(file)
    assert "longitude -122.7" in damagemap.inspect_file(file, reading=Reading(crs="EPSG:32610"))[1]
