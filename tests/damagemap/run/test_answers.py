"""What an answer does to an open run: at once, on a second look, and when there are enough."""

import numpy as np
import pytest

import damagemap
from damagemap.commands.viewer import Asking, ServedRun, Speaker, hand_out
from tests.people import answer, audit_truly, click, saved_run, to_review
from tests.towns import fill_in


@pytest.fixture
def opened(run):
    return ServedRun(run.folder)


def review_truly(opened, town, count):
    for row in to_review(opened, count):
        answer(opened, row, "damaged" if town.damaged[row] else "intact")


def surest_intact(opened):
    shown = opened.view.shown
    return int(np.where(shown.decided_by_model, shown.probability, 1).argmin())


def test_an_answer_moves_the_map_and_the_range_without_training(opened, town):
    before = opened.view.shown
    review_truly(opened, town, 10)
    after = opened.view.shown
    assert (after.probability != before.probability)[after.decided_by_model].all()
    assert after.figures.estimate.basis == "review"
    assert not opened.view.unlearned


def test_ten_new_marks_warrant_training(opened):
    rows = np.flatnonzero(opened.view.shown.decided_by_model)[:10]
    for row in rows:
        assert not opened.view.needs_retraining
        click(opened, row, "intact")
    assert opened.view.needs_retraining


def test_a_surprising_answer_goes_to_another_person_and_the_majority_decides(opened, town):
    row = surest_intact(opened)
    answer(opened, row, "damaged")
    assert row not in to_review(opened, 3)
    review_truly(opened, town, 6)
    first, second = (
        hand_out(opened.folder, opened.view, "review", Asking(), person, 1)[0].row
        for person in ("c", "a")
    )
    assert (first, second != first) == (row, True)
    for person in "cd":
        assert row in opened.view.shown.second_looks
        look = opened.view.next_look(row)
        answer(opened, row, "intact", speaker=Speaker(person, person), look=look)
    assert opened.view.shown.verdicts[row] == 0
    assert row not in opened.view.shown.second_looks


@pytest.mark.slow
def test_an_audits_interval_allows_for_a_slip_until_it_is_looked_at_again(opened, town):
    rows = audit_truly(opened, town)
    careful = opened.view.shown.figures.estimate
    row = min(rows, key=lambda row: opened.view.shown.probability[row])
    answer(opened, row, "damaged", "audit", speaker=Speaker("auditor", "Auditor"))
    slipped = damagemap.audit(opened.folder)
    assert slipped.estimate["count"] > careful.count >= slipped.estimate["low"]
    assert slipped.record["audit"]["to_ask_again"] == 1
    settled, sheet = damagemap.review(opened.folder), opened.folder / "review.csv"
    for _ in range(3):
        settled = damagemap.review(opened.folder, fill_in(sheet, town))
    assert settled.buildings()["status"][row] == "not_damaged"
    assert settled.estimate["count"] == pytest.approx(careful.count, abs=2)
    assert not settled.record["audit"]["to_ask_again"]


def test_the_plan_says_when_a_goal_is_reached(opened, town):
    assert opened.view.summary.plan["count"].looks
    for _ in range(10):
        review_truly(opened, town, 10)
    plan = saved_run(opened).record["plan"]
    assert [plan[goal]["looks"] for goal in ("count", "find", "settle")] == [0, 0, 0]
