import numpy as np
import pandas as pd
import pytest

import damagemap
from damagemap import InputError, Reading
from tests.towns import QUICK, changed, fill_in, points_on, quick_map, wards

pytestmark = pytest.mark.slow


def test_a_sheet_gives_a_count_and_leaves_the_learner_alone(run, town):
    assert "unchecked model estimate" in (run.folder / "report.html").read_text(encoding="utf-8")
    before, model = run.buildings(), (run.folder / "model.safetensors").read_bytes()
    assert damagemap.audit(run.folder, size=60).record["audit"]["damaged"] is None
    sheet = pd.read_csv(run.folder / "audit.csv")
    rows = sheet["building_id"] - 1
    assert (before["source"][rows] == "model").all()
    answers = np.where(town.damaged[rows], "Yes", "intact ")
    contrary = np.flatnonzero(~town.damaged[rows])[0]
    answers[contrary] = "D"
    sheet.assign(answer=answers).to_csv(run.folder / "audit.csv", sep=";", decimal=",", index=False)
    audited = damagemap.audit(run.folder, run.folder / "audit.csv")
    count, after = audited.record["audit"]["damaged"], audited.buildings()
    assert (
        count["low"] <= town.damaged[before["status"] != "not_assessed"].sum() + 1 <= count["high"]
    )
    assert after.loc[rows[contrary], ["status", "source"]].tolist() == ["damaged", "audit"]
    assert after["calibrated_prob"].isna().equals(after["damage_prob"].isna())
    assert (run.folder / "model.safetensors").read_bytes() == model
    again = damagemap.map_damage(
        damagemap.Inputs(**run.record["inputs"]).resolved(run.folder), run.folder, overwrite=True
    )
    assert again.buildings()["model_prob"].equals(after["model_prob"])
    assert again.record["audit"] == audited.record["audit"]


def test_an_answer_that_is_none_is_refused(run):
    damagemap.audit(run.folder)
    pd.read_csv(run.folder / "audit.csv").assign(answer="maybe").to_csv(run.folder / "a.csv")
    with pytest.raises(InputError, match="line 2: 'maybe' is not an answer"):
        damagemap.audit(run.folder, run.folder / "a.csv")


def test_every_output_follows_the_audit(inputs, town, tmp_path):
    """The model is told that most buildings are damaged, and the audit puts that right."""
    wrong = QUICK.model_copy(update={"prior": 0.8})
    first = damagemap.map_damage(inputs, tmp_path, settings=wrong)
    damagemap.report(tmp_path, wards(town, "West", "East"))
    damagemap.audit(tmp_path, size=70)
    run = damagemap.audit(tmp_path, fill_in(tmp_path / "audit.csv", town, graded=True))
    low, high = run.estimate["low"], run.estimate["high"]
    assert run.estimate["basis"] == "audit"
    assert low <= town.damaged.sum() <= high < first.counts["damaged"]
    areas = pd.read_csv(tmp_path / "areas.csv")
    crew = pd.read_csv(damagemap.export(tmp_path, "csv", tmp_path / "crew.csv", only="damaged"))
    for count in (
        run.counts["damaged"],
        len(crew),
        areas["damaged"].sum(),
        run.buildings()["damage_prob"].sum().round(),
    ):
        assert low <= count <= high
    assert areas["estimate"].sum() == run.estimate["count"]
    assert "destroyed" in run.record["audit"]["grades"]
    shares = areas.set_index("area")["imaged_share"]
    assert shares["East"] < 0.3 < 0.8 < shares["West"]


def test_field_points_outside_the_sample_are_counted_and_named(run, town, tmp_path):
    damagemap.audit(run.folder, size=50)
    sampled = pd.read_csv(run.folder / "audit.csv")["building_id"].to_numpy() - 1
    other = np.setdiff1d(np.arange(len(town.damaged)), sampled)[0]
    rows = np.r_[sampled, other]
    points = points_on(
        town,
        rows,
        tmp_path / "visits.geojson",
        verdict=np.where(town.damaged[rows], "kaputt", "heil"),
    )
    reading = Reading(grade_column="verdict", damaged_values="kaputt", intact_values="heil")
    audited = damagemap.audit(run.folder, points, reading=reading)
    assert audited.record["audit"]["answered"] == 50
    assert f"not used: 1 (building {other + 1})" in " ".join(audited.warnings)


def test_a_filled_sheet_counts_in_a_smaller_area_and_comes_back_whole(inputs, town, tmp_path):
    quick_map(inputs, tmp_path)
    damagemap.audit(tmp_path, size=50)
    filled = fill_in(tmp_path / "audit.csv", town).read_bytes()
    damagemap.map_damage(
        changed(inputs, aoi=wards(town, "a", "b", "c")[:1]),
        tmp_path,
        settings=QUICK,
        overwrite=True,
    )
    assert damagemap.audit(tmp_path, tmp_path / "audit.csv").record["audit"]["answered"] < 50
    assert (tmp_path / "audit.csv").read_bytes() == filled
    damagemap.map_damage(inputs, tmp_path, settings=QUICK, overwrite=True)
    assert damagemap.audit(tmp_path, tmp_path / "audit.csv").record["audit"]["answered"] == 50
