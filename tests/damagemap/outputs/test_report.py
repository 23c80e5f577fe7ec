import re
import subprocess

import geopandas as gpd
import pytest
import shapely

import damagemap
from tests.programs import program


@pytest.mark.slow
def test_the_report_prints_offline_with_the_runs_figures(run, browser, tmp_path):
    coverage = gpd.read_file(run.folder / "damage.gpkg", layer="coverage")
    coverage.assign(name="<script>alert(1)</script>").to_file(tmp_path / "areas.gpkg")
    damagemap.report(run.folder, tmp_path / "areas.gpkg")
    run = damagemap.audit(run.folder, run.folder / "synthetic-town/synthetic-truth.gpkg", size=60)
    page, requests = browser.new_page(offline=True), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((run.folder / "report.html").as_uri())
    count = run.record["audit"]["damaged"]
    assert {name: int(page.inner_text(f"#{name}")) for name in run.counts} == run.counts
    assert "About {estimate} ({low} to {high})".format(**count) in page.inner_text("#headline")
    for text in ("<script>alert(1)</script>", "2000-02-01", "hidden by cloud", "SYNTHETIC"):
        assert text in page.inner_text("body")
    lat, lon = re.findall(r"damaged · \u2066(.+), (.+)\u2069", page.inner_text("body"))[0]
    assert coverage.to_crs(4326).contains(shapely.Point(float(lon), float(lat))).all()
    assert len([url for url in requests if not url.startswith("data:")]) == 1
    page.pdf(path=tmp_path / "report.pdf", prefer_css_page_size=True)
    listed = subprocess.check_output(
        [program("pdfimages"), "-list", tmp_path / "report.pdf"], text=True
    )
    assert len(listed.splitlines()[2:]) == page.locator("img, svg image").count() >= 10
    assert "(A4)" in subprocess.check_output(
        [program("pdfinfo"), tmp_path / "report.pdf"], text=True
    )
