"""The viewer as a responder uses it, in real Chromium."""

import re
import signal
import subprocess
from contextlib import contextmanager

import cv2
import geopandas as gpd
import numpy as np
import pytest
from playwright.sync_api import expect

from damagemap.outputs.styles import COLOURS, rgb
from tests.programs import COMMAND

MARKUP = "<img src=x onerror=alert(1)>"
ZOOM, MAP = 18, {"x": 0, "y": 0, "width": 1046, "height": 768}
expect.set_options(timeout=90_000)


@contextmanager
def serving(*arguments):
    command = [*COMMAND, "serve", "--no-browser", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://127\.0\.0\.1\S+", server.stdout.readline())[0]
        finally:
            server.send_signal(signal.SIGTERM)


@pytest.fixture
def page(browser):
    page, faults = browser.new_page(viewport={"width": 1366, "height": 768}), []
    local = ("http://127.0.0.1:", "data:", "blob:")
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on("request", lambda request: request.url.startswith(local) or faults.append(request.url))
    page.set_default_timeout(90_000)
    page.faults = faults
    return page


@contextmanager
def slow_server(page):
    """No mark is answered meanwhile, so the user's clicks and keys run ahead of the page."""
    held, is_slow = [], True
    page.route("**/marks", lambda route: held.append(route) if is_slow else route.continue_())
    yield
    is_slow = False
    for route in held:
        route.continue_()


def settled(page):
    page.wait_for_selector(".leaflet-tile-loaded")
    page.wait_for_function("[...document.querySelectorAll('#map img')].every((i) => i.complete)")
    page.wait_for_timeout(400)
    return cv2.imdecode(np.frombuffer(page.screenshot(clip=MAP), np.uint8), cv2.IMREAD_COLOR)[
        ..., ::-1
    ]


def damage_pixels(picture):
    return (np.abs(picture.astype(int) - rgb(COLOURS["damaged"])).max(-1) < 12).sum()


def go_to(page, point):
    page.fill("#typed-place", f"{point.y}, {point.x}")
    with page.expect_response("**/place?*"):
        page.press("#typed-place", "Enter")
    page.wait_for_url(re.compile(rf"run=\w+#{ZOOM}/"))


def upload(page, name, file):
    with page.expect_response("**/gradio_api/upload?*"):
        page.set_input_files(f"#{name} input[type=file]", file)
    expect(page.locator(f"#{name} .file-preview")).to_be_visible()


def test_from_two_scenes_to_a_geopackage(page, inputs, town, tmp_path):
    truth = town.truth()
    truth[["uid", "geometry"]].assign(owner=MARKUP).to_file(tmp_path / "houses.gpkg")
    centre = gpd.GeoSeries([truth.union_all().envelope.centroid], crs=truth.crs)
    metres_per_px = 40_075_016.7 / 2**ZOOM / 256
    offsets = (
        truth.centroid.to_crs(3857).get_coordinates()
        - centre.to_crs(3857).get_coordinates().iloc[0]
    )
    spots = offsets.to_numpy() / (metres_per_px, -metres_per_px) + (523, 384)
    with serving("--runs", tmp_path / "runs") as address:
        page.goto(address)
        page.click("text=Check the files")
        expect(page.locator("#verdict")).to_contain_text("After: has no file yet")
        for name, file in (
            ("pre", inputs.pre),
            ("post", inputs.post),
            ("footprints", tmp_path / "houses.gpkg"),
        ):
            upload(page, name, file)
        page.click("text=Check the files")
        expect(page.locator("#verdict")).to_contain_text("covers 100% of the scene after")
        expect(page.get_by_role("button", name="Open the map")).to_be_enabled()
        page.set_input_files("#marks input[type=file]", inputs.marks)
        expect(page.get_by_role("button", name="Open the map")).to_be_disabled()
        page.locator("#marks").get_by_label("Clear").click()
        page.click("text=Check the files")
        page.click("text=Open the map")
        expect(page.locator("#count-not_assessed")).to_have_text(str(len(truth)))
        go_to(page, centre.to_crs(4326)[0])

        clickable = np.flatnonzero(
            town.damaged & (spots[:, 1] > 60) & (abs(spots[:, 0] - 261) > 30)
        )[::2]
        with slow_server(page):
            for x, y in spots[clickable]:
                page.mouse.click(x, y)
            page.keyboard.press("z")
        marked = f"{len(clickable) - 1} marked damaged, 0 intact"
        expect(page.locator("#undo")).to_be_enabled()
        page.keyboard.press("v")
        page.mouse.click(*spots[clickable[0]])
        expect(page.locator("#attributes")).to_contain_text(MARKUP)
        expect(page.locator("#mark-count")).to_have_text(marked)
        page.click("#close-card")
        unmapped, view = settled(page), page.url

        page.click("#update")
        expect(page.locator("#count-not_assessed")).to_have_text("0")
        mapped = settled(page)
        assert damage_pixels(mapped) > 1.5 * damage_pixels(unmapped) > 0
        assert page.url == view

        page.drag_and_drop("#swipe span", "#map", target_position={"x": 700, "y": 400})
        moved = np.abs(settled(page).astype(int) - mapped).max(-1) > 4
        assert moved[150:, 300:660].mean() > 0.3
        assert not moved[150:, 740:].any()

        page.reload()
        expect(page.locator("#mark-count")).to_have_text(marked)
        with page.expect_download() as download:
            page.select_option("#download-kind", "geopackage")
            page.click("#download")
        download.value.save_as(tmp_path / "damage.gpkg")
        assert not page.faults
    buildings = gpd.read_file(tmp_path / "damage.gpkg", layer="buildings")
    assert buildings.index[buildings["source"] == "mark"].tolist() == clickable[:-1].tolist()
    assert ((buildings["status"] == "damaged") == town.damaged).mean() > 0.9


def test_review_threshold_audit_and_areas(page, run, tmp_path):
    gpd.read_file(run.folder / "damage.gpkg", layer="coverage").assign(name="Ward 1").to_file(
        tmp_path / "wards.gpkg"
    )
    with serving(run.folder, "--runs", tmp_path / "runs") as address:
        page.goto(address)
        expect(page.locator("#count-damaged")).to_have_text(str(run.counts["damaged"]))
        page.keyboard.press("r")
        expect(page.locator("#card-title")).to_contain_text("Review")
        page.keyboard.press("i")
        expect(page.locator("#mark-count")).to_contain_text("1 intact")

        page.click("#audit")
        expect(page.locator("#card-title")).to_contain_text("Audit")
        expect(page.locator("#card-text")).to_be_hidden()
        page.keyboard.press("u")
        expect(page.locator("#audited")).to_contain_text("Audit: 1 of")
        page.keyboard.press("Escape")

        with page.expect_response("**/threshold"):
            page.fill("#threshold", "0.01")
        page.set_input_files("#areas-file", tmp_path / "wards.gpkg")
        expect(page.locator("#toast")).to_contain_text("your areas")
        shown = page.inner_text("#count-damaged")
        assert f"Ward 1,Ward 1,{shown}," in (run.folder / "areas.csv").read_text(encoding="utf-8")

        page.keyboard.press("a")
        for corner in ((400, 200), (700, 200), (700, 500)):
            page.mouse.click(*corner)
        page.keyboard.press("Enter")
        expect(page.locator("#area-line")).to_be_visible()
        page.click("text=All runs")
        page.click("#earlier input")
        page.get_by_role("option", name="run").click()
        expect(page.locator("#threshold-value")).to_have_text("1%")
        assert not page.faults
