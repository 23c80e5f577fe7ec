import numpy as np
import pandas as pd
import pytest

import damagemap
from damagemap import InputError
from damagemap.run.audit.estimates import calibrate, estimate
from damagemap.run.audit.sampling import draw_sample


@pytest.fixture(scope="module")
def overconfident():
    """A model that claims about three times the damage that there is."""
    rng = np.random.default_rng(0)
    claimed = rng.beta(0.5, 1.2, 3000)
    return claimed, (rng.random(3000) < 0.6 * claimed**2).astype(float)


def test_the_intervals_cover_the_truth_of_a_wrong_model(overconfident):
    claimed, damaged = overconfident
    hits = damaged[claimed >= 0.5].sum()
    truths = (damaged.sum(), hits / (claimed >= 0.5).sum(), hits / damaged.sum())
    covered = []
    for seed in range(100):
        design, rows, strata = draw_sample(claimed, 0.5, 200, np.random.default_rng(seed))
        assert len(set(rows)) == 200
        intervals = vars(estimate(design, strata, damaged[rows])).values()
        covered.append(
            [i.low <= truth <= i.high for i, truth in zip(intervals, truths, strict=True)]
        )
    assert np.mean(covered, 0).min() >= 0.88


def test_unsure_answers_widen_the_interval_to_hold_the_truth(overconfident):
    claimed, damaged = overconfident
    design, rows, strata = draw_sample(claimed, 0.5, 200, np.random.default_rng(0))
    count = estimate(design, strata, np.where(damaged[rows], np.nan, 0)).damaged
    assert count.low == 0
    assert count.high > damaged.sum()


def test_calibration_corrects_the_scale(overconfident):
    claimed, damaged = overconfident
    assert calibrate(claimed[:1000], damaged[:1000], claimed).mean() == pytest.approx(
        damaged.mean(), abs=0.03
    )


def test_a_sheet_gives_a_count_and_never_trains(run, town):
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
    assert after.loc[rows[contrary], ["status", "source"]].tolist() == ["damaged", "review"]
    assert after["calibrated_prob"].isna().equals(after["damage_prob"].isna())
    assert (run.folder / "model.safetensors").read_bytes() == model
    again = damagemap.map_damage(
        damagemap.Inputs(**run.record["inputs"]).resolved(run.folder), run.folder, overwrite=True
    )
    assert again.buildings()["model_prob"].equals(before["model_prob"])
    assert again.record["audit"] == audited.record["audit"]


def test_an_answer_that_is_none_is_refused(run):
    damagemap.audit(run.folder)
    pd.read_csv(run.folder / "audit.csv").assign(answer="maybe").to_csv(run.folder / "a.csv")
    with pytest.raises(InputError, match="line 2: 'maybe' is not an answer"):
        damagemap.audit(run.folder, run.folder / "a.csv")
