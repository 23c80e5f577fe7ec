import pytest

import damagemap
from tests.towns import wards

MARKUP = "</script><img src=x onerror=alert(1)>"


@pytest.mark.slow
def test_the_web_map_works_offline_and_keeps_text_as_text(run, town, browser, tmp_path):
    facilities = town.truth()[:1].assign(name=MARKUP)
    damagemap.report(
        run.folder, wards(town, "Château", MARKUP), facilities=facilities, title=MARKUP
    )
    file = damagemap.export(run.folder, "html", tmp_path / "map.html", imagery=True, lang="fr")
    page, faults = browser.new_page(offline=True), []
    for event in ("pageerror", "dialog", "console"):
        page.on(event, lambda fault: faults.append(fault))
    page.on(
        "request", lambda sent: sent.url.startswith(("data:", "file:")) or faults.append(sent.url)
    )
    page.goto(file.as_uri())
    assert "{low} à {high}".format(**run.estimate) in page.inner_text("#headline")

    def found(text):
        page.fill("#search", text)
        page.press("#search", "Enter")
        return page.locator(".leaflet-popup").last.inner_text()

    assert "Château" in found("chateau")
    assert MARKUP in found("onerror")
    damaged = run.buildings().query("status == 'damaged'")["building_id"].iloc[0]
    assert f"Bâtiment {damaged} · Endommagé" in found(str(damaged))
    page.keyboard.press("Escape")
    assert page.locator("img.leaflet-tile[src^='data:image/jpeg']").count()
    assert not faults
