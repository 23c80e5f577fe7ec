"""What crews hand back: no finding is lost, and none is guessed."""

import gzip
import shutil
import subprocess
import zipfile

import geopandas as gpd
import pandas as pd
import pytest
import shapely
from openlocationcode import openlocationcode

import damagemap
from damagemap import InputError, Reading
from damagemap.commands.viewer import Reply, ServedRun, Speaker, uploads
from damagemap.core.settings import LANGUAGES
from damagemap.core.words import Words
from damagemap.inputs.vectors.findings import FINDINGS
from damagemap.inputs.vectors.layers import read_layer
from tests.programs import program
from tests.towns import QUICK, changed, fill_in, points_on, wards


@pytest.fixture(scope="module")
def pack(cloudy_quick_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pack")
    copy = shutil.copytree(cloudy_quick_run.folder, folder / "run")
    shutil.unpack_archive(
        damagemap.export(copy, "field-pack", folder / "pack.zip"), folder / "pack"
    )
    return folder / "pack/team-1"


@pytest.fixture
def stops(pack):
    return pd.read_csv(pack / "visits.csv", dtype=str, keep_default_na=False)


class Desk(ServedRun):
    """Takes files back, without learning from them."""

    def update_if_due(self):
        pass

    def take(self, *given, correct=False, **reading):
        files = []
        for each in given:
            if isinstance(each, pd.DataFrame):
                (
                    folder := self.folder.parent / f"in-{len(list(self.folder.parent.iterdir()))}"
                ).mkdir()
                each.to_csv(each := folder / "visits.csv", index=False)
            files.append(each)
        return list(map(str, self.hand_back(files, Reading(**reading), correct=correct)))

    def found(self):
        table = self.view.summary.buildings
        visits = table["visit"].dropna() if "visit" in table else {}
        return {str(row + 1): word for row, word in visits.items()}


@pytest.fixture
def desk(cloudy_quick_run, tmp_path):
    return Desk(shutil.copytree(cloudy_quick_run.folder, tmp_path / "run"))


def filled(stops, words, start=0, **columns):
    table = stops.copy()
    for name, values in {"found": words, **columns}.items():
        table.loc[start : start + len(words) - 1, name] = values
    return table


def expected(stops, words, start=0):
    return dict(zip(stops["building_id"][start:], words, strict=False))


def test_files_of_one_name_only_add_and_each_gets_a_receipt(desk, stops):
    first, second = filled(stops, ["destroyed", "unsure"]), filled(stops, ["no_access"], 2)
    receipts = desk.take(first, second, stops)
    assert desk.found() == expected(stops, ["destroyed", "unsure", "no_access"])
    left = len(stops) - 2
    assert receipts[0] == (
        f"visits.csv: {len(stops)} rows read, 2 used, 0 already known, {left} left out "
        f"({left} not filled in)."
    )
    assert "nobody has filled it in" in receipts[2]
    assert "0 used, 2 already known" in desk.take(first)[0]


def test_the_later_visit_wins_and_an_undated_one_counts_from_when_it_came(desk, stops):
    desk.take(filled(stops, ["minor"], date=["2000-03-02"]))
    desk.take(filled(stops, ["intact"], date=["2000-03-01"]))
    assert desk.found() == expected(stops, ["minor"])
    for word in ("destroyed", "damaged"):
        desk.take(filled(stops, [word]))
        assert desk.found() == expected(stops, [word])


def test_only_a_correction_withdraws_and_only_its_own_teams_visit(desk, stops):
    wrong = filled(stops, ["destroyed", "minor"], date=["2000-03-09"] * 2)
    desk.take(wrong, filled(stops, ["intact"], date=["2000-03-01"], team=["2"]))
    desk.take(filled(stops, ["damaged"], date=["2000-03-02"]), correct=True)
    desk.take(wrong)
    assert desk.found() == expected(stops, ["damaged", "minor"])
    assert sum(mark.source == "field" for _, mark in desk.view.state.evidence()) == 3


@pytest.mark.parametrize(
    ("identity", "review", "rejected"),
    [
        ({"KEY": "uuid:1", "SubmissionDate": "2000-03-01"}, "ReviewState", "rejected"),
        ({"_id": "7", "_submission_time": "2000-03-01"}, "_validation_status", "Not Approved"),
    ],
)
def test_a_submissions_later_version_replaces_it(desk, stops, identity, review, rejected):
    def export(found, state=""):
        form = stops[["building_id", "map_key"]][:1].assign(
            found=found, **identity, **{review: state}
        )
        return form.rename(columns={"building_id": "visit-building_id", "found": "Visit/Found"})

    desk.take(export("destroyed"))
    desk.take(export("minor"), export("destroyed"))
    assert desk.found() == expected(stops, ["minor"])
    assert "(1 rejected)" in desk.take(export("minor", rejected), export("minor"))[0]
    assert desk.found() == {}


@pytest.mark.parametrize("reading", [{}, {"grade_column": "none"}, {"intact_values": "ok"}])
def test_an_unknown_word_stops_with_its_line(desk, stops, reading):
    with pytest.raises(InputError, match=r"line 3: .*'fine'.*no_access") as caught:
        desk.take(filled(stops, ["destroyed", "fine", "ok"]), **reading)
    assert "every row" not in str(caught.value)
    desk.take(filled(stops, ["destroyed", "fine", "ok"]), intact_values="ok", minor_values="fine")
    assert desk.found() == expected(stops, ["destroyed", "minor", "intact"])


@pytest.mark.parametrize("lang", LANGUAGES)
def test_the_packs_labels_are_read_in_every_language(desk, stops, lang):
    desk.take(filled(stops, [Words(lang)(label).upper() for label, *_ in FINDINGS.values()]))
    del (words := expected(stops, FINDINGS))[stops["building_id"][5]]  # it is no building now
    assert desk.found() == words


@pytest.mark.parametrize("values", [["rot"] * 20 + ["grün"] * 3, ["A", "B"], ["green"] * 3])
def test_a_column_of_few_values_is_never_taken_as_damage(desk, town, tmp_path, values):
    file = points_on(town, range(len(values)), tmp_path / "visits.geojson", Zettel=values)
    with pytest.raises(InputError, match="'Zettel'"):
        desk.take(file)


def test_the_manuals_placards_stop_for_marks_too(town, tmp_path):
    file = points_on(town, range(23), tmp_path / "a.geojson", placard=["red"] * 20 + ["green"] * 3)
    with pytest.raises(InputError, match="--grade-column"):
        damagemap.inspect_file(file)


def test_a_row_added_by_hand_counts_by_its_position(desk, stops):
    desk.take(filled(stops, ["minor"], building_id=[""]))
    assert desk.found() == expected(stops, ["minor"])
    with pytest.raises(InputError, match="line 2 has a finding, but neither"):
        desk.take(filled(stops, ["minor"], building_id=[""], latitude=[""]))


def test_a_file_about_another_place_is_refused(desk, stops, pack, tmp_path):
    moved = filled(stops, ["minor"]).assign(map_key="map00000000", latitude="12.34567")
    layer = gpd.read_file(pack.parent / "visits.gpkg").assign(found="minor")
    layer.set_geometry(layer.translate(3, 3)).to_file(tmp_path / "visits.gpkg")
    for file in (moved, moved.drop(columns=["latitude", "longitude"]), tmp_path / "visits.gpkg"):
        with pytest.raises(InputError, match=r"another run|scene"):
            desk.take(file)


@pytest.mark.parametrize(
    ("old", "new"),
    [("</cmt>", " minor</cmt>"), ("</desc>", "\nMINOR</desc>"), ("<desc>", "<desc>minor ")],
)
def test_a_route_is_filled_in_on_a_garmin_or_in_osmand(desk, stops, pack, tmp_path, old, new):
    text = (pack / "route.gpx").read_text()
    (tmp_path / "route.gpx").write_text(text.replace(old, new, 1))
    desk.take(tmp_path / "route.gpx")
    assert desk.found() == expected(stops, ["minor"])


@pytest.mark.slow
@pytest.mark.parametrize("through", ["gpx", "gdb", "garmin_gpi"])
def test_a_route_that_was_only_saved_again_has_no_findings(desk, pack, tmp_path, through):
    file = pack / "route.gpx"
    for source, target in (("gpx", through), (through, "gpx")):
        saved = tmp_path / f"{source}.{target}"
        subprocess.run(
            [program("gpsbabel"), "-i", source, "-f", file, "-o", target, "-F", saved], check=True
        )
        file = saved
    with pytest.raises(InputError, match="nobody has filled it in"):
        desk.take(file)


def test_one_upload_takes_sheets_files_of_one_name_and_a_whole_pack(
    desk, stops, pack, town, tmp_path
):
    whole = shutil.copytree(pack.parent, tmp_path / "whole")
    filled(stops, ["minor"]).to_csv(whole / "team-1/visits.csv", index=False)
    (received := tmp_path / "received/answers").mkdir(parents=True)
    shutil.make_archive(received / "pack", "zip", whole)
    for start in (1, 2):
        filled(stops, ["intact"], start).to_csv(
            uploads.free_name(received, "visits.csv"), index=False
        )
    shutil.copy(fill_in(damagemap.review(desk.folder).folder / "review.csv", town), received)
    receipts = desk.take(*uploads.take_returns(received.parent))
    assert desk.found() == expected(stops, ["minor", "intact", "intact"])
    assert "review.csv: 10 rows read, 10 used" in receipts[0]


def test_rows_are_matched_by_a_column_of_the_footprints_or_by_plus_codes(desk, tmp_path):
    buildings = desk.view.buildings
    name = buildings.frame.columns[0]
    table = pd.DataFrame({"parcel": [*buildings.frame[name][:2], "9 Nowhere"], "found": "minor"})
    receipts = desk.take(table, match_column=f"parcel={name}")
    assert "line 4 (9 Nowhere)" in receipts[1]
    code = openlocationcode.encode(*buildings.lonlat[5][::-1], 11)
    desk.take(pd.DataFrame({"Plus code": [code], "found": "intact"}))
    assert desk.found() == {"1": "minor", "2": "minor", "6": "intact"}
    with pytest.raises(InputError, match="in full"):
        desk.take(pd.DataFrame({"Plus code": [code[4:]], "found": "intact"}))


@pytest.mark.slow
@pytest.mark.parametrize("change", ["a new column", "another order"])
def test_packs_audits_and_questions_survive_a_new_map(inputs, town, tmp_path, change):
    run = damagemap.map_damage(inputs, tmp_path / "run", settings=QUICK)
    shutil.unpack_archive(damagemap.export(run, "field-pack", tmp_path / "a.zip"), tmp_path / "a")
    form = pd.read_csv(tmp_path / "a/team-1/visits.csv")[["building_id", "map_key"]][:1]
    sheet = pd.read_csv(fill_in(damagemap.review(run).folder / "review.csv", town))
    damagemap.audit(run, size=50)
    audited = damagemap.audit(run, fill_in(run.folder / "audit.csv", town))
    footprints = gpd.read_file(inputs.footprints).assign(more=1)
    is_reversed = change == "another order"
    again = changed(inputs, footprints=footprints[::-1] if is_reversed else footprints)
    run = damagemap.map_damage(again, run.folder, settings=QUICK, overwrite=True)

    def now(number):
        return len(footprints) + 1 - number if is_reversed else number

    assert run.record["audit"]["answered"] == audited.record["audit"]["answered"]
    assert run.estimate["basis"] == "audit"
    desk = Desk(run.folder)
    desk.take(form.assign(found="minor"), sheet)
    desk.answer(Speaker("a"), "review", [Reply(3, "unsure", map_key=form["map_key"][0])])
    assert desk.found() == {str(now(form["building_id"][0])): "minor"}
    answered = {row + 1 for row, mark in desk.view.state.evidence() if mark.source == "review"}
    assert answered == {now(3), *map(now, sheet["building_id"])}


@pytest.mark.slow
def test_no_authors_name_and_no_column_of_the_areas_leaves_the_run(desk, stops, town, tmp_path):
    sheet = fill_in(damagemap.review(desk.folder).folder / "review.csv", town)
    damagemap.review(desk.folder, shutil.copy(sheet, tmp_path / "review-Secret.csv"))
    filled(stops, ["minor"]).to_csv(tmp_path / "visits-Secret.csv", index=False)
    run = damagemap.update(desk.folder, field_marks=tmp_path / "visits-Secret.csv")
    damagemap.report(run, wards(town, "West", "East").assign(chief="Private"))
    assert b"Secret" not in (run.folder / "damage.gpkg").read_bytes()
    for kind, word in (("zip", b"Secret"), ("package", b"Private")):
        with zipfile.ZipFile(damagemap.export(run, kind, tmp_path / f"{kind}.zip")) as sent:
            assert not [name for name in sent.namelist() if word in sent.read(name)]


def test_a_gzipped_geopackage_and_dissolved_footprints_are_read(town, tmp_path):
    whole = shapely.MultiPolygon(list(town.truth().geometry))
    gpd.GeoSeries([whole], crs=town.truth().crs).to_file(file := tmp_path / "a.gpkg")
    (packed := tmp_path / "a.gpkg.gz").write_bytes(gzip.compress(file.read_bytes()))
    assert len(read_layer(packed).frame) == 1
    assert f"As footprints: {len(town.damaged)} buildings" in damagemap.inspect_file(packed)
