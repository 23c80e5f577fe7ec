"""What answers do for the count, the grades and the plan, on a model that claims too much."""

import numpy as np
import pytest

from damagemap.core.status import Grade, Question, Status
from damagemap.results.looks.contact_sheets import GROUP, contact_sheet, was_looked_at
from damagemap.results.looks.plan import is_reached, plan_of, why_more_to_check
from damagemap.results.looks.questions import drawn_by_chance
from damagemap.results.published_map import precision_and_recall
from tests.made_up_maps import answered, asked, figures, made_up_map, reviewed

COUNT, RNG = 1500, np.random.default_rng(0)
CLAIMED = RNG.beta(0.3, 0.7, COUNT).clip(0.002, 0.998)
DAMAGED = RNG.random(COUNT) < 0.7 * CLAIMED**2
IS_WORSE = RNG.random(COUNT) < np.where(DAMAGED, 0.4, CLAIMED)
GRADES = np.where(DAMAGED, Grade.DAMAGED, Grade.NO_VISIBLE_DAMAGE) + IS_WORSE


@pytest.fixture(scope="module")
def first():
    return made_up_map(CLAIMED)


@pytest.fixture(scope="module")
def after_60(first):
    return reviewed(first, GRADES, 30, 30)


def audited(first, truth, seed):
    return answered(first, drawn_by_chance(first, np.arange(COUNT), 200, seed), truth)


def holds(estimate, truth):
    return estimate.low <= truth <= estimate.high


def test_the_ranges_cover_the_truth_of_a_wrong_model(first):
    covered = []
    for seed in range(40):
        shown = audited(first, GRADES, seed)
        found, flagged = figures(shown), shown.probability >= shown.threshold
        precision, recall = precision_and_recall(shown)
        pairs = [
            (found.estimate, DAMAGED.sum()),
            (found.grade_ranges["destroyed"], (GRADES == Grade.DESTROYED).sum()),
            (found.grade_ranges["possibly_damaged"], (GRADES == Grade.POSSIBLY_DAMAGED).sum()),
            (precision, DAMAGED[flagged].mean()),
            (recall, flagged[DAMAGED].mean()),
        ]
        covered.append([holds(*pair) for pair in pairs])
    assert np.mean(covered, 0).min() >= 0.88


def test_a_reviews_answers_feed_the_count_and_go_on_narrowing_it(after_60):
    some = reviewed(after_60, GRADES, 70, 100)
    few, many = (figures(each).estimate for each in (some, reviewed(some, GRADES, 115, 115)))
    assert few.basis == "audit"
    assert holds(many, DAMAGED.sum())
    assert many.high - many.low < 0.7 * (few.high - few.low)


def test_unsure_answers_weigh_as_the_models_chance(first):
    truth = np.where(np.arange(COUNT) % 5, GRADES, Grade.UNKNOWN)
    sure, unsure = (figures(audited(first, each, 0)).estimate for each in (GRADES, truth))
    assert holds(unsure, DAMAGED.sum())
    assert 1 < (unsure.high - unsure.low) / (sure.high - sure.low) < 1.6


def test_a_grade_that_nobody_was_asked_about_is_blank(first):
    shown = audited(first, DAMAGED, 0)
    assert figures(shown).estimate_by_grade["possibly_damaged"] is None
    assert figures(shown).estimate_by_grade["destroyed"] is None
    assert not (shown.grades == Grade.DESTROYED).any()


def test_destroyed_needs_grounds(first):
    """Here nothing tells the destroyed from the damaged."""
    shown = audited(first, GRADES, 0)
    assert figures(shown).estimate_by_grade["destroyed"] > 50
    assert not (shown.grades == Grade.DESTROYED)[shown.decided_by_model].any()


@pytest.mark.parametrize("goal", ["count", "find", "settle"])
def test_a_goal_is_reached_within_its_forecast(after_60, goal):
    forecast, shown, looks = plan_of(after_60)[goal], after_60, 0
    while not is_reached(shown, goal):
        questions = asked(shown, 30, goal)
        if goal == "settle":
            rows = [each.row for each in questions if each.row not in shown.second_looks]
            assert (shown.verdicts[rows] == Status.UNCERTAIN).all()
        shown, looks = answered(shown, questions, GRADES), looks + len(questions)
    assert forecast.low <= looks < forecast.high + 30
    assert plan_of(shown)[goal].looks == 0
    if goal == "find":
        assert shown.is_shown_damaged[DAMAGED].mean() > 0.85


def test_the_plan_says_why_more_are_to_be_checked():
    before = {"damaged": 50, "uncertain": 10, "not_damaged": 100}
    (why,) = why_more_to_check(before, before | {"uncertain": 30, "not_damaged": 80})
    assert why.code == "more_damage_found"
    assert not why_more_to_check(before, before | {"uncertain": 5})


def test_a_contact_sheet_holds_alike_buildings_and_one_of_each_group_that_differs():
    shown = made_up_map(CLAIMED, marks=np.flatnonzero(DAMAGED & (CLAIMED > 0.9))[:20])
    sheet = contact_sheet(shown, np.ones(COUNT, bool), 2 * GROUP, only_open=True)
    alike = [each.row for each in sheet if not each.expected]
    assert len({each.row for each in sheet}) == len(alike) + 2 == 2 * GROUP
    assert set(shown.verdicts[alike]) == {Status.UNCERTAIN}
    assert np.ptp(CLAIMED[alike]) < 0.1
    others = [each for each in sheet if each.expected]
    assert all(DAMAGED[row] == (expected == "damaged") for row, _, expected in others)
    assert was_looked_at([("damaged", "damaged"), (None, "intact")])
    assert not was_looked_at([("damaged", "intact"), (None, "intact")])


def test_one_answer_alone_is_no_sample(first):
    assert figures(answered(first, [Question(0, 0.001)], GRADES)).estimate.basis == "marks"
