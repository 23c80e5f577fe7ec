"""What is in view on laptops and tablets, and what the card does when things go wrong."""

import shutil

import pytest
from playwright.sync_api import expect

import damagemap
from damagemap.commands.viewer import Reply, ServedRun, Speaker
from tests.browsing import (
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
    for sent, (width, height) in enumerate([(1366, 768), (1024, 768), (768, 1024)]):
        page.set_viewport_size({"width": width, "height": height})
        expect_in_view(page, ":is(#viewer nav, #viewer aside) button")
        assert page.locator("#viewer nav").bounding_box()["height"] < 50
        page.tap("#review")
        on_card(page)
        expect_in_view(page, "#card :is(img, button)")
        page.tap("#layout")
        expect(page.locator(".cell")).to_have_count(6)
        page.locator(".cell").last.tap()
        with page.expect_response("**/answers/review"):
            page.tap("#send")
        assert len(own_marks(opened)) == 6 * (sent + 1)
        on_card(page)
        expect_in_view(page, "#card :is(img, button, select)")
        page.tap("#layout")
        page.tap("#close-card")
    assert [mark.status for mark in own_marks(opened)].count("damaged") == 3


def test_no_answer_is_sent_for_a_picture_out_of_view(page, opened):
    page.set_viewport_size({"width": 1000, "height": 300})
    page.keyboard.press("r")
    on_card(page)
    page.click(".meanings summary")
    page.locator("#card").evaluate("(card) => card.scrollTo(0, 999)")
    page.keyboard.press("d")
    expect(page.locator("#toast")).to_contain_text("not in view")
    assert not own_marks(opened)


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_review_by_keyboard_alone_on_accessible_screens(page, opened, theme):
    page.evaluate("(isDark) => document.body.classList.toggle('dark', isDark)", theme == "dark")
    page.keyboard.press("r")
    on_card(page)
    assert not serious_violations(page)
    page.keyboard.press("l")
    on_card(page)
    page.press("#layout", "Enter")
    expect(page.locator(".cell")).to_have_count(6)
    for key in "d22":
        page.keyboard.press(key)
    assert not serious_violations(page)
    page.keyboard.press("Enter")
    expect(page.locator("#card-progress")).to_contain_text("7 of 30")
    said = sorted(mark.status for mark in own_marks(opened))
    assert said == ["damaged"] * 5 + ["intact"] * 2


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
    expect(page.locator("#send")).to_have_text("Send: 1 missed")
    expect_in_view(page, "#card :is(img, button)")
    assert not serious_violations(page)
    with page.expect_response(f"**/squares/{square}") as sent:
        page.click("#send")
    assert len(sent.value.request.post_data_json["spots"]) == 1
    assert list(opened.view.ground.found) == [square]
