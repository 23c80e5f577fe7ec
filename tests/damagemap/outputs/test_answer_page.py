import shutil

import pandas as pd
import pytest

import damagemap
from tests.towns import fill_in


@pytest.mark.slow
def test_an_audit_is_answered_offline_through_a_reload_and_read_back(run, town, browser, tmp_path):
    size = damagemap.audit(run.folder).record["audit"]["size"]
    file = (run.folder / "audit.html").rename(tmp_path / "sent.html")
    assert file.stat().st_size < size * 15e6 / 200
    assert "chance" not in file.read_text(encoding="utf-8").partition('id="data"')[0].lower()
    page = browser.new_page(offline=True)
    page.goto(file.as_uri())
    answered = []
    while len(answered) < size:
        number = int(page.wait_for_selector("#pair[data-building]").get_attribute("data-building"))
        page.keyboard.press("x" if town.damaged[number - 1] else "i")
        answered.append(number)
        if len(answered) == 7:
            page.reload()
    assert len(set(answered)) == size
    with page.expect_download() as started:
        page.click("#save")
    started.value.save_as(tmp_path / "answers.csv")
    run = damagemap.audit(run.folder, tmp_path / "answers.csv")
    statuses = run.buildings().set_index("building_id")["status"][answered]
    assert ((statuses == "damaged") == town.damaged[statuses.index - 1]).all()
    assert run.record["audit"]["answered"] == size
    assert run.estimate["basis"] == "audit"


def volunteers_sheets(run, folder, **options):
    shutil.unpack_archive(damagemap.export(run, "answer-sheets", folder, **options), folder)
    return sorted(folder.glob("*.csv"))


def test_no_building_is_on_two_volunteers_sheets_or_answered_already(run, town, tmp_path):
    damagemap.review(run)
    answered = pd.read_csv(fill_in(run.folder / "review.csv", town))["building_id"]
    damagemap.review(run, run.folder / "review.csv")
    sheets = volunteers_sheets(run, tmp_path / "monday", teams=3, size=8, lang="fr")
    sheets += volunteers_sheets(run, tmp_path / "tuesday", size=8)
    asked = pd.concat([answered, *(pd.read_csv(each)["building_id"] for each in sheets)])
    assert len(asked) == asked.nunique() == 10 + 4 * 8
    assert 'lang="fr"' in sheets[0].with_suffix(".html").read_text(encoding="utf-8")
    done = damagemap.review(run, [fill_in(each, town) for each in sheets])
    assert done.record["answers_used"] == len(asked)


@pytest.mark.slow
def test_a_contact_sheet_is_answered_offline(run, town, browser, tmp_path):
    (sheet,) = volunteers_sheets(run, tmp_path / "sheets", size=24, alike=True)
    rows = pd.read_csv(sheet)["building_id"].to_numpy() - 1
    page = browser.new_page(offline=True, viewport={"width": 390, "height": 844})
    page.goto(sheet.with_suffix(".html").as_uri())
    for group in rows.reshape(2, 12):
        page.wait_for_selector(f"#pair[data-building='{group[0] + 1}']")
        for cell in town.damaged[group].nonzero()[0]:
            page.locator("#pair > button").nth(int(cell)).click()
        page.click("[data-answer=no]")
    with page.expect_download() as started:
        page.click("#save")
    started.value.save_as(tmp_path / "answers.csv")
    table = damagemap.review(run, tmp_path / "answers.csv").buildings().iloc[rows]
    assert (table["source"] != "model").all()
    assert ((table["status"] == "damaged") == town.damaged[rows]).all()
