"""Nothing changes unseen, and nothing on the page is stale or false."""

import shutil
import time

import pytest

import damagemap
from damagemap import InputError
from damagemap.commands.viewer import Click, ServedRun, Speaker, serializers
from damagemap.commands.viewer.new_runs import start_unmapped
from damagemap.core.progress import silent
from damagemap.inputs.event import open_event
from damagemap.results.store.log import Store
from damagemap.run.retraining import retrain
from tests.people import looking
from tests.towns import changed, fill_in, quick_map
from ui.viewer.wording import error_text

ANA = {"person": "ana", "by": "Ana"}


def answer(client, by, number, status):
    replies = [{"id": number, "status": status}]
    client.post("answers/review", json={"by": by, "replies": replies}).raise_for_status()


def test_a_search_for_one_name_shows_all_answers_on_those_buildings(client):
    for by, number, status in (("Ana", 5, "intact"), ("Ben", 5, "damaged"), ("Ben", 6, "intact")):
        answer(client, by, number, status)
    found = client.get("history", params={"text": "ana"}).json()["answers"]
    assert {(each["id"], each["by"]) for each in found if each["by"]} == {(5, "Ana"), (5, "Ben")}


def test_a_box_skips_answers_and_dismissed_outlines(client, run):
    sides = dict(
        zip(
            ("west", "south", "east", "north"),
            run.buildings().to_crs(4326).total_bounds,
            strict=True,
        )
    )
    first = client.get("selection", params=sides).json()["places"]
    answer(client, "Ana", 5, "intact")
    answer(client, "Ana", 6, "no_building")
    assert client.get("selection", params=sides).json()["places"] == first[:4] + first[6:]


def test_undo_brings_the_audit_back_after_a_new_sample(client, run):
    def sample():
        return list(Store(run.folder).read().audit)

    client.post("audit")
    first = sample()
    client.post("audit?again=true", json=ANA | {"token": "one"})
    assert sample() != first
    assert client.post("undo", json=ANA).json()["kind"] == "sample"
    assert sample() == first


def test_an_offline_sheet_is_handed_back(client, run, town):
    damagemap.review(run.folder)
    sheet = fill_in(run.folder / "review.csv", town).read_bytes()
    client.put("incoming/12345678/answers", params={"name": "mine.csv"}, content=sheet)
    assert "mine.csv" in client.post("sheets/12345678", json={"fields": {}}).json()[0]
    assert client.get("state").json()["answers"] == 10


def test_two_runs_cannot_have_one_name(client, run, tmp_path):
    shutil.copytree(run.folder, tmp_path / "Harbour")
    assert "another run" in client.post("name", json={"name": "harbour "}).json()["detail"]
    assert client.post("name", json={"name": "Hills"}).is_success


def test_the_legend_counts_what_lies_outside_a_drawn_area(run):
    opened = ServedRun(run.folder)
    west, south, east, north = run.buildings().to_crs(4326).total_bounds
    opened.set_area(Speaker("a"), [[west, south], [east, south], [east, north]])
    retrain(opened, None, silent)
    legend = {each["key"]: each["buildings"] for each in serializers.state(opened.view)["legend"]}
    assert sum(legend.values()) == len(run.buildings()) > legend["outside"] > 0


def test_marks_off_the_scene_are_not_counted_as_enough(inputs, town, tmp_path):
    marks = town.truth().centroid[:20]
    marks[3:] = marks[3:].translate(5000)
    event = open_event(changed(inputs, marks=marks.to_frame("geometry")), 0.5)
    start_unmapped(tmp_path / "new", event, "New")
    counts = serializers.state(ServedRun(tmp_path / "new").view)["marks"]
    assert counts == {"damaged": 3, "intact": 0, "unused": 17}


@pytest.mark.parametrize("folder", ["/srv/my runs/a/", "C:\\Users\\Ana B\\runs\\"])
def test_an_error_shows_no_path_and_no_words_of_gdal(folder):
    raw = InputError(f"{folder}b.tif", f"cannot be read ({folder}b.tif: TIFFReadTile)", "Copy it")
    assert error_text(raw) == "b.tif: cannot be read. Copy it."
    same = InputError("b.tif", f"is the same as {folder}a.tif", "Give a 1/2 of it")
    assert error_text(same) == "b.tif: is the same as a.tif. Give a 1/2 of it."


def test_a_box_typed_latitude_first_is_told_so():
    with pytest.raises(InputError, match="longitude first"):
        damagemap.list_imagery("38.4,-122.8,38.5,-122.7", "2026-03-01")


def test_answers_say_what_the_map_shows_and_why(client):
    answer(client, "Ana", 5, "intact")
    answer(client, "Ben", 5, "damaged")
    answer(client, "Cy", 5, "damaged")
    found = client.get("history", params={"text": "Building 5"}).json()["answers"]
    assert {each["by"]: each["stands"] for each in found} == {"Ana": False, "Ben": True, "Cy": True}
    assert "by the latest look, or else by the majority" in found[0]["shows"]


@pytest.mark.slow
def test_undo_after_clearing_the_marks_brings_the_map_back(cloudy_quick_run, tmp_path):
    opened = ServedRun(shutil.copytree(cloudy_quick_run.folder, tmp_path / "run"))
    before, person = opened.view.shown.figures.counts, looking()

    def once_it_is_learned():
        opened.update_if_due()
        while opened.job.progress:
            time.sleep(0.02)
        return opened.view.shown.figures.counts

    opened.mark(person, [Click(m.lon, m.lat, None) for _, m in opened.view.state.evidence()])
    assert once_it_is_learned() != before
    opened.undo(person)
    assert serializers.state(opened.view)["unlearned"]  # by which the page says that it is behind
    assert once_it_is_learned() == before


@pytest.mark.slow
def test_swapped_dates_are_put_right_with_one_press(inputs, clean_run, tmp_path):
    wrong = quick_map(inputs, tmp_path / "run", pre=inputs.post, post=inputs.pre)
    opened = ServedRun(wrong.folder)
    assert "scenes_swapped" in [each.code for each in opened.view.summary.notices]
    opened.swap_dates()
    while opened.job.progress:
        time.sleep(0.02)
    assert not {"scenes_swapped", "dates_reversed"} & {n.code for n in opened.view.summary.notices}
    assert opened.view.shown.figures.counts == clean_run.counts
