"""The size of a city's web map, and how it pans."""

import shutil
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import Page, sync_playwright

import damagemap
from benchmarks.city import city_run
from benchmarks.command import WORK, print_table, run_parts

NEXT_FRAME = "() => new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def _frame_seconds(page: Page) -> list[float]:
    """Drag the map across the window, and time each step until it is drawn."""
    seconds = []
    page.mouse.move(1200, 400)
    page.mouse.down()
    for x in range(1200, 500, -35):
        start = time.perf_counter()
        page.mouse.move(x, 400)
        page.evaluate(NEXT_FRAME)
        seconds.append(time.perf_counter() - start)
    page.mouse.up()
    return seconds


def time_panning(data: Path) -> None:
    file = damagemap.export(city_run(), "html", WORK / "city.html", overwrite=True)
    print(f"{file.stat().st_size / 1e6:.1f} MB")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(offline=True, viewport={"width": 1366, "height": 768})
        start = time.perf_counter()
        page.goto(file.resolve().as_uri())
        page.evaluate(NEXT_FRAME)
        print(f"It opens in {time.perf_counter() - start:.1f} s")
        rows = []
        for steps_in in range(5):
            seconds = _frame_seconds(page)
            rows.append([steps_in, float(np.median(seconds)), max(seconds)])
            page.click(".leaflet-control-zoom-in")
            page.wait_for_timeout(1000)
        print_table(["zoom steps in", "median frame", "slowest frame"], rows)


if __name__ == "__main__":
    run_parts(__doc__, {"panning": time_panning})
