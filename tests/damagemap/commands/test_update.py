import shutil

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

import damagemap
from damagemap import InputError
from damagemap.commands.viewer import ServedRun
from damagemap.core.progress import silent
from damagemap.inputs.synthetic_town import with_cloud
from damagemap.outputs.captions import Captions
from damagemap.run.retraining import retrain
from tests.programs import killed_command
from tests.towns import QUICK, assess, fill_in, points_on, write_image

pytestmark = pytest.mark.slow


@pytest.fixture
def later(town, tmp_path):
    """The next day's scene, with the cloud somewhere else."""
    return write_image(tmp_path / "later.tif", with_cloud(town, 150, 560, 130).post)


def test_each_building_rests_on_its_latest_clear_view_and_verdicts_stay(run, town, later):
    damagemap.review(run.folder)
    damagemap.review(run.folder, fill_in(run.folder / "review.csv", town))
    damagemap.audit(run.folder, size=50)
    first = damagemap.audit(run.folder, fill_in(run.folder / "audit.csv", town))
    before = first.buildings()
    second = damagemap.update(run.folder, post=later, post_date="2000-02-02")
    after, judged = second.buildings(), before["source"] != "model"
    assert first.counts["not_assessed"] > second.counts["not_assessed"] == 0
    assert after[judged][["status", "source"]].equals(before[judged][["status", "source"]])
    assert set(after["observed"][~judged]) == {"2000-02-01", "2000-02-02"}
    assert set(after["observed"][judged]) == {"2000-02-01"}
    assert (after["change"] == "newly_assessed").sum() == first.counts["not_assessed"]
    assert ((after["status"] == "damaged") == town.damaged).mean() > 0.97
    assert "newly assessed" in (run.folder / "report.html").read_text(encoding="utf-8")
    kept = damagemap.open_run(run.folder / "versions/1")
    assert kept.buildings().equals(before)
    assert ServedRun(kept.folder).view.shown.figures.audit.answered == 50
    opened = ServedRun(run.folder)
    retrain(opened, "nsu", silent)
    assert opened.view.shown.figures.counts["not_assessed"] == 0
    assert (opened.view.shown.labels.known == judged).all()


def test_a_later_image_that_disagrees_sends_the_building_to_review(run, town, tmp_path):
    row = run.buildings().query("source == 'mark' and model_prob > 0.9").index[0]
    left, top, right, bottom = np.round(town.outlines[row].buffer(5).bounds).astype(int)
    repaired = town.post.copy()
    repaired[top:bottom, left:right] = town.pre[top:bottom, left:right]
    updated = damagemap.update(run.folder, post=write_image(tmp_path / "later.tif", repaired))
    assert updated.buildings()["status"][row] == "damaged"
    damagemap.review(run.folder)
    assert pd.read_csv(run.folder / "review.csv")["building_id"][0] == row + 1


def test_a_visit_outranks_a_desk_and_the_later_visit_wins(run, town, tmp_path):
    first, second = run.buildings().query("source == 'mark'").index[:2]
    visits = points_on(
        town,
        [first, second, second],
        tmp_path / "visits.geojson",
        grade=["no damage", "destroyed", "minor"],
        date=["2000-02-03", "2000-02-03", "2000-02-05"],
        team=list("ABC"),
    )
    updated = damagemap.update(run.folder, field_marks=visits)
    assert updated.record["blocks_computed"] == 0
    assert updated.buildings().loc[
        [first, second], ["grade", "source", "observed", "change"]
    ].to_numpy().tolist() == [
        ["no_visible_damage", "field", "2000-02-03", "no_longer_damaged"],
        ["possibly_damaged", "field", "2000-02-05", "no_longer_damaged"],
    ]
    assert set(pd.read_csv(run.folder / "conflicts.csv")["building_id"]) == {first + 1, second + 1}
    assert pd.read_csv(run.folder / "field-check.csv")["map_damaged"].sum() == 2
    crew = damagemap.export(run.folder, "csv", tmp_path / "crew.csv", keep_columns="team")
    assert set(pd.read_csv(crew)["team"].dropna()) == {"A", "C"}


@pytest.mark.parametrize(("suffix", "spared"), [(".npz", 0), ("damage.gpkg", 1), ("run.json", 1)])
def test_a_kill_leaves_one_version_or_the_other(suffix, spared, clean_run, later, tmp_path):
    folder = shutil.copytree(clean_run.folder, tmp_path / "run")
    killed_command(suffix, spared, "update", str(folder), f"--post={later}")
    run = damagemap.open_run(folder)
    is_new = run.record["version"] == 2
    assert is_new == ("previous_status" in gpd.read_file(folder / "damage.gpkg", layer="buildings"))
    assert not is_new or (folder / "versions/1/run.json").exists()
    assert not list(folder.glob("*-edited-*"))
    assert (
        damagemap.open_run(folder / "versions/1" if is_new else folder)
        .buildings()
        .equals(clean_run.buildings())
    )


def test_the_same_scene_or_an_earlier_one_is_refused(run, later):
    with pytest.raises(InputError, match="already has"):
        damagemap.update(run.folder, post=run.folder / run.record["inputs"]["post"])
    with pytest.raises(InputError, match="before the run's scene"):
        damagemap.update(run.folder, post=later, post_date="2000-01-15")


def test_overwriting_an_updated_run_keeps_its_versions(inputs, clean_run, later, tmp_path):
    folder = shutil.copytree(clean_run.folder, tmp_path / "run")
    damagemap.update(folder, post=later)
    run = damagemap.map_damage(inputs, folder, settings=QUICK, overwrite=True)
    (kept,) = folder.glob("versions*")
    assert kept.name in " ".join(run.warnings)
    assert [damagemap.open_run(kept / number).record["version"] for number in "12"] == [1, 2]


def test_graded_marks_teach_the_grade_and_ungraded_ones_do_not(clean_run, inputs, town, tmp_path):
    assert clean_run.record["grade_accuracy"] is None
    assert set(clean_run.buildings()["grade"]) == {"damaged", "no_visible_damage"}
    rows, post = np.flatnonzero(town.damaged), town.post.copy()
    is_burnt = np.arange(len(rows)) % 2 == 0
    for left, top, right, bottom in (
        shapely.bounds(town.outlines[rows[is_burnt]]).round().astype(int)
    ):
        post[top:bottom, left:right] //= 2
    files = [
        points_on(
            town,
            rows[:22][is_burnt[:22] == burnt],
            tmp_path / f"{grade}.geojson",
            subtype=[grade] * 11,
        )
        for burnt, grade in ((True, "destroyed"), (False, "major-damage"))
    ]
    run = assess(inputs, post=write_image(tmp_path / "post.tif", post), marks=files)
    assert run.record["grade_accuracy"] > 0.85
    table = run.buildings()
    assert ((table["grade"][rows[22:]] == "destroyed") == is_burnt[22:]).mean() > 0.85
    assert set(table["grade_source"][rows[:22]]) == {"mark"}

    plain = points_on(town, rows[22:30], tmp_path / "plain.geojson")
    run = assess(inputs, post=tmp_path / "post.tif", marks=[*files, plain])
    ruin = run.buildings().loc[rows[22]]
    assert ruin[["source", "grade", "grade_source"]].tolist() == ["mark", "destroyed", "model"]
    words = Captions(run.summary)
    assert words.verdict(ruin) == "Damaged or destroyed"
