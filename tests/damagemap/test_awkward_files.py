"""Small files in the layouts of real sources, on one tile of a real fire."""

import os
from pathlib import Path

import pytest
import shapely

import damagemap
from damagemap import InputError, Inputs, Reading
from damagemap.inputs.extras.areas import area_columns, named_areas, read_areas
from damagemap.inputs.marks import read_marks
from damagemap.inputs.vectors.layers import LocationHint, read_layer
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


@pytest.mark.slow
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


@pytest.mark.slow
def test_an_integer_id_is_kept():
    run = mapped(
        footprints="geojson-integer-id/footprints.geojson",
        marks="geojson-integer-id/marks.geojson",
    )
    assert run.buildings()["id"].is_unique
    assert run.counts["damaged"] == pytest.approx(35, abs=3)  # the tile has 35 ruins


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


FIELD = AWKWARD / "field-and-areas"


def field_marks(name, source="field"):
    return read_marks(read_layer(FIELD / name), Reading(), source).items


@pytest.mark.parametrize(
    ("name", "source", "damaged", "days"),
    [
        ("qfield-photo-blob.gpkg", "field", 15, None),
        ("two-date-columns.csv", "field", 15, {"2017-10-13", "2017-10-20"}),
        ("arcgis-epoch-dates.geojson", "field", 15, {"2017-10-14"}),
        ("survey123-creationdate.csv", "field", 15, {"2017-10-13", "2017-10-20"}),
        ("desk-grades.csv", None, 15, {None}),
        ("hot-destroyed-buildings.geojson", None, 15, None),
        ("hxl-tag-row.csv", None, 15, {"2017-10-14"}),
        ("geotagged-photos", "field", 0, {"2017-10-14"}),
    ],
)
def test_what_field_teams_send_is_read(name, source, damaged, days):
    marks = field_marks(name, source)
    assert sum(mark.status == "damaged" for mark in marks) == damaged
    assert {mark.source for mark in marks} == {source or "mark"}
    if days:
        assert {mark.observed for mark in marks} == days


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("curved-footprints.gpkg", "179 "),
        ("arcgis-cut-off.geojson", "cut off"),
        ("turkish-cp1254.csv", "save it as UTF-8"),
        ("japanese-cp932.csv", "save it as UTF-8"),
        ("radar-amplitude.tif", "radar"),
        ("radar-complex.tif", "radar"),
        ("pleiades-sensor-level.tif", "not orthorectified"),
        ("geotagged-photos", "6 photos"),
    ],
)
def test_it_is_read_or_its_cause_is_named(name, said):
    try:
        assert said in " ".join(damagemap.inspect_file(FIELD / name))
    except InputError as error:
        assert said in error.cause + error.fix


@pytest.mark.parametrize(
    ("name", "one_name"),
    [
        ("cod-ab-portuguese.geojson", "Bairro Alto"),
        ("gadm-one-area.geojson", "La Loma"),
        ("cod-ab-same-name.geojson", "Poblacion (Norte)"),
    ],
)
def test_administrative_areas_get_their_names(name, one_name):
    place = LocationHint(shapely.box(-122.752, 38.467, -122.746, 38.472))
    frame, _ = read_areas([FIELD / name], place, None, None)
    names = named_areas(frame, area_columns(frame, None, None))
    assert names["area"].is_unique
    assert one_name in list(names["area"])


def test_the_finest_level_of_a_boundary_download_is_taken():
    place = LocationHint(shapely.box(-122.752, 38.467, -122.746, 38.472))
    assert len(read_areas([FIELD / "cod-ab-all-levels.zip"], place, None, None)[0]) == 4


@pytest.mark.slow
def test_a_complete_survey_flags_little_more():
    run = mapped(
        footprints="field-and-areas/clean/fp.gpkg", marks="field-and-areas/every-damaged-marked.csv"
    )
    assert run.record["estimate"]["count"] == pytest.approx(35, rel=0.15)


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("gpx-resaved/filled.gpx", "8 damaged and 4 intact"),
        ("gpx-resaved/no_desc_filled.gpx", "8 damaged and 4 intact"),
        ("gpx-description/replaced.gpx", "8 damaged and 4 intact"),
        ("gpx-description/appended.gpx", "8 damaged and 4 intact"),
        ("gpx-resaved/unfilled.gpx", "nobody has filled it in"),
        ("gpx-resaved/no_desc_unfilled.gpx", "nobody has filled it in"),
        ("no-lat-lon/one_cell.csv", "--position-column"),
        ("no-lat-lon/addresses.csv", "must be turned into coordinates"),
        ("deliveries/nitf", "taken 2017-10-11"),
        ("deliveries/nitf/post.ntf", "UTM zone 10N"),
        ("deliveries/pleiades", "bands 1,2,3"),
        ("deliveries/pleiades.zip", "Unzip it"),
    ],
)
def test_what_comes_back_or_is_delivered_is_read_or_refused_with_its_cause(name, said):
    try:
        lines = damagemap.inspect_file(AWKWARD / "returns" / name)
    except InputError as error:
        lines = [str(error)]
    assert said in " ".join(lines)
