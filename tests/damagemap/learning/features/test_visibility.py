import cv2
import numpy as np
import pytest
import shapely

from benchmarks.veils import STRENGTHS, veiled
from tests.made_up_maps import asked
from tests.towns import assess, write_image

STRIP = slice(256, 512)


def within_strip(town, margin=32):
    rows = shapely.get_coordinates(shapely.centroid(town.outlines))[:, 1]
    return (rows > STRIP.start + margin) & (rows < STRIP.stop - margin)


def wrong_verdicts(table, town):
    return table["status"] == np.where(town.damaged, "not_damaged", "damaged")


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "strength"), [(k, s) for k in STRENGTHS for s in STRENGTHS[k]])
def test_a_veil_gives_no_wrong_verdicts(kind, strength, town, inputs, tmp_path):
    post = write_image(tmp_path / "post.tif", veiled(town.post, kind, strength, STRIP))
    table = assess(inputs, post=post).buildings()
    assert wrong_verdicts(table, town).mean() <= 0.05
    assert (table["status"] != "not_assessed")[~within_strip(town, -32)].all()
    if strength == STRENGTHS[kind][-1]:
        assert not wrong_verdicts(table, town)[within_strip(town, 8)].any()
        beneath = table[within_strip(town) & (table["source"] == "model")]
        assert set(beneath["status"]) == {"not_assessed"}
        assert beneath["reason"].isin([kind, "cloud"]).mean() > 0.8


@pytest.mark.slow
def test_marks_in_a_blurred_strip_do_not_teach_that_blur_is_damage(town, inputs, tmp_path):
    post = write_image(tmp_path / "post.tif", veiled(town.post, "blur", 2, STRIP))
    inside = within_strip(town)
    rows = np.r_[np.flatnonzero(town.damaged & inside)[:8], np.flatnonzero(town.damaged & ~inside)]
    run = assess(inputs, post=post, marks=town.truth()[["geometry"]].iloc[rows])
    assert "damaged" not in set(run.buildings()["status"][~town.damaged])
    assert "marks_unseen" in run.codes


@pytest.mark.parametrize("ground", [(28, 26, 25), (120, 104, 78)], ids=["burnt", "flooded"])
@pytest.mark.slow
def test_burnt_ground_and_flood_water_are_seen(ground, town, inputs, tmp_path):
    built = np.zeros(town.post.shape[:2], np.uint8)
    for outline in town.outlines:
        cv2.fillPoly(built, [shapely.get_coordinates(outline.buffer(3)).astype(np.int32)], 1)
    post = town.post.copy()
    plain = np.array(ground) + np.random.default_rng(0).normal(0, 2, post.shape)
    post[STRIP] = np.where(built[..., None], post, plain)[STRIP]
    assert not assess(inputs, post=write_image(tmp_path / "post.tif", post)).counts["not_assessed"]


@pytest.mark.slow
def test_marks_in_a_poor_view_stand_and_give_a_ranking(town, inputs, tmp_path):
    post = write_image(tmp_path / "post.tif", veiled(town.post, "smoke", 0.9, slice(None)))
    run = assess(inputs, post=post)
    assert "dim_view" in run.codes
    assert run.record["only_ranks"]
    assert run.counts["damaged"] == 20
    assert run.counts["not_damaged"] == 0
    assert run.average_precision(town) > 0.5
    assert len(asked(run.shown, 10)) == 10
