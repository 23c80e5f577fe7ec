"""People correct the finder, and it fills the gaps in footprints."""

import shutil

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
from tests.people import looking, said, saved_run, to_review
from tests.programs import command, flags
from tests.towns import changed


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


def largest(opened):
    """Return a found outline's row, and two points near its ends."""
    table = saved_run(opened).buildings()
    whole = table.query("source == 'model'").nlargest(1, "area_m2")
    inner = shapely.points(shapely.get_coordinates(whole.buffer(-1.5)))
    first = min(inner, key=lambda point: point.x)
    points = gpd.GeoSeries([first, max(inner, key=first.distance)], crs=table.crs).to_crs(4326)
    return whole["building_id"].item() - 1, shapely.get_coordinates(points).tolist()


def on_the_map(opened):
    view = opened.view
    outlines = view.buildings.outlines[view.shown.is_building]
    return list(outlines), list(view.geography.zones["outline"]), view.shown.figures.estimate


@pytest.mark.slow
def test_a_second_click_on_one_outline_takes_the_mark_away(opened):
    (row, ends), before = largest(opened), on_the_map(opened)
    for lon, lat in ends:
        opened.mark(looking("a"), [Click(lon, lat, "damaged", toggle=True)])
    assert said(opened, row) == []
    assert on_the_map(opened) == before


@pytest.mark.slow
def test_splitting_joining_and_redrawing_are_undone_one_by_one(opened):
    (row, ends), person = largest(opened), looking("a")
    opened.mark(person, [Click(*ends[0], "damaged")])
    maps, count = [on_the_map(opened)], len(opened.view.buildings)
    area = opened.view.buildings.area_m2[row]

    opened.redraw(person, "split", row, [(np.mean(ends, 0) + (0, step)) for step in (-1e-4, 1e-4)])
    shown, halves = opened.view.shown, [count, count + 1]
    assert not shown.is_building[row]
    assert shown.buildings.area_m2[halves].sum() == pytest.approx(area, rel=0.02)
    assert sorted(shown.labels.sources[halves]) == ["mark", "model"]
    assert not np.isnan(shown.probability[halves]).any()
    maps.append(on_the_map(opened))

    opened.redraw(person, "join", count, shown.buildings.lonlat[[count + 1]])
    assert len(on_the_map(opened)[0]) == len(maps[0][0])
    assert said(opened, count + 2) == [("mark", "damaged")]
    maps.append(on_the_map(opened))

    corners = shapely.get_coordinates(shapely.multipoints(ends).envelope.buffer(1e-5))
    opened.redraw(person, "redraw", count + 2, corners)
    assert len(saved_run(opened).buildings()) == len(maps[0][0])
    with pytest.raises(damagemap.InputError, match="not one that can be changed"):
        opened.redraw(person, "redraw", row, corners)
    for before in reversed(maps):
        assert on_the_map(opened) != before
        opened.undo(person)
        assert on_the_map(opened) == before


@pytest.mark.slow
def test_a_split_survives_learning_and_finding_again_and_a_zip(opened, tmp_path):
    (row, ends), count = largest(opened), len(opened.view.buildings)
    opened.redraw(looking(), "split", row, [np.mean(ends, 0) + (0, step) for step in (-1e-4, 1e-4)])
    opened.save()
    damagemap.update(opened.folder, find_again=True)
    shutil.unpack_archive(
        damagemap.export(opened.folder, "zip", tmp_path / "a.zip"), tmp_path / "a"
    )
    ids = set(damagemap.open_run(tmp_path / "a").buildings()["building_id"] - 1)
    assert ids & {row, count, count + 1} == {count, count + 1}


@pytest.mark.slow
def test_right_answers_leave_the_zones_and_bring_up_squares_of_ground(opened, town):
    opened.draw_squares()
    zones, ruins = opened.view.geography.zones["outline"], town.truth()[town.damaged].to_crs(4326)
    assert len(zones)
    assert not opened.view.is_square_due
    for row in to_review(opened, 12):
        is_ruin = ruins.intersects(shapely.Point(opened.view.buildings.lonlat[row])).any()
        opened.answer(looking(), "review", [Reply(row + 1, "damaged" if is_ruin else "intact")])
    assert opened.view.is_square_due
    retrain(opened, None, silent)
    before, after = (shapely.union_all(z) for z in (zones, opened.view.geography.zones["outline"]))
    assert before.intersection(after).area > 0.97 * before.area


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
