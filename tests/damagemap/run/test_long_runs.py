"""A run that lives for days: answers, audits, visits, new imagery, moves and zips."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import cv2
import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import yaml

import damagemap
from damagemap import InputError, Reading
from damagemap.commands.viewer import ServedRun, downloads
from damagemap.core.progress import silent
from damagemap.inputs.synthetic_town import save_town, with_cloud
from damagemap.run.retraining import make_next_version, retrain
from tests.people import answer, audit_truly, click, said, saved_run
from tests.towns import changed, fill_in, points_on, quick_map, write_image

pytestmark = pytest.mark.slow


@pytest.fixture
def run(cloudy_quick_run, tmp_path):
    return damagemap.open_run(shutil.copytree(cloudy_quick_run.folder, tmp_path / "run"))


@pytest.fixture(scope="module")
def later(town, tmp_path_factory):
    """The next day's scene, with the cloud somewhere else."""
    folder = tmp_path_factory.mktemp("later")
    return write_image(folder / "later.tif", with_cloud(town, 150, 560, 130).post)


def visits(town, rows, path, **columns):
    path.parent.mkdir(exist_ok=True)
    grades = np.where(town.damaged[rows], "destroyed", "no damage")
    return points_on(town, rows, path, **{"grade": grades} | columns)


def unzipped(run, target, **options):
    archive = damagemap.export(run.folder, "zip", target.with_suffix(".zip"), **options)
    shutil.unpack_archive(archive, target)
    return target


def test_report_and_export_publish_what_a_killed_server_had_saved(run, tmp_path):
    first, second = run.buildings()["damage_prob"].nsmallest(2).index
    answer(ServedRun(run.folder), first, "damaged")
    assert damagemap.report(run.folder).buildings()["source"][first] == "review"
    answer(ServedRun(run.folder), second, "damaged")
    crew = pd.read_csv(damagemap.export(run.folder, "csv", tmp_path / "a.csv", only="damaged"))
    assert second + 1 in set(crew["building_id"])
    assert damagemap.open_run(run.folder).buildings()["source"][second] == "review"


def test_visits_under_cloud_add_to_an_audits_count(run, town, tmp_path):
    opened = ServedRun(run.folder)
    audit_truly(opened, town)
    before = saved_run(opened)
    hidden = before.buildings().query("reason == 'cloud'").index
    found = replace(town, damaged=town.damaged.copy())
    found.damaged[hidden[:3]] = True
    after = damagemap.update(run.folder, field_marks=visits(found, hidden, tmp_path / "v.geojson"))
    for key in ("count", "low", "high"):
        added = after.estimate[key] - before.estimate[key]
        assert added == pytest.approx(found.damaged[hidden].sum(), abs=0 if key == "count" else 1)
    assert ((after.buildings()["status"] == "damaged") == found.damaged).mean() > 0.97


def test_audit_answers_given_during_an_update_reach_the_new_version(run, later):
    opened = ServedRun(run.folder)
    opened.start_audit(50)
    row = opened.view.to_audit()[0].row

    def answering(stage, done, total):
        if not said(opened, row):
            answer(opened, row, "damaged", "audit", "destroyed")

    make_next_version(opened, {"post": later, "post_date": "2000-02-02"}, answering)
    updated = saved_run(opened)
    verdict = updated.buildings().loc[row, ["grade", "source", "observed"]].tolist()
    assert verdict == ["destroyed", "audit", "2000-02-01"]
    assert updated.record["audit"]["answered"] == 1


def test_a_sheet_knows_its_imagery_and_its_kind(run, town, later):
    damagemap.review(run.folder, size=3)
    damagemap.audit(run.folder, size=50)
    sheets = [fill_in(run.folder / f"{kind}.csv", town) for kind in ("review", "audit")]
    damagemap.update(run.folder, post=later, post_date="2000-02-02")
    with pytest.raises(InputError, match="is the sheet of the audit"):
        damagemap.review(run.folder, sheets[1])
    with pytest.raises(InputError, match="is the sheet of the review"):
        damagemap.audit(run.folder, sheets[0])
    answered = damagemap.review(run.folder, sheets[0]).buildings().query("source == 'review'")
    assert list(answered["observed"]) == ["2000-02-01"] * 3


