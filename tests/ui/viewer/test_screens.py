"""What is in view on laptops and tablets, and what the card does when things go wrong."""

import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

import damagemap
from damagemap.commands.viewer import Reply, ServedRun, Speaker
from damagemap.results.store.log import Store
from tests.browsing import (
    confirm_the_rest,
    is_clickable,
    new_page,
    on_card,
    own_marks,
    screen_places,
    serious_violations,
    without_map_tiles,
)
from tests.towns import truth_of
from ui.viewer.registry import run_id

pytestmark = pytest.mark.slow


@pytest.fixture
def page(browser):
    return without_map_tiles(new_page(browser, has_touch=True))


def expect_in_view(page, selector):
    found = page.locator(f"{selector}:visible").all()
    assert found
    for each in found:
        expect(each).to_be_in_viewport(ratio=0.99, timeout=2000)


def test_every_control_and_picture_is_in_view(page, opened):
    for width, height in (1366, 768), (1024, 768), (768, 1024), (390, 844), (844, 390):
        page.set_viewport_size({"width": width, "height": height})
        is_phone = min(width, height) < 600
        expect_in_view(page, ":is(#viewer nav button, #ways button, .date)")
        if not is_phone:
            expect_in_view(page, "#viewer aside button")
            assert page.locator("#viewer nav").bounding_box()["height"] < 50
        page.tap("#review")
        on_card(page)
        expect_in_view(page, "#card :is(img, button)")
        page.tap("#layout")
        expect(page.locator(".cell")).to_have_count(16 if is_phone else 24)
        expect_in_view(page, "#card :is(.cell, .send button)")
        page.tap("#layout")
        page.tap("#close-card")


def test_on_a_phone_nothing_is_cut_off_and_a_place_can_be_typed(page, opened):
    page.set_viewport_size({"width": 390, "height": 844})
    for name in ("places", "versions", "history", "sheet", "downloads"):
        page.tap(f"#open-{name}")
        dialog = page.wait_for_selector("dialog[open]:has(td, li, form)")
        assert dialog.evaluate("(each) => each.scrollWidth <= each.clientWidth"), name
        page.keyboard.press("Escape")
    page.tap("#open-jump")
    page.fill("#typed-place", "0.9035, 1.2048")
    page.keyboard.press("Enter")
    page.wait_for_url(re.compile("#18/0.903"))
    page.tap("[data-tool=area]")
    for corner in ((60, 260), (330, 260), (330, 420)):
        page.touchscreen.tap(*corner)
    page.tap("#finish")
    expect(page.locator("#due")).to_contain_text("the area has changed")


def test_a_sheet_that_was_confirmed_without_a_look_is_set_aside(page, opened, town):
    page.keyboard.press("r")
    on_card(page)
    page.click("#layout")
    expect(page.locator(".cell")).to_have_count(24)
    usual = "d" if town.damaged[np.array(on_card(page)) - 1].mean() > 0.5 else "i"
    page.keyboard.press(usual)
    expect(page.locator("#toast")).to_contain_text("went unnoticed")
    assert not said_in_review(opened)
    with page.expect_response("**/answers/review"):
        numbers = confirm_the_rest(page, town.damaged)
    said = said_in_review(opened)
    assert len(said) >= 22
    assert said.items() <= {(n - 1, town.damaged[n - 1]) for n in numbers}


def said_in_review(folder):
    evidence = Store(folder).read().evidence()
    return {r: m.status == "damaged" for r, m in evidence if m.source == "review" and m.used}


def test_no_answer_is_sent_for_a_picture_out_of_view(page, opened):
    page.set_viewport_size({"width": 700, "height": 510})
    page.keyboard.press("r")
    on_card(page)
    page.click(".meanings summary")
    page.locator("#card").evaluate("(card) => card.scrollTo(0, 999)")
    page.keyboard.press("d")
    expect(page.locator("#toast")).to_contain_text("not in view")
    assert not own_marks(opened)


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_review_by_keyboard_alone_on_accessible_screens(page, opened, town, theme):
    page.evaluate("(isDark) => document.body.classList.toggle('dark', isDark)", theme == "dark")
    page.keyboard.press("r")
    on_card(page)
    assert not serious_violations(page)
    page.keyboard.press("l")
    on_card(page)
    page.press("#layout", "Enter")
    expect(page.locator(".cell")).to_have_count(24)
    truth = town.damaged[np.array(on_card(page)) - 1]
    for cell in np.flatnonzero(truth):
        page.locator(".cell").nth(int(cell)).press("Space")
    assert not serious_violations(page)
    with page.expect_response("**/answers/review"):
        page.keyboard.press("i")
    _, *of_sheet = said_in_review(opened).items()
    assert len(of_sheet) >= 22
    assert all(is_damaged == town.damaged[row] for row, is_damaged in of_sheet)


