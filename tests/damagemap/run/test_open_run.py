import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
import shapely

import damagemap
from damagemap import InputError, Settings
from damagemap.commands.viewer import Asking, Click, ServedRun, hand_out, serializers
from damagemap.commands.viewer.new_runs import start_unmapped
from damagemap.core.progress import silent
from damagemap.inputs.event import open_event
from damagemap.inputs.synthetic_town import draw_town, save_town
from damagemap.learning.features.pooling import encode_chips
from damagemap.run.retraining import retrain
from tests.people import answer, audit_truly, click, looking, saved_run, to_review
from tests.programs import pdf_text
from tests.towns import QUICK, assess, changed, wards


@pytest.fixture
def encoded(monkeypatch):
    counts, encode = [], encode_chips

    def counting(encoder, batch, zoom):
        counts.append(len(batch.post))
        return encode(encoder, batch, zoom)

    monkeypatch.setattr("damagemap.learning.features.job.encode_chips", counting)
    return counts


def test_an_answer_overrides_the_model_in_the_outputs_even_after_a_crash(run):
    row = run.buildings()["damage_prob"].idxmin()
    answer(ServedRun(run.folder), row, "damaged")
    after = saved_run(ServedRun(run.folder))
    assert after.buildings().loc[row, ["status", "source", "damage_prob"]].tolist() == [
        "damaged",
        "review",
        1,
    ]
    assert after.record["checked"]["desk"] == run.record["checked"]["desk"] + 1


@pytest.mark.slow
def test_the_marks_file_is_one_that_the_command_reads(run, inputs, tmp_path):
    opened = ServedRun(run.folder)
    unmarked = run.buildings().query("source == 'model'").index
    for row, status in zip(unmarked, ("damaged", "intact", "unsure"), strict=False):
        click(opened, row, status)
    again = assess(inputs, marks=saved_run(opened).folder / "viewer-marks.geojson")
    assert list(again.buildings()["source"]) == list(saved_run(opened).buildings()["source"])
    assert again.buildings()["status"][unmarked[:2]].tolist() == ["damaged", "not_damaged"]


def test_two_writers_lose_no_mark(run):
    writers = [ServedRun(run.folder) for _ in range(2)]
    rows = run.buildings().query("source == 'model'").index[:20]
    before = len(writers[0].view.state.standing())
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda row: click(writers[row % 2], row, "intact"), rows))
    assert [len(opened.view.state.standing()) for opened in writers] == [before + 20] * 2


@pytest.mark.slow
def test_deciding_all_is_a_choice_that_lasts_and_that_every_output_states(
    cloudy_quick_run, tmp_path
):
    folder, before = shutil.copytree(cloudy_quick_run.folder, tmp_path / "run"), cloudy_quick_run
    threshold = float(before.buildings()["model_prob"].quantile(0.5))
    assert damagemap.report(folder, threshold=threshold).counts == before.counts
    opened = ServedRun(folder)
    opened.set_dates_or_threshold(decide="all")
    retrain(opened, None, silent)
    run = saved_run(opened)
    buildings = run.buildings()
    assert ((buildings["damage_prob"] >= threshold) == (buildings["status"] == "damaged")).all()
    (said,) = (
        str(each) for each in opened.view.summary.notices if each.code == "decided_by_threshold"
    )
    assert said in run.warnings
    assert "decided by a threshold" in pdf_text(
        damagemap.export(folder, "pdf", tmp_path / "sheet.pdf")
    )
    assert "decided by a threshold" in (folder / "report.html").read_text(encoding="utf-8")
    assert damagemap.report(folder, decide="sure").counts == before.counts


@pytest.mark.slow
def test_an_update_encodes_no_building_twice_even_as_the_area_grows(tmp_path, encoded):
    inputs = save_town(draw_town(1280), tmp_path)
    start_unmapped(tmp_path, open_event(inputs, 0.5), "Project")
    opened = ServedRun(tmp_path, {"block_px": 512, "max_unlabelled": 100})
    buildings = opened.view.assessment.buildings
    assert serializers.state(opened.view)["counts"]["not_damaged"] == 0
    west, south, east, north = opened.view.assessment.coverage.bounds
    northern = shapely.box(west, (south + north) / 2, east, north)
    opened.set_area(looking(), shapely.get_coordinates(northern).tolist())
    retrain(opened, "nsu", silent)
    assert 0 < sum(encoded) <= len(buildings)
    outside = saved_run(opened).buildings()["model_prob"].isna()
    assert (outside != shapely.contains_xy(northern, *buildings.lonlat.T)).all()
    opened.set_area(looking(), None)
    retrain(opened, "nsu", silent)
    assert saved_run(opened).counts["not_assessed"] == 0
    retrain(ServedRun(tmp_path, opened.machine), "nnpu", silent)
    assert sum(encoded) == len(buildings)


