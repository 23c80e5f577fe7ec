"""The viewer as one responder uses it, in real Chromium."""

import re
import shutil

import geopandas as gpd
import numpy as np
import pytest
from playwright.sync_api import expect

from damagemap.commands.viewer.new_runs import start_unmapped
from damagemap.core.status import Grade
from damagemap.inputs.event import open_event
from damagemap.results.store.log import Store
from tests.browsing import (
    answer_truly,
    confirm_the_rest,
    download,
    held_back,
    is_clickable,
    on_card,
    on_card_or_none,
    own_marks,
    screen_places,
    serious_violations,
    serving,
    upload,
    without_map_tiles,
)
from tests.open_data import EVENT_DATE, box_of
from tests.programs import pdf_text
from tests.towns import changed, wards, write_image
from ui.viewer.registry import run_id

pytestmark = pytest.mark.slow
MARKUP = "<img src=x onerror=alert(1)>"
ANOTHERS_TITLE = {"by": "Team B", "texts": {"title": "Storm"}}


def test_the_page_leads_from_two_scenes_to_a_map_with_a_range(page, server, inputs, town, tmp_path):
    (tmp_path / "notes.pdf").write_bytes(b"%PDF")
    page.goto(server.address)
    page.click("text=Check the files")
    expect(page.locator("#verdict")).to_contain_text("After: has no file yet")
    for name, file in (("pre", inputs.pre), ("post", [inputs.post, tmp_path / "notes.pdf"])):
        upload(page, name, file)
    page.click("text=Check the files")
    expect(page.locator("#verdict")).to_contain_text("not used: notes.pdf")
    expect(page.locator("#start .file-preview a:visible")).to_have_count(0)
    upload(page, "footprints", inputs.footprints)
    expect(page.locator("#verdict")).not_to_contain_text("What was understood")
    expect(page.locator("#service")).to_be_hidden()
    assert not serious_violations(page)
    page.fill("#name input, #name textarea", "Santa Rosa 10/11/2017")
    page.click("text=Check the files")
    without_map_tiles(page)
    page.get_by_role("button", name="Open the map").dblclick()
    expect(page.locator("#run-name")).to_have_text("Santa Rosa 10/11/2017")
    assert len(list(server.runs.glob("Santa*"))) == 1

    step = page.locator("[aria-current=step]")
    expect(page.locator("#hint")).to_contain_text("Start from change")
    step.get_by_text("Start from change", exact=True).click()
    on_card(page)
    expect(page.locator("button[data-tool=inspect]")).to_have_attribute("aria-pressed", "true")
    expect(page.locator("[data-step=mark].done")).to_have_count(0)
    # When the learner finishes decides which answers surprise it, and so get a second look.
    answered = set()
    while len(answered) < 30:
        answered.add(answer_truly(page, town))
        expect(page.locator("#answer-count")).to_contain_text(f"{len(answered)} answered")
    expect(step).to_contain_text("Review")
    expect(page.locator("#busy")).to_be_hidden()
    expect(page.locator("#cost-count")).to_contain_text("more looks")
    page.click("#audit")
    expect(page.locator("#card-title")).to_contain_text("Audit")
    page.click("#layout")
    expect(page.locator(".cell")).to_have_count(24)
    while numbers := on_card_or_none(page):
        if len(numbers) == 1:
            answer_truly(page, town)
        else:
            confirm_the_rest(page, town.damaged)
    expect(step).to_contain_text("Publish")
    count = town.damaged.sum()
    expect(page.locator("#headline")).to_contain_text(f"{count} buildings damaged")
    assert f"{count} buildings damaged" in pdf_text(download(page, "pdf", tmp_path / "sheet.pdf"))
    assert not page.faults


def test_marking_by_click_and_by_box(page, server, inputs, town, tmp_path):
    town.truth()[["geometry"]].assign(owner=MARKUP).to_file(tmp_path / "houses.gpkg")
    start_unmapped(
        folder := server.runs / "marking",
        open_event(changed(inputs, marks=None, footprints=tmp_path / "houses.gpkg"), 0.5),
        "Marking",
    )
    page.goto(f"{server.address}?run={run_id(folder)}#15/0.9035/1.2048")
    expect(page.locator("#hint")).to_contain_text("Click about 20")
    page.mouse.click(540, 406)
    page.wait_for_url(re.compile("#18/"))  # too far out to mark
    places = screen_places(page, town)
    rows = np.flatnonzero(town.damaged & is_clickable(places))[::2]
    with held_back(page, "**/many-marks"):
        for x, y in places[rows]:
            page.mouse.click(x, y)
        page.keyboard.press("z")
    marked = f"{len(rows) - 1} damaged"
    page.keyboard.press("v")
    page.mouse.click(*places[rows[0]])
    expect(page.locator("#attributes")).to_contain_text(MARKUP)
    expect(page.locator("#mark-count")).to_have_text(f"{marked}, 0 intact")
    page.keyboard.press("Escape")

    houses = np.flatnonzero(
        ~town.damaged
        & ~np.roll(town.damaged, -1)
        & is_clickable(places)
        & (np.diff(places[:, 0], append=0) > 0)
    )
    for key, intact in (("i", 2), ("clear", 0)):
        page.keyboard.press("s")
        page.mouse.move(*places[houses[0]] - 15)
        page.mouse.down()
        page.mouse.move(*places[houses[0] + 1] + 15, steps=3)
        page.mouse.up()
        page.click(f"[data-selection={key}]")
        expect(page.locator("#mark-count")).to_have_text(f"{marked}, {intact} intact")

    page.keyboard.press("m")
    page.click("#cancel")
    expect(page.locator("#toast")).to_contain_text("Cancelled")
    page.click("#update")
    expect(page.locator("#count-not_assessed")).to_have_text("0")
    buildings = gpd.read_file(
        download(page, "geopackage", tmp_path / "damage.gpkg"), layer="buildings"
    )
    assert buildings.index[buildings["source"] == "mark"].tolist() == rows[:-1].tolist()
    assert ((buildings["status"] == "damaged") == town.damaged).mean() > 0.9
    assert not page.faults