def test_a_picture_that_always_fails_does_not_block_the_card(page, opened):
    page.route("**/pictures/after/*", lambda route: route.fulfill(status=500))
    page.keyboard.press("r")
    first = on_card(page)
    expect(page.locator("#card-title")).to_contain_text("cannot be shown")
    page.unroute("**/pictures/after/*")
    page.keyboard.press("d")
    page.keyboard.press("u")
    assert on_card(page) != first
    assert [mark.status for mark in own_marks(opened)] == ["unsure"]


def test_the_card_follows_an_undo_and_a_changed_row_stays(page, opened, town):
    places = screen_places(page, town)
    page.mouse.click(*places[~town.damaged & is_clickable(places)][0])
    page.click("#card [data-answer=x]")
    expect(page.locator("#card")).to_contain_text("Marked: destroyed")
    page.click("#undo")
    expect(page.locator("#card")).not_to_contain_text("Marked: destroyed")

    page.click("#open-history")
    row = page.locator("#history-list li").nth(2)
    title = row.locator("b").inner_text()
    expect(row.locator("[aria-pressed=true]")).to_contain_text("Damaged")
    row.locator("[data-answer=i]").click()
    expect(row.locator("[aria-pressed=true]")).to_contain_text("Intact")
    expect(row.locator("b")).to_contain_text(title)
    assert not serious_violations(page)


def test_the_swipe_starts_on_the_imagery_and_a_deleted_run_shows_no_tools(page, opened):
    imaged = page.locator("#map .leaflet-overlay-pane path").first.bounding_box()
    assert 0 < page.locator("#swipe").bounding_box()["x"] - imaged["x"] < imaged["width"]
    page.evaluate("() => import('/viewer/page.js').then(({ post }) => post('delete'))")
    expect(page.locator("#run-name")).to_have_text("This run was deleted")
    expect(page.locator("#viewer button:visible")).to_have_count(0)


def test_the_audit_goes_on_to_squares_of_ground(page, server, found_run, inputs):
    folder = shutil.copytree(found_run.folder, server.runs / "found")
    damagemap.audit(folder, truth_of(inputs), size=50)
    opened = ServedRun(folder)
    while rows := [each.row for each in opened.view.to_audit()]:
        looks = [Reply(row + 1, "unsure", look=opened.view.next_look(row)) for row in rows]
        opened.answer(Speaker("a"), "audit", looks)
    page.goto(f"{server.address}?run={run_id(folder)}")
    expect(page.locator("#audited")).to_contain_text("50 of 50")
    page.click("#audit")
    square = int(page.wait_for_selector("#card[data-square]").get_attribute("data-square"))
    for x in (60, 200):
        page.locator("#card img").last.click(position={"x": x, "y": 200})
    page.locator("#card .spot").first.click()
    expect(page.locator("#send")).to_have_text("Send: 1 damaged")
    expect_in_view(page, "#card :is(img, button)")
    assert not serious_violations(page)
    with page.expect_response(f"**/squares/{square}") as sent:
        page.click("#send")
    assert len(sent.value.request.post_data_json["spots"]) == 1
    assert list(opened.view.ground.found) == [square]


def test_a_click_on_the_white_line_reaches_the_building_under_it(page, opened, town):
    places = screen_places(page, town)
    row = np.flatnonzero(~town.damaged & is_clickable(places))[0]
    line = page.locator("#swipe").bounding_box()
    page.mouse.move(line["x"] + line["width"] / 2, 120)
    page.mouse.down()
    page.mouse.move(places[row, 0], 120, steps=3)
    page.mouse.up()
    page.mouse.click(*places[row])
    expect(page.locator("#card-title")).to_contain_text(f"Building {row + 1}:")
