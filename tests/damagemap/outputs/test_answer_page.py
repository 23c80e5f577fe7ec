import pytest

import damagemap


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