def test_an_answer_belongs_to_the_building_on_the_card(page, opened):
    page.keyboard.press("r")
    first = on_card(page)
    page.keyboard.press("d")
    assert on_card(page) != first
    with held_back(page, "**/undo"):
        page.keyboard.press("z")
        page.keyboard.press("i")
    expect(page.locator("#mark-count")).to_contain_text("1 intact")
    assert [mark.status for mark in own_marks(opened)] == ["intact"]
    on_card(page)
    page.keyboard.press("m")
    expect(page.locator("#busy")).to_be_visible()
    expect(page.locator("#busy")).to_be_hidden()
    page.keyboard.press("z")
    assert on_card(page) == first
    expect(page.locator("#answer-count")).to_contain_text("0 answered")


def test_undo_reaches_back_across_a_reload_and_a_new_name(page, opened):
    page.keyboard.press("r")
    asked = on_card(page)
    page.keyboard.press("d")
    expect(page.locator("#answer-count")).to_contain_text("1 answered")
    assert [mark.grade for mark in own_marks(opened)] == [Grade.DAMAGED]
    with page.expect_response("**/person"):
        page.fill("#person", "Team A")
        page.press("#person", "Enter")
    assert [mark.by for mark in own_marks(opened)] == ["Team A"]
    page.reload()
    page.click("#undo")
    assert on_card(page) == asked
    assert not own_marks(opened)


def test_a_mark_made_offline_is_sent_once_and_with_its_grade(page, opened, town):
    places = screen_places(page, town)
    page.keyboard.press("x")

    def lose_the_reply(route):
        route.fetch()
        route.abort()

    page.route("**/many-marks", lose_the_reply, times=1)
    page.route("**/many-marks", lambda route: route.abort(), times=1)
    with page.expect_response("**/many-marks"):
        page.mouse.click(*places[np.flatnonzero(~town.damaged & is_clickable(places))[0]])
    assert [mark.grade for mark in own_marks(opened)] == [Grade.DESTROYED]


def test_keys_and_drags_do_only_what_they_seem_to(page, opened, town):
    places, updates = screen_places(page, town), []
    page.on("request", lambda request: request.url.endswith("/update") and updates.append(request))
    spot = places[np.flatnonzero(~town.damaged & is_clickable(places))[0]]
    page.keyboard.press("i")
    page.mouse.click(*spot)
    page.keyboard.press("a")
    for corner in ((540, 200), (800, 200), (800, 500), (540, 500)):
        page.mouse.click(*corner)
    page.click("#undo")
    page.keyboard.press("Enter")
    expect(page.locator("#due")).to_contain_text("the area has changed")
    assert len(Store(opened).read().facts["area"]) == 3
    page.keyboard.press("d")
    page.mouse.move(600, 400)
    page.mouse.wheel(0, -120)
    page.wait_for_selector(".leaflet-zoom-anim", state="attached")
    page.mouse.down()
    page.mouse.move(660, 440)
    page.mouse.up()
    page.click("#advanced summary")
    page.locator("#learner").press("m")
    for value, shown in (("0.99", "99.0%"), ("0.986", "98.6%")):
        with page.expect_response("**/report"):
            page.fill("#threshold", value)
        expect(page.locator("#threshold-value")).to_have_text(shown)
    assert [mark.status for mark in own_marks(opened)] == ["intact"]
    assert not updates


def test_an_auditor_sees_no_score(page, opened):
    page.click("#audit")
    asked, ring = on_card(page), page.locator("#map path[d*=a26]").bounding_box()
    page.mouse.click(ring["x"] + ring["width"] / 2, ring["y"] + ring["height"] / 2)
    page.keyboard.press("u")
    expect(page.locator("#audited")).to_contain_text("1 of")
    assert on_card(page) != asked
    expect(page.locator("#card")).not_to_contain_text("chance")


