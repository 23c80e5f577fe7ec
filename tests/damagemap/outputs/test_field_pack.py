"""Crews go out with a field pack, and their findings come back."""

import re
import shutil

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from pyxform.xls2xform import convert
from scipy.spatial.distance import cdist

import damagemap
from damagemap import InputError, Inputs
from damagemap.inputs.mark_files import open_marks
from damagemap.inputs.vectors.layers import LocationHint
from damagemap.results.selection import days_routes
from damagemap.run.open_run import OpenRun
from tests.programs import pdf_text

FOUND = {
    "destroyed": ("damaged", "destroyed"),
    "damaged": ("damaged", "damaged"),
    "minor": ("intact", "possibly_damaged"),
    "intact": ("intact", "no_visible_damage"),
    "no_building": ("no_building", None),
}


@pytest.fixture(scope="module")
def pack(cloudy_quick_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pack")
    options = {"teams": 3, "lang": "fr"}
    file = damagemap.export(cloudy_quick_run.folder, "field-pack", folder / "pack", **options)
    shutil.unpack_archive(file, folder)
    return folder


@pytest.fixture(scope="module")
def visits_in(cloudy_quick_run):
    state = OpenRun(cloudy_quick_run.folder).view.state
    assessment, run = state.assessment, (state.assessment.buildings, state.building_ids)

    def read(file):
        inputs = Inputs(post="-", field_marks=file)
        marks = open_marks(inputs, LocationHint(assessment.coverage), *run)
        places = np.array([(mark.lon, mark.lat) for mark in marks.items])
        ids = cdist(places, assessment.buildings.lonlat).argmin(1) + 1
        assert {(mark.source, mark.observed) for mark in marks.items} == {("field", "2026-03-04")}
        return {n: (m.status, m.grade.key) for n, m in zip(ids.tolist(), marks.items, strict=True)}

    return read


def filled_table(pack, stops, folder):
    table = stops.assign(found=[*FOUND, *[""] * (len(stops) - len(FOUND))], date="4.3.2026")
    table.to_csv(folder / "visits.csv", index=False, sep=";", decimal=",")
    return folder / "visits.csv"


def typed_table(pack, stops, folder):
    words = ["destroyed", "Damaged", "minor", "no damage", ""]
    table = pd.DataFrame({"Building ID": stops["building_id"][:5], "grade": words})
    table.assign(date="2026-03-04").to_excel(folder / "typed.xlsx", index=False)
    return folder / "typed.xlsx"


def kobo_export(pack, stops, folder):
    """With labels as headers and as values, which is Kobo's default."""
    choices = pd.read_excel(pack / "team-2/form.xlsx", "choices", dtype=str).set_index("name")
    columns = {
        "today": "2026-03-04",
        "map_key": stops["map_key"][0],
        "Building id": choices["label"][stops["building_id"][:5].astype(str)].to_numpy(),
        "Found": choices["label"][list(FOUND)].to_numpy(),
        "Notes": "intact next door",
        "_submission_time": "2026-03-09T10:00:00",
        "_status": "submitted_via_web",
    }
    pd.DataFrame(columns).to_csv(folder / "kobo.csv", index=False, sep=";", quoting=1)
    return folder / "kobo.csv"


def odk_export(pack, stops, folder):
    columns = {
        "SubmissionDate": "2026-03-09T10:00:00.000Z",
        "today": "2026-03-04",
        "map_key": stops["map_key"][0],
        "building_id": stops["building_id"][:6],
        "found": [*FOUND, "intact"],
        "KEY": [f"uuid:{n}" for n in range(6)],
        "Status": "",
        "ReviewState": ["", "approved", "hasIssues", "", "", "rejected"],
    }
    pd.DataFrame(columns).to_csv(folder / "odk.csv", index=False)
    return folder / "odk.csv"


def edited_geopackage(pack, stops, folder):
    layer = gpd.read_file(shutil.copy(pack / "visits.gpkg", folder), layer="visits")
    layer["found"] = layer["building_id"].map(dict(zip(stops["building_id"], FOUND, strict=False)))
    layer.assign(date="2026-03-04").to_file(folder / "visits.gpkg", layer="visits")
    return folder / "visits.gpkg"


def commented_gpx(pack, stops, folder):
    text = (pack / "team-2/route.gpx").read_text("utf-8")
    for stop, word in enumerate(FOUND, 1):
        name = f"<name>{stop}</name>"
        typed = f"<time>2026-03-04T10:00:00Z</time>{name}<cmt>{word}</cmt>"
        text = re.sub(rf"{name}\s*<cmt>.*</cmt>", typed, text)
    (folder / "route.gpx").write_text(text, "utf-8")
    return folder / "route.gpx"


@pytest.mark.parametrize(
    "fill", [filled_table, typed_table, kobo_export, odk_export, edited_geopackage, commented_gpx]
)
def test_each_file_comes_back_as_exactly_the_visits_made(fill, pack, visits_in, tmp_path):
    stops = pd.read_csv(pack / "team-2/visits.csv")
    made = list(zip(stops["building_id"], FOUND.values(), strict=False))
    assert visits_in(fill(pack, stops, tmp_path)) == dict(made[: 4 if fill is typed_table else 5])


def test_a_list_that_is_empty_or_of_another_run_is_refused(pack, visits_in, tmp_path):
    for file in ("team-1/visits.csv", "team-1/route.gpx", "visits.gpkg"):
        with pytest.raises(InputError, match="nobody has filled it in"):
            visits_in(pack / file)
    stops = pd.read_csv(pack / "team-2/visits.csv")
    with pytest.raises(InputError, match="another run"):
        visits_in(
            filled_table(pack, stops.assign(map_key="map0", latitude="", longitude=""), tmp_path)
        )
    with pytest.raises(InputError, match="line 2: this run has no building '9999'"):
        visits_in(filled_table(pack, stops.assign(building_id=9999), tmp_path))


def test_the_teams_share_all_that_is_worth_a_visit(pack, cloudy_quick_run):
    teams = [pd.read_csv(pack / f"team-{n}/visits.csv") for n in (1, 2, 3)]
    wanted = cloudy_quick_run.buildings().query("status in ('damaged', 'uncertain')")
    assert sorted(pd.concat(teams)["building_id"]) == wanted["building_id"].tolist()
    assert min(map(len, teams)) >= max(map(len, teams)) // 2
    route = pdf_text(pack / "team-3/route.pdf")
    assert all(str(number) in route.split() for number in teams[2]["building_id"])
    form = convert(pack / "team-3/form.xlsx")
    assert not form.warnings or all("max-pixels" in each for each in form.warnings)
    assert all(f"<name>{number}</name>" in form.xform for number in teams[2]["building_id"])


@pytest.mark.slow
def test_visited_buildings_leave_the_next_pack(pack, cloudy_quick_run, tmp_path):
    folder = shutil.copytree(cloudy_quick_run.folder, tmp_path / "run")
    stops = pd.read_csv(pack / "team-2/visits.csv")
    run = damagemap.update(folder, field_marks=filled_table(pack, stops, tmp_path))
    assert run.record["checked"]["field"] == 4
    shutil.unpack_archive(damagemap.export(folder, "field-pack", tmp_path / "a.zip"), tmp_path)
    left = pd.read_csv(tmp_path / "team-1/visits.csv")["building_id"]
    assert not set(left) & set(stops["building_id"][:5])
    crews = pd.read_csv(damagemap.export(folder, "csv", tmp_path / "a.csv", only="damaged"))
    assert crews["source"].tolist()[-2:] == ["field", "field"]


def test_a_day_has_its_stops_and_the_next_goes_on_from_there(cloudy_quick_run):
    summary = OpenRun(cloudy_quick_run.folder).view.summary
    (first, left), (second, _) = (days_routes(summary, (), None, 2, 7, day) for day in (1, 2))
    assert list(map(len, first)) == [7, 7]
    assert set(np.concatenate(second)) <= set(left) - set(np.concatenate(first))
    assert summary.shown.final_probability()[np.concatenate(first)].min() > 0.8
