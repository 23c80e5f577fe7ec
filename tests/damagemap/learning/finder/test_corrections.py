"""People correct the finder, and it fills the gaps in footprints."""

import shutil
from dataclasses import replace
from types import SimpleNamespace

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

import damagemap
from damagemap.commands.viewer import Click, Reply, ServedRun, serializers
from damagemap.core.progress import silent
from damagemap.inputs.marks import read_marks
from damagemap.inputs.synthetic_town import ORIGIN
from damagemap.inputs.vectors.layers import read_layer
from damagemap.learning.finder.views import Target, _targets
from damagemap.run.retraining import retrain
from tests.people import looking, saved_run
from tests.programs import command, flags
from tests.towns import changed
from tiles.grid import Window


@pytest.fixture
def opened(found_run, tmp_path):
    return ServedRun(shutil.copytree(found_run.folder, tmp_path / "run"))


def test_an_outline_that_is_no_building_leaves_every_output_and_comes_back_on_undo(run, tmp_path):
    before, opened = run.buildings(), ServedRun(run.folder)
    number = int(before.query("source == 'model' and status == 'damaged'")["building_id"].iloc[0])
    opened.answer(looking("a"), "review", [Reply(number, "no_building")])
    after = saved_run(opened)
    assert set(before["building_id"]) - set(after.buildings()["building_id"]) == {number}
    areas = pd.read_csv(run.folder / "areas.csv")
    assert sum(after.counts.values()) == areas[list(run.counts)].sum().sum() == len(before) - 1
    assert after.counts["not_assessed"] == run.counts["not_assessed"]
    assert "chosen area" not in (run.folder / "report.html").read_text(encoding="utf-8")
    listed = pd.read_csv(damagemap.export(run.folder, "csv", tmp_path / "all.csv"))
    assert sorted(listed["building_id"]) == after.buildings()["building_id"].tolist()
    crews = damagemap.export(run.folder, "crew-list", tmp_path / "crews.html").read_text("utf-8")
    assert crews.count("<td>☐") == after.counts["damaged"] + after.counts["uncertain"]
    damagemap.export(run.folder, "html", tmp_path / "map.html")
    reread = read_marks(read_layer(run.folder / "viewer-marks.geojson"), damagemap.Reading())
    assert {mark.status for mark in reread.items} <= {"damaged"}
    opened.undo(looking("a"))
    assert saved_run(opened).counts == run.counts


@pytest.mark.slow
def test_an_audit_counts_what_is_no_building_as_not_damaged(run, town):
    damagemap.audit(run.folder)
    sheet, counts = pd.read_csv(run.folder / "audit.csv"), []
    for word in ("intact", "Not a building"):
        sheet["answer"] = np.where(town.damaged[sheet["building_id"] - 1], "damaged", word)
        sheet.to_csv(run.folder / "filled.csv", index=False)
        damagemap.audit(run.folder, answers=run.folder / "filled.csv", correct=True)
        counts.append(damagemap.open_run(run.folder).record)
    assert counts[0]["estimate"] == counts[1]["estimate"]
    assert counts[1]["counts"]["not_damaged"] < counts[0]["counts"]["not_damaged"]


def test_a_rejected_outline_teaches_that_it_is_neither_roof_nor_centre():
    roof, yard = np.zeros((2, 128, 128), np.uint8)
    roof[8:40, 8:40] = yard[80:112, 80:112] = 1
    targets = _targets([roof], [yard])
    assert targets[:, 6, 6].tolist() == [Target.YES] * 2
    assert targets[:, 24, 24].tolist() == [Target.NO] * 2
    assert targets[:, 6, 24].tolist() == [Target.UNLABELLED] * 2


@pytest.mark.slow
def test_a_click_is_outlined_at_once_and_finding_again_keeps_all_that_was_judged(opened):
    before, person = saved_run(opened).buildings(), looking("a")
    road = gpd.GeoSeries([shapely.Point(ORIGIN * (14, 14))], crs=before.crs).to_crs(4326)[0]
    click = Click(road.x, road.y, "damaged")
    opened.mark(person, [click])
    drawn = saved_run(opened).buildings().to_crs(4326).iloc[-1]
    assert list(drawn[["outline_source", "status"]]) == ["marked", "damaged"]
    assert drawn.geometry.contains(road)
    opened.undo(person)
    assert saved_run(opened).buildings()["status"].equals(before["status"])
    assert serializers.building_at(opened.view, road.x, road.y) is None

    opened.mark(person, [click])
    opened.answer(person, "review", [Reply(3, "no_building"), Reply(4, "intact")])
    judged = saved_run(opened).buildings().set_index("building_id")
    again = damagemap.update(opened.folder, find_again=True).buildings().set_index("building_id")
    assert again.geometry[judged.index].geom_equals_exact(judged.geometry, 0.01).all()
    assert again["status"][[4, drawn["building_id"]]].tolist() == ["not_damaged", "damaged"]
    assert not again.contains(before.geometry[2].centroid).any()
    assert (again["status"][judged.index] == judged["status"]).mean() > 0.95


