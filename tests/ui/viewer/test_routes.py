"""The viewer's rules, at the level of its routes."""

import re

import pytest
import shapely

import damagemap
from damagemap.commands.viewer import Reply, ServedRun, Speaker, downloads, history, serializers
from tests.people import to_review
from tests.towns import write_image
from ui.viewer.registry import run_id
from ui.viewer.start_page import STATIC


def corners(west, south, east, north):
    return {"corners": [[west, south], [east, south], [east, north], [west, north]]}


def test_an_area_must_hold_buildings_and_the_review_keeps_to_it(client, run):
    houses = run.buildings().to_crs(4326)
    west, south, east, north = houses.total_bounds
    refused = client.post("area", json=corners(west - 4e-5, south - 4e-5, west, south))
    assert "holds no building" in refused.json()["detail"]
    middle = (south + north) / 2
    client.post("area", json=corners(west, south, east, middle)).raise_for_status()
    asked = client.post("handouts/review", json={"by": "A", "count": 12}).json()
    assert len(asked) == 12
    assert all(building["lat"] < middle + 1e-5 for building in asked)


def test_a_blank_name_is_refused(client):
    assert "is empty" in client.post("name", json={"name": "  "}).json()["detail"]


def test_destroyed_against_damaged_is_listed_as_a_disagreement(run):
    opened = ServedRun(run.folder)
    first, second = (row + 1 for row in to_review(opened, 2))
    for person, number, grade in (
        ("A", first, "destroyed"),
        ("B", first, "damaged"),
        ("A", second, "damaged"),
    ):
        opened.answer(Speaker(person), "review", [Reply(number, "damaged", grade)])
    listed = history.answer_history(opened.view, "")[:3]
    assert [(each["id"], each["grades_differ"]) for each in listed] == [
        (first, True),
        (first, True),
        (second, False),
    ]


@pytest.mark.slow
def test_after_new_imagery_the_past_can_be_read_but_not_changed(run, client, town, tmp_path):
    client.post("audit")
    number = client.post("handouts/audit", json={"by": "A", "count": 1}).json()[0]["id"]
    client.post("answers/audit", json={"replies": [{"id": number, "status": "intact"}]})
    ServedRun(run.folder).save()
    damagemap.update(run.folder, post=write_image(tmp_path / "later.tif", town.post))
    (said,) = client.get("history", params={"text": number}).json()["answers"]
    assert said["source"] == "audit"
    client.post("report", json={"post_date": "2030-01-02"}).raise_for_status()
    versions = client.get("versions").json()
    assert [each["number"] for each in versions] == [1, 2]
    assert versions[1]["date"] == "2030-01-02"

    first = f"http://127.0.0.1/runs/{run_id(run.folder)}v1"
    assert client.get(f"{first}/state").json()["map_version"] == 1
    assert client.post(f"{first}/name", json={"name": "Other"}).status_code == 403
    assert client.get(f"{first}/download/areas").text.startswith("\ufeffarea,")
    assert client.get(f"{first[:-1]}7/state").status_code == 404


def test_the_first_patch_is_the_one_with_the_damage(run):
    view = ServedRun(run.folder).view
    houses = run.buildings().to_crs(4326)
    intact = houses[houses["status"] == "not_damaged"].envelope[:30].union_all()
    ruin = houses[houses["source"] == "mark"].envelope.iloc[0]
    patches = serializers._patches(view, shapely.union(intact, ruin))
    assert shapely.box(*patches[0]).intersects(ruin.centroid)


def test_every_download_is_offered_under_its_own_name():
    names = [
        *downloads.OWN_FILES.values(),
        *((ending, of.get("format", kind)) for kind, (ending, of) in downloads.EXPORTS.items()),
    ]
    assert len(set(names)) == len(names)
    page = (STATIC / "viewer.html").read_text(encoding="utf-8")
    assert set(re.findall(r'data-kind="([\w-]+)"', page)) == set(downloads.DOWNLOADS) - {"gpx"}
