"""Make the pictures of docs/images from the demo town: python -m tests.manual_pictures

It needs Chromium, poppler and QGIS.
"""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

import damagemap
from damagemap.inputs.synthetic_town import draw_town, save_town
from tests.browsing import new_page, serving
from tests.programs import BROWSER_FLAGS, program
from tests.towns import population_raster
from tests.ui.test_qgis_plugin import walk_in_qgis

IMAGES = Path(__file__).parents[1] / "docs/images"


def of_viewer(browser, run, folder):
    with serving(run, "--runs", folder / "runs") as address:
        page = new_page(browser)
        page.goto(address)
        page.wait_for_selector("#cost-count:has-text('looks')")
        page.wait_for_timeout(4000)  # for the map's tiles
        page.screenshot(path=folder / "viewer.png")


def of_sheet_and_route(run, town, folder):
    damagemap.audit(run, run / "synthetic-town/synthetic-truth.gpkg", size=100)
    people = population_raster(town, folder / "people.tif")
    damagemap.report(run, population=people, title="Storm over Demo Town")
    damagemap.export(run, "png", folder / "sheet.png")
    shutil.unpack_archive(damagemap.export(run, "field-pack", folder / "pack.zip"), folder)
    route = folder / "team-1/route.pdf"
    subprocess.run(
        [program("pdftoppm"), "-png", "-singlefile", route, folder / "route"], check=True
    )


def of_index(browser, inputs, folder):
    event = inputs.model_dump(exclude_none=True)
    events = {"storm": event, "no marks yet": event | {"marks": None}}
    (folder / "events.yaml").write_text(json.dumps({"events": events}), encoding="utf-8")
    damagemap.run_batch(folder / "events.yaml", folder / "maps")
    page = new_page(browser, 860, 700)
    page.goto((folder / "maps/index.html").as_uri())
    page.screenshot(path=folder / "index.png")


def main():
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        folder, town = Path(name), draw_town()
        browser = playwright.chromium.launch(
            executable_path=program("chromium"), args=BROWSER_FLAGS
        )
        run, inputs = damagemap.make_demo(folder / "demo").folder, save_town(town, folder / "town")
        of_viewer(browser, run, folder)
        of_sheet_and_route(run, town, folder)
        of_index(browser, inputs, folder)
        walk_in_qgis(inputs, town, folder, picture=str(folder / "qgis.png"))
        for file in folder.glob("*.png"):
            picture = Image.open(file).convert("RGB")
            picture.thumbnail((1400, 1100))
            picture.save(IMAGES / f"{file.stem}.jpg", quality=82)


if __name__ == "__main__":
    main()