@pytest.mark.slow
def test_two_marks_in_one_outline_split_it(opened):
    before, person = saved_run(opened).buildings(), looking("a")
    whole = before.query("source == 'model'").nlargest(1, "area_m2")
    inner = shapely.points(shapely.get_coordinates(whole.buffer(-1.5)))
    ends = shapely.minimum_bounding_circle(shapely.multipoints(inner)).exterior
    first = min(inner, key=ends.distance)
    points = gpd.GeoSeries([first, max(inner, key=first.distance)], crs=before.crs).to_crs(4326)
    for point in points:
        opened.mark(person, [Click(point.x, point.y, "damaged", toggle=True)])
    after = saved_run(opened).buildings()
    parts = after[after.to_crs(4326).intersects(points.union_all())]
    assert len(after) == len(before) + 1
    assert parts[["status", "source"]].to_numpy().tolist() == [["damaged", "mark"]] * 2
    assert parts.area.sum() == pytest.approx(whole.area.sum(), rel=0.02)
    retrain(opened, None, silent)
    assert saved_run(opened).buildings().geometry[: len(after)].geom_equals_exact(after, 0.01).all()
    opened.mark(person, [Click(points[1].x, points[1].y, "damaged", toggle=True)])
    sources = saved_run(opened).buildings()["source"][parts.index]
    assert sources.tolist() == ["mark", "model"]


@pytest.mark.slow
def test_a_review_asks_about_a_zone_and_the_answer_teaches_the_surface(opened):
    before = opened.view
    surface = {cell: np.full_like(values, 1) for cell, values in before.assessment.surface.items()}
    cell = min(surface)
    empty = shapely.box(*Window.of_cell(cell).bounds).intersection(before.geography.coverage_px)
    empty = empty.difference(shapely.union_all(shapely.buffer(before.buildings.outlines, 16)))
    rows, cols = (np.indices((64, 64)) + 0.5) * 8 + np.multiply(cell[::-1], 512)[:, None, None]
    surface[cell][shapely.contains_xy(empty, cols, rows)] = 200
    with opened.recording() as state:
        reader = SimpleNamespace(pair=opened.scenes.pair, settings=state.spec.settings)
        zoned = replace(state.assessment, surface=surface)
        state.put("assessment", with_zones_outlined(reader, zoned, before.shown.labels, 1))
    assert opened.view.shown.figures.counts == before.shown.figures.counts
    asked = [row for row in opened.view.to_review(3) if opened.view.shown.is_unconfirmed[row]]
    assert len(asked) == 1
    opened.answer(looking("a"), "review", [Reply(asked[0] + 1, "no_building")])
    assert opened.view.unlearned == 1
    retrain(opened, None, silent)
    heads = [view.state.model().surface.heads for view in (before, opened.view)]
    assert not np.array_equal(*heads)


@pytest.mark.slow
def test_gaps_in_the_footprints_are_filled_and_flagged(inputs, town, tmp_path):
    truth = town.truth().assign(floors=2)
    is_missing = np.arange(len(truth)) % 3 == 0
    truth[~is_missing][["floors", "geometry"]].to_file(tmp_path / "some.gpkg")
    some = flags(changed(inputs, footprints=tmp_path / "some.gpkg"))
    done = command("map", *some, "--fill-gaps", "--learner=nsu", "--out", tmp_path / "run")
    assert done.returncode == 0, done.stderr
    run = damagemap.open_run(tmp_path / "run")
    table = run.buildings()
    given, found = table[: (~is_missing).sum()], table[(~is_missing).sum() :]
    assert set(given["outline_source"]) == {"footprints"}
    assert set(found["outline_source"]) <= {"found", "marked"}
    assert found["floors"].isna().all()
    hit = found.sjoin(truth[is_missing].set_geometry(truth.centroid[is_missing]))
    assert len(hit) > 0.85 * max(is_missing.sum(), len(found))
    assert ((hit["status"] == "damaged") == town.damaged[hit["index_right"]]).mean() > 0.85
    assert run.estimate["high"] is None
    assert any("where the footprints have none" in warning for warning in run.warnings)

    archive = damagemap.export(run.folder, "zip", tmp_path / "all.zip")
    shutil.unpack_archive(archive, tmp_path / "moved")
    opened = ServedRun(tmp_path / "moved")
    retrain(opened, None, silent)
    kept = saved_run(opened).buildings()[: len(table)]
    assert kept["outline_source"].equals(table["outline_source"])
    assert (kept["status"] == table["status"]).mean() > 0.95
