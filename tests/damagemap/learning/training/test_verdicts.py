"""The model says "damaged" or "no visible damage" only where it has grounds."""

import numpy as np
import pytest

from damagemap.core.parameters import PosteriorParameters
from damagemap.core.status import Grade, Status
from damagemap.inputs.synthetic_town import draw_town, save_town
from damagemap.learning.posterior import COVARIATES, Looks, Posterior
from damagemap.learning.training.grading import fit_grader
from tests.towns import assess, write_image

RNG = np.random.default_rng
COUNT = 600
DAMAGED = np.arange(COUNT) % 4 == 0


def verdicts(probability, trust, answered=()):
    """Two districts, far apart. The features tell the damage, too."""
    covariates = RNG(0).normal(0, 0.05, (COUNT, COVARIATES))
    covariates[:, 1] = DAMAGED - 0.25
    xy_m = RNG(1).uniform(0, 300, (COUNT, 2)) + 9000 * (np.arange(COUNT) >= COUNT / 2)[:, None]
    basis = Basis(probability, covariates, xy_m, np.ones(COUNT), PosteriorParameters())
    rows = np.array(answered, int)
    posterior = Posterior(basis, Looks(rows, probability[rows], 2 * DAMAGED[rows] - 1, rows < 0))
    variances = log_odds_variances(posterior, np.full(COUNT, trust), (-1, 1))
    return model_verdicts(posterior.probability, variances, posterior.probability > 0.5, 0)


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
    found = verdicts(np.where(DAMAGED, 0.8, 0.2), 0, answered=range(60))
    is_decided = found != Status.UNCERTAIN
    assert is_decided[60:300].mean() > max(0.5, is_decided[300:].mean())
    assert (found == DAMAGED)[is_decided].all()


def test_rare_damage_is_not_cleared_away_by_its_rarity():
    found = verdicts(np.full(COUNT, 0.03), 1)
    assert np.mean(found == Status.NOT_DAMAGED) < 0.25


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
