"""The model of the answers, on a made-up event whose marks mislead it in one district."""

import numpy as np
import pytest
from scipy.special import expit

from damagemap.core.parameters import PosteriorParameters
from damagemap.learning.posterior import COVARIATES, Looks, Posterior, place_splines, terms_of
from damagemap.results.counting import shift_variances
from damagemap.results.looks.questions import most_telling

COUNT, TUNED = 3000, PosteriorParameters()
RNG = np.random.default_rng(0)
DISTRICT = np.arange(COUNT) % 10
XY_M = RNG.uniform(0, 400, (COUNT, 2)) + 5000 * DISTRICT[:, None]
PRIOR = expit(RNG.normal(-1, 2.5, COUNT) + 2 * (DISTRICT == 0))
DAMAGED = (RNG.random(COUNT) < PRIOR) & (DISTRICT != 0)
COVARIATE_TABLE = RNG.normal(0, 0.1, (COUNT, COVARIATES)).astype(np.float16)


def answered(rows, votes=None, visited=False, covariates=COVARIATE_TABLE):
    rows = np.asarray(rows, int)
    votes = np.where(DAMAGED[rows], 1, -1) if votes is None else np.asarray(votes)
    terms = terms_of(np.zeros(COUNT), covariates, XY_M, np.ones(COUNT), TUNED)
    looks = Looks(rows, PRIOR[rows], votes, np.full(len(rows), visited))
    return Posterior(terms, PRIOR, looks, TUNED.slip_rate)


def test_without_answers_the_marks_decide():
    assert (answered([]).probability == PRIOR).all()


def test_answers_correct_their_own_district_most():
    shown = answered(np.arange(200)).probability
    assert PRIOR[DISTRICT == 0].sum() > 150
    assert shown[DISTRICT == 0].sum() < 45
    assert shown[DISTRICT > 0].sum() == pytest.approx(DAMAGED.sum(), rel=0.2)


def test_answers_teach_about_buildings_that_look_alike():
    is_alike = np.arange(COUNT) % 7 == 0
    covariates = COVARIATE_TABLE.copy()
    covariates[:, 1] = 1.5 * is_alike
    rows = np.arange(280)
    votes = np.where(DAMAGED[rows] & ~is_alike[rows], 1, -1)
    shift = answered(rows, votes, covariates=covariates).probability / PRIOR
    assert np.median(shift[is_alike]) < 0.3 * np.median(shift[~is_alike])


def test_a_slip_is_doubted_until_a_second_look_repeats_it():
    rows = np.r_[np.arange(100), PRIOR.argmin()]
    votes = np.where(DAMAGED[rows], 1, -1)
    careful = answered(rows, votes)
    once, twice = (answered(rows, np.r_[votes[:-1], looks]) for looks in (1, 3))
    assert once.doubt[-1] > 0.8
    assert twice.doubt[-1] < 0.2
    assert np.median(once.doubt) < 0.02
    assert once.probability.sum() == pytest.approx(careful.probability.sum(), rel=0.02)


def test_a_left_out_chance_does_not_follow_the_buildings_own_answer():
    rows, votes = np.arange(50), np.where(DAMAGED[:50], 1, -1)
    first, flipped = (expit(answered(rows, np.r_[sign, votes[1:]]).left_out) for sign in (1, -1))
    assert first[0] == pytest.approx(flipped[0], abs=0.01)


def test_visits_to_ruins_alone_do_not_inflate_the_count():
    rows = np.flatnonzero(DAMAGED)[:150]
    excess = [answered(rows, visited=v).probability.sum() - PRIOR.sum() for v in (True, False)]
    assert excess[0] < 0.35 * excess[1]


def test_more_answers_narrow_the_range():
    everyone, in_one = np.arange(COUNT), np.zeros(COUNT, int)
    few, many = (
        shift_variances([answered(range(n))], everyone, PRIOR, in_one, 1) for n in (20, 300)
    )
    assert many < few / 4


def test_the_queue_goes_to_the_district_that_nobody_has_looked_at():
    rows = np.flatnonzero(DISTRICT > 0)[:200]
    questions = most_telling(answered(rows), np.setdiff1d(np.arange(COUNT), rows), 10)
    assert len(set(questions) - set(rows)) == 10
    assert DISTRICT[questions[0]] == 0


def test_places_are_alike_near_by_and_independent_far_off():
    splines = place_splines(np.array([[0.0, 0], [50, 0], [2000, 0]]), 420)
    assert (splines @ splines.T).toarray()[0] == pytest.approx([1, 1, 0], abs=0.03)


def test_one_surprising_answer_moves_the_map_only_once_it_is_confirmed():
    row = np.abs(PRIOR - 0.02).argmin()
    once, twice = (answered([row], [looks]).probability.sum() for looks in (1, 2))
    assert once == pytest.approx(PRIOR.sum(), rel=0.02)
    assert twice > 1.2 * once