def test_downloads_texts_versions_and_the_run_itself(page, server, opened, town, tmp_path):
    assert len(gpd.read_file(download(page, "marks", tmp_path / "marks.geojson"))) == 20
    page.click("#open-downloads")
    expect(
        page.locator("[data-kind=pdf-areas], [data-kind=area-parents]").locator("visible=true")
    ).to_have_count(0)
    page.click("#open-publication")
    page.request.post(f"{server.address}runs/{run_id(opened)}/publication", data=ANOTHERS_TITLE)
    page.get_by_label("Organisation").fill(MARKUP)
    assert not serious_violations(page)
    page.keyboard.press("Enter")
    page.keyboard.press("Escape")

    wards(town, MARKUP, "Ward 2").to_file(tmp_path / "wards.gpkg")
    town.truth()[:1][["geometry"]].assign(name=MARKUP).to_file(tmp_path / "school.gpkg")
    page.click("#open-places")
    page.click("#open-extras")
    page.get_by_label("Areas, such as wards").set_input_files(tmp_path / "wards.gpkg")
    page.get_by_label("Facilities, with").set_input_files(tmp_path / "school.gpkg")
    page.click("text=Add them")
    expect(page.locator("#places").get_by_role("button", name=MARKUP)).to_have_count(2)
    assert not serious_violations(page)
    view_before = page.url
    page.locator("#places").get_by_role("button", name="Ward 2").click()
    expect(page).not_to_have_url(view_before)
    expect(page.locator("#map .area-name")).to_have_count(2)
    expect(page.locator("#map .facility")).to_have_count(1)

    page.click("#open-versions")
    page.click("#open-version")
    later = write_image(tmp_path / "later.tif", town.post)
    page.get_by_label("A later scene").set_input_files(later)
    page.click("text=Make the next version")
    expect(page.locator("#version-dialog")).to_be_visible()  # it asks for the date
    page.locator("#version-dialog").get_by_label("Date after").fill("2026-03-02")
    page.click("text=Make the next version")
    with page.expect_response("**/tiles/changes/**"):
        page.check("#only-changes")
    expect(page.locator("#after-date option")).to_have_count(3)
    places = screen_places(page, town)
    page.mouse.click(*places[is_clickable(places)][0])
    expect(page.locator("#card")).to_contain_text("Version 1: ")
    assert not serious_violations(page)
    shutil.unpack_archive(download(page, "zip", tmp_path / "all.zip"), tmp_path / "all")
    assert f"Storm\nBuilding damage assessment · {MARKUP}" in (
        tmp_path / "all/README.txt"
    ).read_text(encoding="utf-8")
    assert "Ward 2" in (tmp_path / "all/areas.csv").read_text(encoding="utf-8")

    page.click("#open-versions")
    page.locator("#changes tr", has_text="newly assessed").first.locator("button").click()
    expect(page.locator("#card")).to_contain_text("Version 1: not assessed")
    page.click("#open-versions")
    assert not serious_violations(page)
    page.get_by_role("link", name="Version 1").click()
    expect(page.locator("#earlier-version")).to_contain_text("This is version 1")
    expect(page.locator("#count-not_assessed")).not_to_have_text("0")
    expect(page.locator("#review")).to_be_hidden()
    page.click("#to-latest")

    page.click("#advanced summary")
    page.click("#open-rename")
    page.get_by_label("The run’s name").fill("North / day 2")
    page.keyboard.press("Enter")
    expect(page.locator("#run-name")).to_have_text("North / day 2")
    page.click("#open-delete")
    page.click("text=Delete the run")
    page.wait_for_url(server.address)
    assert not opened.exists()
    assert list(server.runs.glob(".deleted/*/evidence.sqlite"))
    assert not [fault for fault in page.faults if not isinstance(fault, str)]


def test_open_imagery_is_fetched_from_the_start_page(page, stand_in, town, tmp_path):
    with serving("--runs", tmp_path / "runs") as address:
        page.goto(address)
        page.get_by_role("tab", name="Fetch open imagery").click()
        page.locator("#event-date").get_by_role("textbox").fill(EVENT_DATE)
        typed, area = page.locator("#box").get_by_role("textbox"), page.locator("#box-map")
        expect(area.locator(".degrees").first).to_be_visible()
        area.drag_to(area, source_position={"x": 99, "y": 99}, target_position={"x": 150, "y": 150})
        expect(typed).to_have_value(re.compile(r"(-?[\d.]+, ){3}"))
        town.truth().to_file(tmp_path / "area.gpkg")
        upload(page, "box-file", tmp_path / "area.gpkg")
        expect(typed).to_have_value(re.compile(f"^{town.truth().to_crs(4326).total_bounds[0]:.5f}"))
        for box, said in (
            (f"{stand_in.url}/area.gpkg", "not four numbers"),
            (box_of(town), "Images of this box: 2"),
        ):
            page.locator("#box").get_by_role("textbox").fill(box)
            page.get_by_role("button", name="Find imagery").click()
            expect(page.locator("#fetch-verdict")).to_contain_text(said)
        expect(page.locator("#box-map path.leaflet-interactive")).to_have_count(2)
        assert not serious_violations(page)
        page.click("text=Fetch and open")
        expect(page.locator("#fetch-progress progress")).to_be_visible()
        expect(page.locator("#count-not_assessed")).to_have_text(str(len(town.damaged)))
