"""Whatever the areas, the language and the extras: no text covers another, or leaves the page."""

import shutil
import subprocess
import unicodedata
from xml.etree import ElementTree

import geopandas as gpd
import numpy as np
import pytest
import shapely
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

import damagemap
from damagemap.core.settings import LANGUAGES
from damagemap.inputs.synthetic_town import CRS
from tests.programs import program
from tests.towns import population_raster, write_image

pytestmark = pytest.mark.slow
NAMES = (
    "Saint-Jean-du-Sud et les Hauteurs de Beaulieu",
    "Верхний Краснооктябрьский сельсовет",
    "حي الزيتون الشرقي القديم والميناء",
)
EXTRAS = frozenset({"population", "facilities", "context", "logo", "note", "audit"})
NO_WIDTH = {"Mn", "Cf"}  # Arabic's vowels lie on their letters; marks of direction are unseen
# Each line of text in the page, as far as a box that scrolls does not hide it.
TEXT_BOXES = """() => {
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), boxes = [];
  while (texts.nextNode()) {
    const node = texts.currentNode, range = new Range();
    if (!node.data.trim() || !node.parentElement.checkVisibility()) continue;
    if (node.parentElement.closest("details:not([open]) > :not(summary)")) continue;
    let scrolling = node.parentElement;
    while (scrolling && getComputedStyle(scrolling).overflowX !== "auto")
      scrolling = scrolling.parentElement;
    const view = scrolling?.getBoundingClientRect() ?? { left: -1e9, right: 1e9 };
    range.selectNode(node);
    for (const box of range.getClientRects()) {
      const [left, right] = [Math.max(box.left, view.left), Math.min(box.right, view.right)];
      if (left < right) boxes.push([node.data, left, box.top, right, box.bottom]);
    }
  }
  return boxes;
}"""


def name_of(number):
    return f"{NAMES[number % 3]} Z{number:03}"


def with_content(start, town, folder, count, lang, extras):
    """Copy a run, and give it this many areas and these extras."""
    run = shutil.copytree(start.folder, folder / "run")
    west, south, east, north = town.truth().total_bounds + (-20, -20, 20, 20)
    across = int(np.ceil(count**0.5)) or 1
    col, row = np.divmod(np.arange(count), across)
    corners = np.c_[col, row] / across * (east - west, north - south) + (west, south)
    cells = shapely.box(*corners.T, *(corners + np.array([east - west, north - south]) / across).T)
    areas = gpd.GeoDataFrame({"name": list(map(name_of, range(count)))}, geometry=cells, crs=CRS)
    named = (
        town.truth().centroid[::9].to_frame("geometry").assign(name=lambda x: x.index.map(name_of))
    )
    options = {
        "population": population_raster(town, folder / "people.tif"),
        "facilities": named,
        "context": named[::3],
        "logo": write_image(folder / "logo.png", town.post[:60, :200], driver="PNG"),
        "note": " ".join(NAMES * 3),
    }
    if "audit" in extras:
        damagemap.audit(run, run / "synthetic-town/synthetic-truth.gpkg", size=60)
    chosen = {key: value for key, value in options.items() if key in extras}
    return damagemap.report(run, areas if count else None, title=NAMES[0], lang=lang, **chosen)


def assert_apart_and_within(texts, bounds, width, height=np.inf):
    """A box has room above and below its letters, so only its middle must stay free."""
    left, top, right, bottom = np.reshape(bounds, (-1, 4)).T
    is_inside = (left >= -1) & (top >= -1) & (right <= width + 1) & (bottom <= height + 1)
    assert not [texts[each] for each in np.flatnonzero(~is_inside)]
    room = (bottom - top) / 4
    boxes = shapely.box(left + 1, top + room, right - 1, bottom - room)[right - left > 2]
    texts = np.array(texts)[right - left > 2]
    first, second = shapely.STRtree(boxes).query(boxes, "intersects")
    assert not [(texts[a], texts[b]) for a, b in zip(first, second, strict=True) if a < b]


def checked_words(pdf):
    """Check each page's text boxes. Returns all words."""
    boxes = subprocess.check_output([program("pdftotext"), "-bbox", pdf, "-"], encoding="utf-8")
    found = []
    for page in ElementTree.fromstring(boxes).iterfind(".//{*}page"):
        words = [word for word in page if set(map(unicodedata.category, word.text)) - NO_WIDTH]
        bounds = [[float(w.get(key)) for key in ("xMin", "yMin", "xMax", "yMax")] for w in words]
        texts = [word.text for word in words]
        assert_apart_and_within(texts, bounds, float(page.get("width")), float(page.get("height")))
        found += texts
    return " ".join(found)


@settings(max_examples=3, phases=[Phase.explicit, Phase.generate])
@example(count=200, lang="ar", paper="a4", extras=EXTRAS)
@example(count=13, lang="fr", paper="a4", extras=EXTRAS)
@example(count=1, lang="pt", paper="a3", extras=EXTRAS - {"audit"})
@example(count=40, lang="es", paper="a4", extras={"audit"})
@given(
    count=st.integers(0, 200),
    lang=st.sampled_from(LANGUAGES),
    paper=st.sampled_from(["a4", "a3"]),
    extras=st.frozensets(st.sampled_from(sorted(EXTRAS))),
)
def test_the_sheet_lists_every_area_and_no_text_overlaps(
    cloudy_run, town, tmp_path_factory, count, lang, paper, extras
):
    folder = tmp_path_factory.mktemp("sheet")
    run = with_content(cloudy_run, town, folder, count, lang, extras)
    words = checked_words(damagemap.export(run, "pdf", folder / "sheet.pdf", paper=paper))
    assert not [number for number in range(count) if f"Z{number:03}" not in words]


@pytest.mark.parametrize(("count", "lang"), [(13, "fr"), (200, "ar")])
def test_so_does_the_report_on_a_phone_at_a_desk_and_in_print(
    cloudy_run, town, browser, tmp_path, count, lang
):
    run, page = with_content(cloudy_run, town, tmp_path, count, lang, EXTRAS), browser.new_page()
    page.goto((run.folder / "report.html").as_uri())
    for width in (390, 1300):
        page.set_viewport_size({"width": width, "height": 800})
        boxes = page.evaluate(TEXT_BOXES)
        assert_apart_and_within([box[0] for box in boxes], [box[1:] for box in boxes], width)
    page.pdf(path=tmp_path / "report.pdf", prefer_css_page_size=True)
    words = checked_words(tmp_path / "report.pdf")
    assert not [number for number in range(count) if f"Z{number:03}" not in words]
