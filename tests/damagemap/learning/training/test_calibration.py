from types import SimpleNamespace

import numpy as np
import pytest

from damagemap.commands.evaluate import average_precision
from damagemap.core.parameters import DEFAULT_PARAMETERS, CalibrationParameters
from damagemap.learning.training.calibration import Beliefs, LeftOut, SelectionModel, how_grouped
from damagemap.learning.training.context import WeighedContext
from damagemap.learning.training.mark_checks import check_marks
from damagemap.learning.training.validation import Folds, evidence_weights, neighbourhood_folds

RNG = np.random.default_rng


def calibrated(scores, of_marks, grouped=0, given_share=None, answers=()):
    asked = np.array([score for score, _ in answers])
    damaged = np.r_[np.ones(len(of_marks), bool), [answer for _, answer in answers]].astype(bool)
    left_out = LeftOut(
        np.r_[of_marks, asked],
        damaged,
        np.arange(len(damaged)) >= len(of_marks),
        np.ones(len(damaged)),
    )
    beliefs = Beliefs(len(of_marks) / len(scores), grouped, given_share)
    return SelectionModel(scores, left_out, beliefs, CalibrationParameters())


@pytest.mark.parametrize("share", [0.05, 0.2, 0.5, 0.8])
def test_plain_damage_is_counted_whatever_its_share(share):
    scores = RNG(0).normal(size=4000) + 9 * (np.arange(4000) < 4000 * share)
    decision = calibrated(scores, scores[:40], grouped=1).calibration()
    assert np.mean(decision.probability(scores) >= decision.threshold) == pytest.approx(
        share, rel=0.1
    )


def test_rare_and_plain_damage_is_counted_from_marks_in_one_place():
    scores = RNG(0).normal(size=1000) + 9 * (np.arange(1000) < 30)
    tuned = CalibrationParameters()
    say_little = LeftOut(scores[:20], np.ones(20, bool), np.zeros(20, bool), np.full(20, 0.02))
    beliefs = Beliefs(0.02, how_grouped(scores, tuned))
    curve = SelectionModel(scores, say_little, beliefs, tuned).calibration()
    assert np.sum(curve.probability(scores) >= curve.threshold) == pytest.approx(30, abs=5)


@pytest.mark.parametrize(
    "scores",
    [RNG(0).normal(size=2000), RNG(0).exponential(size=2000), np.zeros(2000)],
    ids=["bell", "long tail", "all alike"],
)
def test_one_group_is_not_taken_for_two(scores):
    assert how_grouped(scores, CalibrationParameters()) == 0


def test_a_given_share_sets_the_probability_scale():
    scores = RNG(0).normal(size=4000)
    decision = calibrated(scores, scores[:40] + 1, given_share=0.3).calibration()
    assert decision.probability(scores).mean() == pytest.approx(0.3, abs=0.02)


@pytest.mark.parametrize(("gap", "grouped"), [(9, 0.5), (1, 0)])
def test_a_share_that_pairs_overestimate_stays_in_doubt(gap, grouped):
    scores = RNG(0).normal(size=4000) + gap * (np.arange(4000) < 800)
    nobody = LeftOut(np.empty(0), np.empty(0, bool), np.empty(0, bool), np.empty(0))
    beliefs = Beliefs(0, grouped, estimated_share=0.4)
    posterior = SelectionModel(scores, nobody, beliefs, CalibrationParameters())
    assert posterior.share(0.025) < 0.21 < posterior.share(0.975)
    assert posterior.share(0.5) == pytest.approx(0.2 if grouped else 0.4, abs=0.1)


def test_neighbours_are_left_out_together():
    xy_m = np.repeat(np.arange(10) * 2000.0, 4)[:, None] + RNG(0).normal(0, 20, (40, 2))
    folds = neighbourhood_folds(xy_m, np.ones(40, bool), 400).reshape(10, 4)
    assert (folds == folds[:, :1]).all()
    assert set(folds.ravel()) == {0, 1, 2, 3, 4}