def test_a_correction_replaces_its_own_buildings_visits_and_no_others(run, town, tmp_path):
    rows = run.buildings().query("source == 'model'").index[:7]

    def visited(file, **options):
        table = damagemap.update(run.folder, field_marks=file, **options).buildings()
        return table.query("source == 'field'")["grade"].to_dict()

    visited(visits(town, rows[:4], tmp_path / "v.geojson", grade=["destroyed"] * 4))
    corrected = visits(
        town, rows[:3], tmp_path / "upload/v.geojson", grade=["minor", "destroyed", "destroyed"]
    )
    grades = ["possibly_damaged", "destroyed", "destroyed", "destroyed"]
    assert visited(corrected, correct=True) == dict(zip(rows, grades, strict=False))
    assert not (run.folder / "conflicts.csv").exists()
    assert len(visited(visits(town, rows[4:], tmp_path / "other team/v.geojson"))) == 7


def test_a_visits_free_columns_leave_only_if_named(run, town, tmp_path):
    private = {"household": ["Household 7"] * 2, "team": ["Team Q"] * 2}
    damagemap.update(
        run.folder, field_marks=visits(town, [0, 1], tmp_path / "v.geojson", **private)
    )
    damagemap.update(run.folder, field_marks=visits(town, [2, 3], tmp_path / "w.geojson"))
    files = filter(Path.is_file, run.folder.rglob("*"))
    assert {f.name for f in files if b"Household 7" in f.read_bytes()} == {"evidence.sqlite"}
    sent = unzipped(run, tmp_path / "sent", keep_columns="Team")
    for kind in ("geopackage", "marks", "csv"):
        downloads.prepare_download(ServedRun(run.folder), kind, sent / kind, {})
    for file in filter(Path.is_file, sent.rglob("*")):
        assert b"Household 7" not in file.read_bytes(), file
    assert b"Team Q" in (sent / "evidence.sqlite").read_bytes()
    crew = damagemap.export(run.folder, "csv", tmp_path / "crew.csv", keep_columns=["household"])
    assert pd.read_csv(crew)["household"].count() == 2
    with pytest.raises(InputError, match="no mark or visit has a column 'phone'"):
        damagemap.export(run.folder, "csv", tmp_path / "b.csv", keep_columns="phone")


def test_a_zip_keeps_each_buildings_clear_view_and_the_audit(run, town, later, tmp_path):
    audit_truly(ServedRun(run.folder), town)
    updated = damagemap.update(run.folder, post=later)
    row = updated.buildings().query("imagery_version == 1").index[0]
    sent = unzipped(run, tmp_path / "sent")
    shutil.rmtree(run.folder)
    opened = ServedRun(sent)
    picture = opened.imagery.picture(opened.view.assessment, "after", row)
    assert cv2.imdecode(np.frombuffer(picture, np.uint8), 1).mean() < 160  # and not cloud
    for scene in ("imagery/after1.vrt", "versions/1/imagery/after.vrt"):
        with rasterio.open(sent / scene) as raster:
            assert raster.read(1)[560, 150] == town.post[560, 150, 0]
    retrain(opened, None, silent)
    assert opened.view.shown.figures.estimate.basis == "audit"
    assert opened.view.shown.figures.counts["not_assessed"] == 0


def test_an_audit_outlives_a_building_that_loses_its_imagery(run, town):
    opened = ServedRun(run.folder)
    rows = audit_truly(opened, town)
    before = saved_run(opened).record["audit"]
    left, top, right, bottom = map(int, town.outlines[rows[0]].buffer(20).bounds)
    post = with_cloud(town, 620, 130, 100).post.copy()
    post[max(top, 0) : bottom, max(left, 0) : right] = 0
    write_image(run.folder / run.record["inputs"]["post"], post)
    with opened.recording() as state:
        state.change_spec(posts=[state.spec.posts[0].model_copy(update={"content": None})])
    retrain(opened, None, silent)
    assert opened.view.shown.figures.audit.model_dump()["damaged"] == pytest.approx(
        before["damaged"], abs=1
    )


