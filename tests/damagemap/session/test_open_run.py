import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import shapely

import damagemap
from damagemap import InputError
from damagemap.core.progress import silent
from damagemap.core.status import Status
from damagemap.features.pooling import encode_chips
from damagemap.inputs.event import open_event
from damagemap.inputs.marks import Mark
from damagemap.inputs.synthetic_town import draw_town, save_town
from damagemap.run.mark_store import MarkStore
from damagemap.run.project_file import start_project
from damagemap.session import saving
from damagemap.session.answers import Speaker, give
from damagemap.session.open_run import OpenRun
from damagemap.session.page_facts import summary_of
from tests.towns import QUICK, changed, fill_in, quick_map, wards


@pytest.fixture(autouse=True)
def saving_only_on_demand(monkeypatch):
    monkeypatch.setattr(saving.Saver, "_save_in_background", lambda self: None)


@pytest.fixture
def encoded(monkeypatch):
    counts, encode = [], encode_chips

    def counting(encoder, batch, zoom):
        counts.append(len(batch.post))
        return encode(encoder, batch, zoom)

    monkeypatch.setattr("damagemap.features.job.encode_chips", counting)
    return counts


def replacing(marks, new):
    return give(marks, new, Speaker(None, 2**62))


def mark(project, row, status, source="mark"):
    project.change_marks([project.view.mark_on(row, status, source)], replacing)


def saved(project):
    project.saver.save_now()
    return damagemap.open_run(project.folder)


def test_an_answer_overrides_the_model_in_the_outputs_even_after_a_crash(run):
    row = run.buildings()["damage_prob"].idxmin()
    mark(OpenRun(run.folder), row, "damaged", "review")
    after = saved(OpenRun(run.folder))
    assert after.buildings().loc[row, ["status", "source", "damage_prob"]].tolist() == [
        "damaged",
        "review",
        1,
    ]
    assert after.counts["damaged"] == run.counts["damaged"] + 1


def test_the_marks_file_is_one_that_the_command_reads(run, inputs, tmp_path):
    project = OpenRun(run.folder)
    unmarked = run.buildings().query("source == 'model'").index
    for row, status in zip(unmarked, ("damaged", "intact", "unsure"), strict=False):
        mark(project, row, status)
    again = quick_map(inputs, tmp_path / "again", marks=run.folder / "viewer-marks.geojson")
    assert again.buildings()["source"].equals(saved(project).buildings()["source"])
    assert again.buildings()["status"][unmarked[:2]].tolist() == ["damaged", "not_damaged"]


def test_two_writers_lose_no_mark(run):
    projects = [OpenRun(run.folder) for _ in range(2)]
    rows = run.buildings().query("source == 'model'").index[:20]
    before = len(projects[0].view.marks)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda row: mark(projects[row % 2], row, "intact"), rows))
    assert [len(project.view.marks) for project in projects] == [before + 20] * 2


def test_exports_follow_the_threshold(run):
    project = OpenRun(run.folder)
    threshold = float(run.buildings()["model_prob"].quantile(0.5))
    project.set_threshold(threshold)
    buildings = saved(project).buildings()
    assert ((buildings["damage_prob"] >= threshold) == (buildings["status"] == "damaged")).all()
    assert summary_of(OpenRun(run.folder).view)["counts"]["damaged"] > run.counts["damaged"]


def test_an_update_encodes_no_building_twice_even_as_the_area_grows(tmp_path, encoded):
    inputs = save_town(draw_town(1280), tmp_path)
    start_project(tmp_path, open_event(inputs, 0.5))
    project = OpenRun(tmp_path, {"block_px": 512, "max_unlabelled": 100})
    buildings = project.view.base.buildings
    assert summary_of(project.view)["counts"]["not_damaged"] == 0
    west, south, east, north = project.view.base.coverage.bounds
    northern = shapely.box(west, (south + north) / 2, east, north)
    project.set_area(shapely.get_coordinates(northern).tolist())
    project.update("nsu", silent)
    assert 0 < sum(encoded) <= len(buildings)
    outside = saved(project).buildings()["model_prob"].isna()
    assert (outside != shapely.contains_xy(northern, *buildings.lonlat.T)).all()
    project.set_area(None)
    project.update("nsu", silent)
    assert saved(project).counts["not_assessed"] == 0
    OpenRun(tmp_path).update("nnpu", silent)
    assert sum(encoded) == len(buildings)


