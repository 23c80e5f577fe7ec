"""The log and its rules, on buildings alone: no imagery is read and no output is written."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import damagemap
from damagemap import InputError, Reading
from damagemap.commands.viewer import Click, Reply, ServedRun, Speaker
from damagemap.commands.viewer.new_runs import start_unmapped
from damagemap.core.status import Grade, Question
from damagemap.inputs.event import open_event
from damagemap.inputs.marks import read_marks
from damagemap.inputs.vectors.layers import read_layer
from damagemap.results.store.ledger import Action
from damagemap.results.store.log import Store
from damagemap.results.store.sheets import issue_sheet
from damagemap.run.evidence.sheets import take_answers
from tests.people import answer, click, looking, said
from tests.towns import changed, points_on


@pytest.fixture
def opened(inputs, tmp_path):
    start_unmapped(tmp_path / "run", open_event(changed(inputs, marks=None), 0.5), "Project")
    return ServedRun(tmp_path / "run")


def test_undo_takes_back_ones_own_last_action_of_any_kind_after_a_reload(opened):
    click(opened, 0, "damaged")
    answer(opened, 1, "intact")
    opened.set_texts(looking(), {"title": "Storm"})
    click(opened, 2, "damaged", speaker=looking("b"))
    kinds = [ServedRun(opened.folder).undo(looking()).kind for _ in range(3)]
    assert kinds == ["texts", "review", "mark"]
    assert opened.undo(looking()) is None
    assert [row for row, _ in opened.view.state.evidence()] == [2]
    assert opened.view.state.texts["title"] is None


def test_undo_brings_back_what_an_action_replaced_or_cleared(opened):
    click(opened, 0, "damaged", "destroyed")
    click(opened, 0, "intact")
    click(opened, 0, None)
    opened.undo(looking())
    assert said(opened, 0) == [("mark", "intact")]
    opened.undo(looking())
    assert opened.view.shown.grades[0] == Grade.DESTROYED


def test_clearing_or_toggling_marks_never_touches_an_answer(opened):
    answer(opened, 0, "damaged")
    answer(opened, 1, "damaged", speaker=Speaker())
    for row in (0, 1):
        click(opened, row, None)
        click(opened, row, "damaged", toggle=True)
        click(opened, row, "damaged", toggle=True)
        assert said(opened, row) == [("review", "damaged")]


def test_a_person_stays_the_same_under_a_new_name(opened):
    answer(opened, 0, "damaged", speaker=Speaker("p", "Guest 1234"))
    answer(opened, 1, "damaged", speaker=Speaker("p", "Guest 1234"))
    answer(opened, 0, "intact", speaker=Speaker("p", "Team A"))
    evidence = opened.view.state.evidence()
    assert [(row, mark.by, mark.status) for row, mark in evidence] == [
        (1, "Team A", "damaged"),
        (0, "Team A", "intact"),
    ]


def test_a_request_that_is_sent_twice_counts_once(opened):
    for _ in range(2):
        click(opened, 0, "damaged", speaker=looking(token="first"), toggle=True)
    click(opened, 1, "damaged", speaker=looking(token="second"))
    for _ in range(2):
        opened.undo(looking(token="third"))
    assert [row for row, _ in opened.view.state.evidence()] == [0]


def test_a_refused_request_leaves_nothing(opened):
    with pytest.raises(InputError, match="is not in this map"):
        opened.answer(looking(), "review", [Reply(1, "damaged"), Reply(10**6, "damaged")])
    with pytest.raises(InputError, match="lies off the imagery"):
        opened.mark(looking(), [Click(50, 50, "damaged")])
    with pytest.raises(KeyboardInterrupt), opened.recording() as ledger:
        ledger.add(Action("texts", facts={"title": "Lost"}))
        raise KeyboardInterrupt
    assert not opened.view.state.evidence()
    assert "title" not in opened.view.state.facts


def test_two_peoples_texts_join_and_outlive_a_restart_before_the_first_map(opened):
    opened.set_texts(looking("a"), {"title": "Storm"})
    opened.set_texts(looking("b"), {"organisation": "Relief Office", "title": None})
    texts = ServedRun(opened.folder).view.state.texts
    assert (texts["title"], texts["organisation"]) == ("Storm", "Relief Office")


def test_the_log_only_grows_and_a_later_format_is_refused(opened):
    def rows():
        with closing(sqlite3.connect(opened.folder / "evidence.sqlite")) as database:
            return database.execute("SELECT * FROM actions").fetchall()

    click(opened, 0, "damaged")
    before = rows()
    click(opened, 0, None)
    opened.undo(looking())
    assert rows()[:-2] == before
    with closing(sqlite3.connect(opened.folder / "evidence.sqlite")) as database:
        database.execute("PRAGMA user_version = 9")
    with pytest.raises(InputError, match="later damagemap"):
        Store(opened.folder).read()


@pytest.fixture
def give_sheet(opened):
    """Returns a function that fills in the run's sheet, always under one name, and gives it."""
    with opened.command() as draft:
        issue_sheet(draft.state, "review", [Question(3), Question(4)], file="review.csv")

    def give(answers, by="", correct=False):
        filled = pd.read_csv(opened.folder / "review.csv").assign(answer=answers, by=[by, ""])
        filled.to_csv(opened.folder / "answers.csv", index=False)
        with opened.recording() as state:
            take_answers(state, "review", opened.folder / "answers.csv", None, correct=correct)
        return [(row, mark.status) for row, mark in opened.view.state.evidence()]

    return give


