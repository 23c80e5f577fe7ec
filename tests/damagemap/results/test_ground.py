"""The count of the damaged buildings that have no outline."""

import shutil

import geopandas as gpd
import numpy as np
import pytest

import damagemap
from damagemap import InputError
from damagemap.commands.viewer import ServedRun, Speaker
from damagemap.results.looks import ground as sampling
from damagemap.results.looks.questions import inclusion_chances, systematic_draw
from damagemap.run.retraining import retrain
from tests.towns import quick_map, truth_of


def test_the_interval_holds_a_clustered_total():
    rng = np.random.default_rng(0)
    weights = rng.gamma(0.5, size=1000) + 0.25
    counts = rng.poisson(0.2 * weights * rng.gamma(1, size=1000))
    chances = inclusion_chances(weights, 40)
    draws = [systematic_draw(chances, rng) for _ in range(400)]
    totals = [sampling.weighted_total(counts[drawn], chances[drawn]) for drawn in draws]
    assert {len(drawn) for drawn in draws} == {40}
    assert np.mean([each.estimate for each in totals]) == pytest.approx(counts.sum(), rel=0.1)
    assert np.mean([each.low <= counts.sum() <= each.high for each in totals]) > 0.9


def test_finding_nothing_does_not_prove_that_nothing_is_missed():
    assert sampling.weighted_total(np.zeros(40), np.full(40, 0.1)).high > 30
    assert sampling.weighted_total(np.zeros(40), np.ones(40)).high == 0


@pytest.fixture
def audited(inputs, town, tmp_path):
    """A run whose footprints lack every third ruin, with its buildings audited."""
    truth = town.truth()
    truth.drop(np.flatnonzero(town.damaged)[::3])[["geometry"]].to_file(tmp_path / "most.gpkg")
    truth[town.damaged].to_file(tmp_path / "ruins.gpkg")
    run = quick_map(inputs, tmp_path / "run", footprints=tmp_path / "most.gpkg")
    return damagemap.audit(run.folder, truth_of(inputs), size=50)


@pytest.mark.slow
def test_the_squares_give_the_count_an_upper_bound_that_survives_a_zip(audited, town, tmp_path):
    assert audited.estimate["high"] is None
    squares = gpd.read_file(audited.folder / "audit-squares.geojson")
    assert squares.union_all().contains(town.truth().to_crs(4326).union_all())  # the town is small
    run = damagemap.audit(audited.folder, missed=tmp_path / "ruins.gpkg")
    assert audited.estimate["count"] < run.estimate["count"]
    assert run.estimate["low"] <= town.damaged.sum() <= run.estimate["high"]
    assert run.counts == audited.counts  # no neighbour was called damaged
    areas = gpd.read_file(run.folder / "damage.gpkg", layer="areas")
    missed = run.record["audit"]["missed"]["estimate"]
    assert areas["estimate"].sum() + missed == run.estimate["count"]
    assert "that have no outline" in (run.folder / "report.html").read_text(encoding="utf-8")

    assert damagemap.audit(run.folder, missed=tmp_path / "ruins.gpkg").estimate == run.estimate
    archive = damagemap.export(run.folder, "zip", tmp_path / "all.zip")
    shutil.unpack_archive(archive, tmp_path / "unzipped")
    assert damagemap.report(tmp_path / "unzipped").estimate == run.estimate
    assert damagemap.audit(run.folder, again=True).estimate["high"] is None


@pytest.mark.slow
def test_a_missed_building_is_not_counted_twice_once_it_has_an_outline(found_run, inputs, tmp_path):
    folder = shutil.copytree(found_run.folder, tmp_path / "run")
    damagemap.audit(folder, truth_of(inputs))
    damagemap.audit(folder, missed="none")
    opened, person = ServedRun(folder), Speaker("a")
    first = opened.view.shown.figures
    assert first.ground.missed.estimate == 0
    spots = [(x, 0.5) for x in (0.2, 0.5, 0.8)]
    for square in range(8):
        opened.answer_square(person, square, spots)
    opened.undo(person)
    before = opened.view.shown.figures
    retrain(opened, None, lambda *_: None)
    after = opened.view.shown.figures
    assert after.counts["damaged"] - first.counts["damaged"] >= 5
    assert opened.view.buildings.area_m2.max() < 2000  # some spots lie on a wide lawn
    assert after.ground.missed.estimate == 0
    assert after.estimate.count == pytest.approx(before.estimate.count, abs=2)


def test_complete_footprints_need_no_squares(run):
    assert damagemap.audit(run.folder).record["audit"]["squares"] == 0
    with pytest.raises(InputError, match="no such squares"):
        damagemap.audit(run.folder, missed="none")
