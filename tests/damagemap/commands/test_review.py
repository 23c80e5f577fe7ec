import geopandas as gpd
import pandas as pd
import pytest

import damagemap
from damagemap import InputError
from damagemap.inputs.synthetic_town import CRS, save_town, with_cloud
from tests.towns import QUICK, assess, changed, fill_in, quick_map, truth_of, write_image

pytestmark = pytest.mark.slow


def test_a_review_gives_a_range_and_asks_about_other_buildings_next(inputs, town, tmp_path):
    first = quick_map(inputs, tmp_path)
    assert first.estimate["basis"] == "marks"
    damagemap.review(tmp_path)
    asked = pd.read_csv(tmp_path / "review.csv")
    assert list(asked)[:5] == ["building_id", "latitude", "longitude", "answer", "by"]
    assert "destroyed: collapsed" in asked["possible_answers"][0]
    assert len(asked) == 10
    run = damagemap.review(tmp_path, fill_in(tmp_path / "review.csv", town))
    assert (run.estimate["basis"], run.record["answers_used"]) == ("review", 10)
    assert run.estimate["low"] <= town.damaged.sum() <= run.estimate["high"]
    assert not set(pd.read_csv(tmp_path / "review.csv")["building_id"]) & set(asked["building_id"])
    again = quick_map(inputs, tmp_path)
    assert "given in this folder earlier, and still count: 10" in " ".join(again.warnings)
    assert again.buildings()["source"].equals(run.buildings()["source"])


def test_a_filled_sheet_is_never_replaced_by_a_blank_one(run, town):
    damagemap.review(run.folder)
    filled = fill_in(run.folder / "review.csv", town).read_bytes()
    with pytest.raises(InputError, match="Give it as --answers"):
        damagemap.review(run.folder)
    assert (run.folder / "review.csv").read_bytes() == filled


def test_from_change_to_a_map_with_no_marks(inputs, town, tmp_path):
    ranked = damagemap.change(changed(inputs, marks=None), tmp_path, settings=QUICK).buildings()
    assert set(ranked["status"]) == {"not_assessed"}
    assert ranked["damage_prob"].isna().all()
    assert town.damaged[ranked["change_score"].nlargest(10).index].all()
    damagemap.review(tmp_path, size=3)
    few = damagemap.review(tmp_path, fill_in(tmp_path / "review.csv", town))
    assert (few.counts["damaged"], few.counts["not_damaged"]) == (3, 0)
    for _ in range(2):
        damagemap.review(tmp_path, fill_in(tmp_path / "review.csv", town))
    assert damagemap.evaluate(tmp_path, truth_of(inputs))["f1"] > 0.9


def test_an_area_limits_the_result_and_not_the_learning(inputs, town, tmp_path):
    area = gpd.GeoSeries([town.truth()[town.damaged].geometry.iloc[8].buffer(60)], crs=CRS)
    run = assess(inputs, aoi=area)
    buildings, inside = run.buildings(), town.truth().representative_point().within(area[0])
    assert ((buildings["status"] == "damaged") == town.damaged)[inside].all()
    assert set(buildings["reason"][~inside & (buildings["source"] == "model")]) == {"outside_area"}
    assert "marks_outside_area" in run.codes
    assert run.record["estimate"]["count"] == pytest.approx((town.damaged & inside).sum(), abs=1)


def test_swapped_dates_and_full_cloud_are_named(inputs, town, tmp_path):
    swapped = {
        "pre": write_image(tmp_path / "a.tif", town.post),
        "post": write_image(tmp_path / "b.tif", town.pre),
    }
    assert "not swapped" in " ".join(assess(inputs, **swapped).warnings)
    for scenes, is_questioned in ((swapped, True), ({}, False)):
        unmarked = changed(inputs, marks=None, **scenes)
        ranked = damagemap.change(unmarked, tmp_path / str(is_questioned))
        assert ("not swapped" in " ".join(ranked.warnings)) == is_questioned
    with pytest.raises(InputError, match="under cloud"):
        quick_map(save_town(with_cloud(town, 384, 384, 900), tmp_path), tmp_path / "cloudy")


def test_a_saved_models_map_is_reviewed_and_adapts(inputs, town, clean_run, tmp_path):
    first = damagemap.predict(
        clean_run.folder / "model.safetensors", changed(inputs, marks=None), tmp_path
    )
    damagemap.review(tmp_path, size=2)
    few = damagemap.review(tmp_path, fill_in(tmp_path / "review.csv", town), size=30)
    assert few.counts == first.counts
    many = damagemap.review(tmp_path, fill_in(tmp_path / "review.csv", town))
    assert (many.estimate["basis"], many.record["answers_used"]) == ("review", 32)
    assert damagemap.evaluate(tmp_path, truth_of(inputs))["f1"] > 0.9