@pytest.mark.parametrize("names", [("", ""), ("Team A", "Team B")])
def test_a_second_volunteers_sheet_of_the_same_name_erases_nothing(names, give_sheet, opened):
    first = give_sheet(["damaged", "damaged"], names[0])
    assert give_sheet(["intact", "damaged"], names[1]) == [*first, (3, "intact"), (4, "damaged")]
    labels = opened.view.shown.labels
    assert (labels.disputed[3], labels.known[3], labels.votes[4]) == (True, False, 2)


@pytest.mark.parametrize("name", ["", "Team A"])
def test_a_sheet_counts_once_grows_and_is_corrected_only_on_request(name, give_sheet):
    assert give_sheet(["damaged", ""], name) == [(3, "damaged")]
    for answers in (["damaged", "intact"], ["damaged", "intact"], ["", "intact"]):
        assert give_sheet(answers, name.upper()) == [(3, "damaged"), (4, "intact")]
    if name:
        with pytest.raises(InputError, match=r"Team A answered building 4 otherwise.*--correct"):
            give_sheet(["intact", ""], name)
    assert give_sheet(["intact", ""], name, correct=True) == [(4, "intact"), (3, "intact")]


def test_a_third_answer_settles_a_tie(opened):
    for person, status in (("a", "damaged"), ("b", "intact"), ("c", "intact")):
        assert opened.view.shown.labels.disputed[0] == (person == "c")
        answer(opened, 0, status, speaker=Speaker(person))
    assert opened.view.shown.verdicts[0] == 0


@pytest.mark.parametrize("source", ["Maxar web site", "Mark Jones", "Audit", "field", "audit"])
@pytest.mark.parametrize("flag", [None, "field"])
def test_a_users_source_column_decides_nothing(source, flag, town, tmp_path):
    columns = {"status": ["damaged", "intact"], "source": [source] * 2}
    layer = read_layer(points_on(town, [0, 1], tmp_path / "m.geojson", **columns))
    assert {mark.source for mark in read_marks(layer, Reading(), flag).items} == {flag or "mark"}


@pytest.mark.parametrize("column", ["grade", "Damage", "damage_level"])
def test_a_blank_grade_column_is_no_damage(column, town, tmp_path):
    points = town.truth().centroid[:5].to_crs(4326)
    pd.DataFrame({"lat": points.y, "lon": points.x, column: np.nan}).to_csv(tmp_path / "v.csv")
    with pytest.raises(InputError, match=f"{column!r} looks like a grade, but is empty"):
        damagemap.inspect_file(tmp_path / "v.csv")
    every_row = damagemap.inspect_file(tmp_path / "v.csv", reading=Reading(grade_column="none"))
    assert "5 damaged" in every_row[-1]