def test_a_whole_project_moves_and_moved_scenes_are_relinked(town, later, tmp_path):
    project = tmp_path / "before/project"
    quick_map(save_town(town, project / "data"), project / "runs/first")
    damagemap.update(project / "runs/first", post=shutil.copy(later, project / "data"))
    project = project.rename(tmp_path / "moved")
    folder = project / "runs/first"
    assert list(ServedRun(folder).scenes.earlier) == [1]
    assert ServedRun(folder / "versions/1").scenes
    with rasterio.open(folder / "imagery/after.vrt") as raster:
        assert raster.read().any()

    data = (project / "data").rename(tmp_path / "elsewhere")
    assert not ServedRun(folder).scenes
    with pytest.raises(InputError, match="none of this run's scenes"):
        damagemap.relink(folder, post=data / "synthetic-pre.tif")
    posts = [data / "synthetic-post.tif", data / "later.tif"]
    assert not damagemap.relink(folder, pre=data / "synthetic-pre.tif", post=posts).record[
        "notices"
    ]
    assert list(ServedRun(folder).scenes.earlier) == [1]
    assert ServedRun(folder / "versions/1").scenes


def test_an_update_has_its_own_bands_and_never_forgets_the_dates(inputs, town, later, tmp_path):
    blue_first = write_image(tmp_path / "post.tif", town.post[..., [2, 1, 0, 1]].astype("u2") * 8)
    run = quick_map(
        inputs, tmp_path / "run", post=blue_first, bands="3,2,1", post_date="2000-02-01"
    )
    before, after = damagemap.update(run.folder, post=later).record["understood"][:2]
    assert "bands 1,2,3" in before
    assert "bands 1,2,3" in after
    assert ServedRun(run.folder).scenes.earlier[1].sources[0].bands.rgb == (3, 2, 1)
    with pytest.raises(InputError, match="before the run's scene of 2000-02-01"):
        damagemap.update(run.folder, post=inputs.post, post_date="2000-01-15", reading=Reading())


def test_a_batch_never_rolls_an_updated_event_back(inputs, town, later, tmp_path):
    entry = changed(inputs).model_dump(exclude_none=True) | {"name": "a", "learner": "nsu"}

    def batch(**more):
        (tmp_path / "e.yaml").write_text(yaml.safe_dump({"events": [entry | more]}))
        return damagemap.run_batch(tmp_path / "e.yaml", tmp_path / "out")[0]

    folder = batch().run.folder
    click(ServedRun(folder), 0, "damaged")
    damagemap.update(folder, post=later)
    titled = batch(title="Storm")
    assert (titled.state, titled.run.record["version"]) == ("up to date", 2)
    assert titled.run.record["settings"]["title"] == "Storm"
    assert "--overwrite" in str(batch(seed=1).error)
    assert damagemap.open_run(folder).record["version"] == 2


def test_files_that_were_edited_elsewhere_are_kept_and_named(run):
    with closing(sqlite3.connect(run.folder / "damage.gpkg")) as database:
        database.execute("PRAGMA journal_mode = WAL")  # as QGIS does when it only opens the file
    assert not damagemap.report(run.folder).record["notices"]
    edited = run.buildings()[:5].assign(note="mine")
    edited.to_file(run.folder / "damage.gpkg", layer="buildings")
    (run.folder / "damage.qgz").write_bytes(b"my layout")
    again = damagemap.report(run.folder)
    assert again.counts == run.counts
    geopackage, project = sorted(run.folder.glob("damage-edited-*"), key=lambda file: file.suffix)
    assert set(gpd.read_file(geopackage, layer="buildings")["note"]) == {"mine"}
    assert project.read_bytes() == b"my layout"
    assert all(kept.name in " ".join(again.warnings) for kept in (geopackage, project))


def test_without_footprints_ids_and_the_audit_outlive_learning_again(found_run, tmp_path):
    opened = ServedRun(shutil.copytree(found_run.folder, tmp_path / "run"))
    outlines, flagged = opened.view.assessment.buildings.outlines, opened.view.shown.verdicts
    opened.start_audit(50)
    for row, *_ in opened.view.to_audit()[:50]:
        answer(opened, row, "damaged" if flagged[row] else "intact", "audit")
    retrain(opened, None, silent)
    assert list(opened.view.assessment.buildings.outlines[: len(outlines)]) == list(outlines)
    assert saved_run(opened).estimate["basis"] == "audit"
