"""The model says "damaged" or "no visible damage" only where it has grounds."""

from dataclasses import replace

import numpy as np
import pytest

from damagemap.core.status import Grade, Question, Status
from damagemap.inputs.synthetic_town import draw_town, save_town
from damagemap.learning.training.grading import fit_grader
from tests.made_up_maps import answered, made_up_map
from tests.towns import assess, write_image

RNG = np.random.default_rng
COUNT = 600
DAMAGED = np.arange(COUNT) % 4 == 0


def two_districts(probability, trust, marks=()):
    """They lie far apart. The features tell the damage, too."""
    xy_m = RNG(1).uniform(0, 300, (COUNT, 2)) + 9000 * (np.arange(COUNT) >= COUNT / 2)[:, None]
    return made_up_map(probability, trust, xy_m=xy_m, feature=DAMAGED - 0.25, marks=marks)


def verdicts(probability, trust, rows=()):
    return answered(two_districts(probability, trust), map(Question, rows), DAMAGED).verdicts


def test_a_trusted_model_decides_plain_cases_and_leaves_the_rest():
    probability = np.where(DAMAGED, 0.99, 0.01)
    probability[:20] = 0.55
    found = verdicts(probability, 1)
    assert set(found[:20]) == {Status.UNCERTAIN}
    assert (found[20:] == DAMAGED[20:]).all()


@pytest.mark.parametrize("sureness", [0.8, 0.99, 1 - 1e-9])
def test_without_trust_no_probability_is_sure_enough(sureness):
    assert set(verdicts(np.where(DAMAGED, sureness, 1 - sureness), 0)) == {Status.UNCERTAIN}


def test_answers_give_grounds_and_most_of_all_in_their_own_district():
    found = verdicts(np.where(DAMAGED, 0.8, 0.2), 0, rows=range(60))
    is_decided = found != Status.UNCERTAIN
    assert is_decided[60:300].mean() > max(0.5, is_decided[300:].mean())
    assert (found == DAMAGED)[is_decided].all()


def test_rare_damage_is_not_cleared_away_by_its_rarity():
    found = verdicts(np.full(COUNT, 0.03), 1)
    assert np.mean(found == Status.NOT_DAMAGED) < 0.25


def test_three_wrong_answers_do_not_overturn_the_marks_and_are_asked_again():
    ruins = np.flatnonzero(DAMAGED)
    first = two_districts(np.where(DAMAGED, 0.95, 0.02), 1, marks=ruins[:20])
    after = answered(first, map(Question, ruins[20:23]), ~DAMAGED)
    assert (after.verdicts[ruins[23:]] == Status.DAMAGED).all()
    assert after.second_looks == ruins[20:23].tolist()


def test_the_model_does_not_clear_what_a_person_could_not_tell():
    first = two_districts(np.where(DAMAGED, 0.99, 0.01), 1)
    after = answered(first, [Question(1)], np.full(COUNT, Grade.UNKNOWN))
    assert (first.verdicts[1], after.verdicts[1]) == (Status.NOT_DAMAGED, Status.UNCERTAIN)


def test_a_threshold_moves_only_the_cut_unless_it_is_to_decide_all():
    first = two_districts(np.linspace(0.01, 0.99, COUNT), 1)
    cut = replace(first, hand_threshold=0.9)
    assert (cut.verdicts == first.verdicts).all()
    assert cut.is_flagged.sum() < first.is_flagged.sum()
    assert (replace(cut, decides_all=True).verdicts == cut.is_flagged).all()


@pytest.fixture(scope="module")
def large_town(tmp_path_factory):
    town = draw_town(1280)
    return town, save_town(town, tmp_path_factory.mktemp("large"))


@pytest.mark.slow
def test_marks_on_arbitrary_buildings_give_a_ranking_and_no_count(large_town):
    town, inputs = large_town
    run = assess(inputs, marks=town.truth()[["geometry"]].sample(50, random_state=0))
    by_model = run.buildings().query("source == 'model'")
    assert set(by_model["status"]) == {"uncertain"}
    assert by_model["grade"].isna().all()
    assert by_model["damage_prob"].notna().all()
    assert run.record["only_ranks"]
    assert "marks_no_different" in run.codes
    assert (run.record["estimate"]["low"], run.record["estimate"]["high"]) == (
        50,
        len(town.damaged),
    )


@pytest.mark.slow
def test_mistaken_marks_on_a_scene_without_damage_call_nothing_damaged(large_town, tmp_path):
    town, inputs = large_town
    same = town.pre * (1.06, 1, 0.94) + RNG(0).normal(0, 3, town.pre.shape)
    post = write_image(tmp_path / "same.tif", same.clip(1, 254).astype(np.uint8))
    run = assess(inputs, post=post, marks=town.truth()[["geometry"]].sample(20, random_state=1))
    assert run.counts["damaged"] == 20


def test_a_grader_that_does_no_better_than_guessing_is_dropped():
    grades = np.where(np.arange(200) % 2, Grade.DESTROYED, Grade.DAMAGED)
    everyone, sizes = np.arange(200), RNG(0).normal(size=200)

    def grader(seed, gap):
        table = RNG(seed).normal(size=(200, 8)) + gap * (grades == Grade.DESTROYED)[:, None]
        return fit_grader(table, sizes, everyone, everyone[:30], grades)

    assert sum(grader(seed, 0) is not None for seed in range(20)) <= 2
    assert grader(0, 2).accuracy > 0.9