def test_a_commands_run_is_updated_from_its_cache(run, encoded):
    project, before = OpenRun(run.folder), run.buildings()["model_prob"]
    project.update("ncpu", silent)
    assert not encoded
    assert saved(project).buildings()["model_prob"].equals(before)


def test_the_queue_leaves_out_answered_and_audited_buildings(run):
    project = OpenRun(run.folder)
    (first,) = project.view.to_review(1)
    mark(project, first, "unsure", "review")
    assert project.view.to_review(1) not in ([first], [])
    project.start_audit()  # the town is so small that the audit takes every building
    assert not project.view.to_review(1)
    before = project.view.marks
    (row,) = project.hand_out("audit", None, 1)
    project.change_audit({row: project.view.mark_on(row, "damaged")}, replacing)
    assert project.view.marks == before
    assert saved(project).record["audit"]["answered"] == 1


def test_without_footprints_any_spot_can_be_marked(inputs, tmp_path):
    start_project(tmp_path, open_event(changed(inputs, footprints=None, marks=None), 0.5))
    project = OpenRun(tmp_path)
    centre = project.view.base.coverage.centroid
    for nudge, status in ((0, "damaged"), (1e-5, "intact"), (3e-4, "damaged")):
        project.change_marks([Mark(centre.x + nudge, centre.y, status)], replacing)
    assert summary_of(project.view)["marks"] == {"damaged": 1, "intact": 1}
    with pytest.raises(InputError, match="at least 5"):
        project.update("ncpu", silent)


def test_a_run_opens_without_its_scenes(run):
    Path(run.folder / run.record["inputs"]["post"]).unlink()
    project = OpenRun(run.folder)
    assert summary_of(project.view)["counts"] == run.counts
    with pytest.raises(InputError, match=r"synthetic-post\.tif"):
        project.update("ncpu", silent)


def test_a_foreign_marks_file_is_never_overwritten(run):
    (run.folder / "viewer-marks.geojson").write_text("mine")
    with pytest.raises(InputError, match="is not damagemap's"):
        OpenRun(run.folder)
    assert (run.folder / "viewer-marks.geojson").read_text() == "mine"


def test_a_later_command_is_not_overwritten_by_an_open_project(run, inputs):
    project = OpenRun(run.folder)
    later = damagemap.map_damage(inputs, run.folder, settings=QUICK, overwrite=True)
    project.set_threshold(0.9)
    with pytest.raises(InputError, match="changed by another run"):
        project.saver.save_now()
    assert damagemap.open_run(run.folder).record == later.record


def test_conflicting_marks_leave_a_building_unmarked_as_on_the_command_line(run):
    row = run.buildings().query("source == 'model'")["damage_prob"].idxmin()
    lon, lat = OpenRun(run.folder).view.base.buildings.lonlat[row]
    with MarkStore(run.folder, []).editing() as marks:
        marks += [Mark(lon, lat, "intact"), Mark(lon + 1e-6, lat, "damaged")]
    assert OpenRun(run.folder).view.result.labels.values[row] == Status.NOT_ASSESSED


def test_an_audit_rests_while_an_area_is_drawn_and_comes_back(run, town):
    damagemap.audit(run.folder, size=50)
    before = damagemap.audit(run.folder, fill_in(run.folder / "audit.csv", town)).record["audit"]
    project = OpenRun(run.folder)
    project.set_area(
        shapely.get_coordinates(wards(town, "a", "b").to_crs(4326).geometry[0]).tolist()
    )
    project.update("nsu", silent)
    assert saved(project).record["audit"] is None
    assert "It is kept, and applies again" in " ".join(summary_of(project.view)["warnings"])
    project.set_area(None)
    project.update("nsu", silent)
    assert saved(project).record["audit"]["damaged"] == before["damaged"]


def test_a_run_made_on_a_gpu_with_a_tuned_backbone_goes_on_here(run):
    marked = run.buildings().query("source == 'mark'").to_crs(4326).representative_point()
    record = run.record | {"tuned_on": shapely.get_coordinates(marked).tolist()}
    record["settings"] = record["settings"] | {"device": "cuda", "fine_tune_steps": 100}
    (run.folder / "run.json").write_text(json.dumps(record))
    project = OpenRun(run.folder)
    project.update("nsu", silent)
    after = saved(project).record
    assert after["settings"]["device"] == "auto"
    assert after["left_out_recall"] is None  # the backbone saw every mark