def checked(gap, marks_within_m, scene_m=5000, change=0.2):
    """Twenty marks, whose scores lie `gap` above the others'."""
    scores = RNG(0).normal(size=1000) + gap * (np.arange(1000) < 100)
    xy_m = RNG(1).uniform(0, scene_m, (1000, 2))
    xy_m[:20] *= marks_within_m / scene_m
    store = SimpleNamespace(parameters=DEFAULT_PARAMETERS, xy_m=xy_m, assessed=scores < np.inf)
    store.change = np.zeros(1000) + change
    store.change[np.argsort(-scores)] = np.sort(store.change)
    rows, yes, no = np.arange(20), np.ones(20, bool), np.zeros(20, bool)
    folds, tuned = Folds(rows, yes, no, rows % 5, np.ones(20), yes), CalibrationParameters()
    left_out = LeftOut(scores[rows], yes, no, evidence_weights(store, folds))
    grouped = how_grouped(scores, tuned)
    curves = SelectionModel(scores, left_out, Beliefs(0.02, grouped), tuned)
    weighed = WeighedContext(None, 0, curves, scores, (scores < scores[rows, None]).mean(1))
    table = np.column_stack([scores, RNG(2).normal(size=(1000, 3))])
    return check_marks(
        store, table, np.arange(1000), folds, weighed, curves.calibration(), grouped
    ), curves


def test_marks_that_rank_by_chance_prove_no_skill():
    assert checked(0, 5000)[0].skill < 0.3 < 0.99 < checked(2, 5000)[0].skill


def test_marks_from_one_street_speak_for_little_else_and_leave_the_count_open():
    (bunched, wide), (spread, narrow) = checked(2, 200), checked(2, 5000)
    assert bunched.reach < 0.1 < 0.9 < spread.reach
    assert [each.code for each in bunched.notices] == ["marks_bunched"]
    assert wide.share(0.975) > 0.7 > narrow.share(0.975)


def test_marks_all_over_a_small_scene_or_on_plain_damage_speak_for_all_of_it():
    assert checked(2, 400, scene_m=400)[0].reach == 1
    assert checked(9, 200)[0].reach == 1


def test_average_precision_by_hand():
    hits = np.array([True, False, True, False])
    assert average_precision(np.array([4, 3, 2, 2]), hits, ~hits, 2) == pytest.approx(
        (1 + 2 / 4) / 2
    )


@pytest.mark.parametrize("share", [0.03, 0.4])
def test_answers_narrow_the_range_around_the_true_share(share):
    damaged = RNG(0).random(4000) < share
    scores = RNG(1).normal(size=4000) + 2 * damaged
    first = calibrated(scores, scores[damaged][:20])
    asked = np.argsort(-scores)[np.geomspace(5, 3000, 60).astype(int)]
    second = calibrated(
        scores, scores[damaged][:20], answers=list(zip(scores[asked], damaged[asked], strict=True))
    )
    assert second.share(0.025) < damaged.mean() < second.share(0.975)
    assert second.share(0.975) / second.share(0.025) < first.share(0.975) / first.share(0.025)


def test_what_a_survey_left_unmarked_is_mostly_intact():
    damaged = np.arange(2000) < 400
    scores = RNG(0).normal(size=2000) + 4 * damaged
    curve = calibrated(scores, scores[:380], grouped=1).calibration(scores[380:])
    assert curve.probability(scores[380:]).sum() < 60


def test_marks_that_look_the_same_on_both_dates_prove_no_skill():
    assert checked(2, 5000, change=0.07)[0].skill == 0


def test_marks_that_changed_less_than_the_others_prove_no_skill():
    """They are on intact buildings: the others that look least like them have changed most."""
    assert checked(2, 5000, change=np.linspace(0.15, 0.6, 1000))[0].skill == 0
