"""The real server, and a page in real Chromium."""

import re
import signal
import subprocess
from contextlib import contextmanager

import geopandas as gpd
import numpy as np
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from damagemap.results.store.log import Store
from tests.programs import COMMAND

ZOOM = 18
PATIENCE_MS = 60_000
expect.set_options(timeout=PATIENCE_MS)


@contextmanager
def serving(*arguments, stop=signal.SIGTERM, command=COMMAND):
    with subprocess.Popen(
        [*command, "serve", "--no-browser", *map(str, arguments)], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            yield re.search(r"http://127\.0\.0\.1\S+", server.stdout.readline())[0]
        finally:
            server.send_signal(stop)


def new_page(browser, width=1366, height=768, **options):
    """With a storage of its own, as another person's would be."""
    page, faults = browser.new_page(viewport={"width": width, "height": height}, **options), []
    local = ("http://127.0.0.1:", "data:", "blob:")
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on("request", lambda request: request.url.startswith(local) or faults.append(request.url))
    page.set_default_timeout(PATIENCE_MS)
    page.faults = faults
    return page


def without_map_tiles(page):
    """For long runs of answers: drawing the map at each building is much of their time."""
    devtools = page.context.new_cdp_session(page)
    devtools.send("Network.enable")
    devtools.send("Network.setBlockedURLs", {"urls": ["*/tiles/*"]})
    return page


def upload(page, name, file):
    with page.expect_response("**/gradio_api/upload?*"):
        page.set_input_files(f"#{name} input[type=file]", file)
    expect(page.locator(f"#{name} .file-preview")).to_be_visible()


def on_card(page):
    """The numbers of the buildings that are asked about, once they are shown."""
    card = page.wait_for_selector("#card[data-buildings]")
    return list(map(int, card.get_attribute("data-buildings").split(",")))


def on_card_or_none(page):
    """The same, or None once the card has closed because nothing is left to ask."""
    card = page.wait_for_selector("#card[data-buildings], #card[hidden]", state="attached")
    return on_card(page) if card.is_visible() else None


def answer_truly(page, town):
    (number,) = on_card(page)
    page.keyboard.press("d" if town.damaged[number - 1] else "i")
    return number


def confirm_the_rest(page, is_damaged):
    """Answer a contact sheet. `is_damaged` is by row. Returns its buildings."""
    numbers = on_card(page)
    truth = is_damaged[np.array(numbers) - 1]
    is_usual = truth.mean() >= 0.5
    for cell in np.flatnonzero(truth != is_usual):
        page.locator(".cell").nth(int(cell)).click()
    page.click("#rest-damaged" if is_usual else "#rest-intact")
    return numbers


def screen_places(page, town):
    """Centre the map on the town. Returns where each building then is."""
    truth = town.truth().to_crs(3857)
    centre = truth.union_all().envelope.centroid
    lonlat = gpd.GeoSeries([centre], crs=3857).to_crs(4326)[0]
    page.fill("#typed-place", f"{lonlat.y}, {lonlat.x}")
    with page.expect_response("**/place?*"):
        page.press("#typed-place", "Enter")
    page.wait_for_url(re.compile(rf"run=\w+#{ZOOM}/"))
    box, metres_per_px = page.locator("#map").bounding_box(), 40_075_016.7 / 2**ZOOM / 256
    offsets = (truth.centroid.get_coordinates().to_numpy() - (centre.x, centre.y)) / (
        metres_per_px,
        -metres_per_px,
    )
    return offsets + (box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)


def download(page, kind, path):
    page.click("#open-downloads")
    with page.expect_download() as started:
        page.click(f"[data-kind={kind}]")
    started.value.save_as(path)
    page.keyboard.press("Escape")
    return path


def serious_violations(page):
    """What axe-core finds wrong with the page as it is now."""
    # A button that is still fading in has too little contrast.
    page.wait_for_function("!document.getAnimations().some((a) => a instanceof CSSTransition)")
    found = Axe().run(page).response["violations"]
    return {
        each["id"]: [node["html"][:120] for node in each["nodes"][:4]]
        for each in found
        if each["impact"] in ("serious", "critical")
    }


@contextmanager
def held_back(page, pattern):
    """These requests are not answered meanwhile, so clicks and keys run ahead of the page."""
    held, is_slow = [], True
    page.route(pattern, lambda route: held.append(route) if is_slow else route.continue_())
    yield
    is_slow = False
    for route in held:
        route.continue_()


def own_marks(folder):
    return [mark for _, mark in Store(folder).read().evidence() if mark.by]


def is_clickable(places):
    """Clear of the hint, the swipe's handle and the buttons."""
    return (places[:, 1] > 160) & (places[:, 1] < 700) & (places[:, 0] > 530)
