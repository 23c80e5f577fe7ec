"""The viewer in Chromium, which must be on PATH. docs/speed.md holds the results."""

import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from playwright.sync_api import Page, Response, sync_playwright

import damagemap
from benchmarks.city import city_run
from benchmarks.command import WORK, run_parts
from benchmarks.study import event_inputs, open_study
from damagemap.core.progress import Progress
from damagemap.learning.learners.interface import Head, Samples
from damagemap.learning.learners.ncpu import NcPU
from damagemap.run.open_run import OpenRun

UPDATES = 4
PANS = ((350, 0), (0, 300), (-350, 0), (0, -300))
BUSY_HIDDEN = "document.getElementById('busy').hidden"
TILES = "[...document.querySelectorAll('.leaflet-status-pane img')]"
ALL_LOADED = (
    f"{TILES}.length && [...document.querySelectorAll('#map img')].every((i) => i.complete)"
)


@contextmanager
def viewing(run: Path) -> Iterator[tuple[Page, str]]:
    command = [
        sys.executable,
        "-m",
        "ui.cli",
        "serve",
        str(run),
        "--no-browser",
        f"--runs={WORK}/runs",
    ]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        sync_playwright() as driver,
    ):
        assert server.stdout
        try:
            browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1366, "height": 768})
            page.set_default_timeout(300_000)
            yield page, re.findall(r"http\S+", server.stdout.readline())[0]
        finally:
            server.terminate()


class TimedNcPU(NcPU):
    seconds = 0.0

    def fit(self, samples: Samples, progress: Progress) -> Head:
        start = time.perf_counter()
        head = super().fit(samples, progress)
        self.seconds = time.perf_counter() - start
        return head


def time_update(data: Path) -> None:
    shutil.rmtree(WORK / "viewed", ignore_errors=True)
    run = damagemap.map_damage(event_inputs(data, "santa-rosa", "random-100-a"), WORK / "viewed")
    study = open_study(data, "santa-rosa")
    learner = TimedNcPU(steps=damagemap.Settings().steps, seed=0)
    study.fitted(study.marks("random-100-a"), learner)
    print(f"The learner's own fit: {learner.seconds:.2f} s")
    lon, lat = study.store.buildings.lonlat[study.damaged][300]
    with viewing(run.folder) as (page, address):
        page.goto(f"{address}#18/{lat}/{lon}")
        page.wait_for_function(ALL_LOADED)
        for _ in range(UPDATES):
            page.wait_for_timeout(10_000)  # a person looks and marks in between
            start = time.perf_counter()
            page.click("#update")
            for done in (f"!{BUSY_HIDDEN}", f"{BUSY_HIDDEN} && {ALL_LOADED}"):
                page.wait_for_function(done, polling=20)
            seconds = time.perf_counter() - start
            print(f"Click to new colours: {seconds:.2f} s, {seconds / learner.seconds:.2f}× fit")
        page.wait_for_timeout(10_000)
    print(f"Blocks encoded again: {damagemap.open_run(run.folder).record['blocks_computed']}")


def pan_a_city(data: Path) -> None:
    responses: list[Response] = []
    with viewing(city_run()) as (page, address):
        page.on("response", lambda response: responses.append(response))
        page.goto(address)
        page.wait_for_function(ALL_LOADED)
        page.click("#display summary")
        page.fill("#opacity", "0.5")
        for _ in range(7):
            page.wait_for_timeout(1000)
            page.wait_for_function(ALL_LOADED)
            seconds = []
            for pan in PANS:
                start = time.perf_counter()
                page.mouse.move(650, 400)
                page.mouse.down()
                page.mouse.move(650 + pan[0], 400 + pan[1])
                page.mouse.up()
                page.wait_for_timeout(50)
                page.wait_for_function(ALL_LOADED, polling=20)
                seconds.append(time.perf_counter() - start)
            zoom = page.url.partition("#")[2].partition("/")[0]
            print(
                f"Zoom {zoom}: a pan takes {np.mean(seconds):.2f} s, at most {max(seconds):.2f} s"
            )
            page.click(".leaflet-control-zoom-in")
        ended = (r for r in responses if "event-stream" not in r.headers.get("content-type", ""))
        sizes = {r.url: int(r.headers.get("content-length") or len(r.body())) for r in ended}
    of_map = max(size for url, size in sizes.items() if "/runs/" in url)
    print(f"Of {len(sizes):,} responses, the largest has {max(sizes.values()) / 1e6:.2f} MB;")
    print(f"of the map's own, {of_map / 1e6:.2f} MB.")


def count_clicks(data: Path) -> None:
    """Count the clicks for 240 buildings of santa-rosa on contact sheets, with true answers."""
    is_damaged, folder = open_study(data, "santa-rosa").damaged, WORK / "contact-sheets"
    for width, height in ((1366, 768), (390, 844)):
        shutil.rmtree(folder, ignore_errors=True)
        damagemap.map_damage(event_inputs(data, "santa-rosa", "random-20-a"), folder)
        with viewing(folder) as (page, address):
            page.set_viewport_size({"width": width, "height": height})
            page.goto(address)
            page.wait_for_selector("#legend b", state="attached")
            page.click("#review")
            page.wait_for_selector("#card[data-buildings]")
            page.click("#layout")
            clicks = 2
            while (answered := len(OpenRun(folder).view.shown.labels.answers)) < 240:
                card = page.wait_for_selector("#card.grid[data-buildings]")
                assert card
                numbers = np.array(str(card.get_attribute("data-buildings")).split(","), int)
                truth = is_damaged[numbers - 1]
                exceptions = np.flatnonzero(truth != (truth.mean() >= 0.5))
                for cell in exceptions.tolist():
                    page.locator(".cell").nth(cell).click()
                with page.expect_response("**/answers/review"):
                    page.click("#rest-damaged" if truth.mean() >= 0.5 else "#rest-intact")
                clicks += len(exceptions) + 1
        print(f"{width} × {height}: {answered} buildings, {clicks} clicks")


if __name__ == "__main__":
    run_parts(__doc__, {"clicks": count_clicks, "update": time_update, "city": pan_a_city})