@pytest.mark.slow
def test_a_commands_run_is_updated_from_its_cache(run, encoded):
    opened, before = ServedRun(run.folder), run.buildings()["model_prob"]
    retrain(opened, "ncpu", silent)
    assert not encoded
    assert saved_run(opened).buildings()["model_prob"].equals(before)


def test_the_queue_leaves_out_what_is_answered_or_handed_out(run):
    opened = ServedRun(run.folder)
    (first,) = to_review(opened, 1)
    answer(opened, first, "unsure")
    assert to_review(opened, 1) not in ([first], [])
    opened.start_audit()  # the town is so small that the audit takes every building
    ((row, *_),) = hand_out(opened.folder, opened.view, "audit", Asking(), "a", 1)
    assert hand_out(opened.folder, opened.view, "review", Asking(), "b", 1)[0].row != row
    answer(opened, row, "damaged", "audit")
    assert saved_run(opened).record["audit"]["answered"] == 1


def test_without_footprints_any_spot_can_be_marked(inputs, tmp_path):
    start_unmapped(
        tmp_path, open_event(changed(inputs, footprints=None, marks=None), 0.5), "Project"
    )
    opened = ServedRun(tmp_path)
    centre = opened.view.assessment.coverage.centroid
    for nudge, status in ((0, "damaged"), (1e-5, "intact"), (3e-4, "damaged")):
        opened.mark(looking(), [Click(centre.x + nudge, centre.y, status)])
    assert serializers.state(opened.view)["marks"] == {"damaged": 1, "intact": 1, "unused": 0}
    with pytest.raises(InputError, match="at least 5"):
        retrain(opened, "ncpu", silent)


def test_a_run_opens_without_its_scenes(run):
    Path(run.folder / run.record["inputs"]["post"]).unlink()
    opened = ServedRun(run.folder)
    assert serializers.state(opened.view)["counts"] == run.counts
    with pytest.raises(InputError, match=r"synthetic-post\.tif"):
        retrain(opened, "ncpu", silent)


@pytest.mark.slow
def test_an_open_run_follows_a_later_command(run, inputs):
    opened = ServedRun(run.folder)
    later = damagemap.map_damage(inputs, run.folder, settings=QUICK, overwrite=True)
    opened.set_dates_or_threshold(threshold=0.9)
    after = saved_run(opened).record
    assert (after["threshold"], after["settings"]) == (0.9, later.record["settings"])


def test_an_audit_counts_only_a_drawn_area_and_comes_back_whole(run, town):
    opened = ServedRun(run.folder)
    audit_truly(opened, town)
    before = saved_run(opened).record["audit"]
    opened.set_area(
        looking(),
        shapely.get_coordinates(wards(town, "a", "b", "c").to_crs(4326).geometry[0]).tolist(),
    )
    retrain(opened, "nsu", silent)
    assert 0 < saved_run(opened).record["audit"]["size"] < before["size"]
    opened.set_area(looking(), None)
    retrain(opened, "nsu", silent)
    assert saved_run(opened).record["audit"]["damaged"] == pytest.approx(before["damaged"], abs=1)


def test_a_run_made_on_a_gpu_with_a_tuned_backbone_goes_on_here(run):
    marked = run.buildings().query("source == 'mark'").to_crs(4326).representative_point()
    opened = ServedRun(run.folder)
    with opened.recording() as state:
        state.change_spec(settings=Settings(device="cuda", fine_tune_steps=100))
        tuned = {"tuned_on": list(map(tuple, shapely.get_coordinates(marked).tolist()))}
        diagnostics = state.assessment.diagnostics.model_copy(update=tuned)
        state.put("assessment", replace(state.assessment, diagnostics=diagnostics))
    retrain(opened, "nsu", silent)
    after = saved_run(opened).record
    assert after["left_out_recall"] is None  # the backbone saw every mark
