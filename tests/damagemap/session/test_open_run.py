import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import shapely

import damagemap
from damagemap import InputError
from damagemap.core.progress import silent
from damagemap.features.pooling import encode_chips
from damagemap.inputs.event import open_event
from damagemap.inputs.synthetic_town import draw_town, save_town
from damagemap.run.project_file import start_project
from damagemap.session import Click, OpenRun, hand_out, serializers
from tests.people import answer, audit_truly, click, looking
from tests.towns import QUICK, assess, changed, wards


@pytest.fixture
def encoded(monkeypatch):
    counts, encode = [], encode_chips

    def counting(encoder, batch, zoom):
        counts.append(len(batch.post))
        return encode(encoder, batch, zoom)

    monkeypatch.setattr("damagemap.features.job.encode_chips", counting)
    return counts


def test_an_answer_overrides_the_model_in_the_outputs_even_after_a_crash(run):
    row = run.buildings()["damage_prob"].idxmin()
    answer(OpenRun(run.folder), row, "damaged")
    after = OpenRun(run.folder).saved_run()
    assert after.buildings().loc[row, ["status", "source", "damage_prob"]].tolist() == [
        "damaged",
        "review",
        1,
    ]
    assert after.counts["damaged"] == run.counts["damaged"] + 1


def test_the_marks_file_is_one_that_the_command_reads(run, inputs, tmp_path):
    opened = OpenRun(run.folder)
    unmarked = run.buildings().query("source == 'model'").index
    for row, status in zip(unmarked, ("damaged", "intact", "unsure"), strict=False):
        click(opened, row, status)
    again = assess(inputs, marks=opened.saved_run().folder / "viewer-marks.geojson")
    assert list(again.buildings()["source"]) == list(opened.saved_run().buildings()["source"])
    assert again.buildings()["status"][unmarked[:2]].tolist() == ["damaged", "not_damaged"]


def test_two_writers_lose_no_mark(run):
    writers = [OpenRun(run.folder) for _ in range(2)]
    rows = run.buildings().query("source == 'model'").index[:20]
    before = len(writers[0].view.ledger.standing())
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda row: click(writers[row % 2], row, "intact"), rows))
    assert [len(opened.view.ledger.standing()) for opened in writers] == [before + 20] * 2


def test_exports_follow_the_threshold(run):
    opened = OpenRun(run.folder)
    threshold = float(run.buildings()["model_prob"].quantile(0.5))
    opened.set_threshold(threshold)
    buildings = opened.saved_run().buildings()
    assert ((buildings["damage_prob"] >= threshold) == (buildings["status"] == "damaged")).all()
    assert serializers.state(OpenRun(run.folder).view)["counts"]["damaged"] > run.counts["damaged"]


def test_an_update_encodes_no_building_twice_even_as_the_area_grows(tmp_path, encoded):
    inputs = save_town(draw_town(1280), tmp_path)
    start_project(tmp_path, open_event(inputs, 0.5))
    opened = OpenRun(tmp_path, {"block_px": 512, "max_unlabelled": 100})
    buildings = opened.view.assessment.buildings
    assert serializers.state(opened.view)["counts"]["not_damaged"] == 0
    west, south, east, north = opened.view.assessment.coverage.bounds
    northern = shapely.box(west, (south + north) / 2, east, north)
    opened.set_area(looking(), shapely.get_coordinates(northern).tolist())
    opened.retrain("nsu", silent)
    assert 0 < sum(encoded) <= len(buildings)
    outside = opened.saved_run().buildings()["model_prob"].isna()
    assert (outside != shapely.contains_xy(northern, *buildings.lonlat.T)).all()
    opened.set_area(looking(), None)
    opened.retrain("nsu", silent)
    assert opened.saved_run().counts["not_assessed"] == 0
    OpenRun(tmp_path).retrain("nnpu", silent)
    assert sum(encoded) == len(buildings)


def test_a_commands_run_is_updated_from_its_cache(run, encoded):
    opened, before = OpenRun(run.folder), run.buildings()["model_prob"]
    opened.retrain("ncpu", silent)
    assert not encoded
    assert opened.saved_run().buildings()["model_prob"].equals(before)


def test_the_queue_leaves_out_answered_and_audited_buildings(run):
    opened = OpenRun(run.folder)
    (first,) = opened.view.to_review(1)
    answer(opened, first, "unsure")
    assert opened.view.to_review(1) not in ([first], [])
    opened.start_audit()  # the town is so small that the audit takes every building
    assert not opened.view.to_review(1)
    (row,) = hand_out(opened.folder, opened.view, "audit", None, 1)
    answer(opened, row, "damaged", "audit")
    assert opened.saved_run().record["audit"]["answered"] == 1


def test_without_footprints_any_spot_can_be_marked(inputs, tmp_path):
    start_project(tmp_path, open_event(changed(inputs, footprints=None, marks=None), 0.5))
    opened = OpenRun(tmp_path)
    centre = opened.view.assessment.coverage.centroid
    for nudge, status in ((0, "damaged"), (1e-5, "intact"), (3e-4, "damaged")):
        opened.mark(looking(), [Click(centre.x + nudge, centre.y, status)])
    assert serializers.state(opened.view)["marks"] == {"damaged": 1, "intact": 1}
    with pytest.raises(InputError, match="at least 5"):
        opened.retrain("ncpu", silent)


def test_a_run_opens_without_its_scenes(run):
    Path(run.folder / run.record["inputs"]["post"]).unlink()
    opened = OpenRun(run.folder)
    assert serializers.state(opened.view)["counts"] == run.counts
    with pytest.raises(InputError, match=r"synthetic-post\.tif"):
        opened.retrain("ncpu", silent)


def test_a_later_command_is_not_overwritten_by_an_open_run(run, inputs):
    opened = OpenRun(run.folder)
    later = damagemap.map_damage(inputs, run.folder, settings=QUICK, overwrite=True)
    opened.set_threshold(0.9)
    with pytest.raises(InputError, match="changed by another run"):
        opened.save()
    assert damagemap.open_run(run.folder).record == later.record


def test_an_audit_rests_while_an_area_is_drawn_and_comes_back(run, town):
    opened = OpenRun(run.folder)
    audit_truly(opened, town)
    before = opened.saved_run().record["audit"]
    opened.set_area(
        looking(),
        shapely.get_coordinates(wards(town, "a", "b", "c").to_crs(4326).geometry[0]).tolist(),
    )
    opened.retrain("nsu", silent)
    assert opened.saved_run().record["audit"] is None
    assert "It is kept, and applies again" in " ".join(opened.view.shown.record.warnings)
    opened.set_area(looking(), None)
    opened.retrain("nsu", silent)
    assert opened.saved_run().record["audit"]["damaged"] == before["damaged"]


def test_a_run_made_on_a_gpu_with_a_tuned_backbone_goes_on_here(run):
    marked = run.buildings().query("source == 'mark'").to_crs(4326).representative_point()
    record = run.record | {"tuned_on": shapely.get_coordinates(marked).tolist()}
    record["settings"] = record["settings"] | {"device": "cuda", "fine_tune_steps": 100}
    (run.folder / "run.json").write_text(json.dumps(record))
    opened = OpenRun(run.folder)
    opened.retrain("nsu", silent)
    after = opened.saved_run().record
    assert after["settings"]["device"] == "auto"
    assert after["left_out_recall"] is None  # the backbone saw every mark
