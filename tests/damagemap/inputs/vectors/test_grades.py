from pathlib import Path

import pandas as pd
import pytest

from damagemap import InputError, Reading
from damagemap.inputs.vectors.grades import grade_rows

LETTERS = {"damaged": "D", "intact": "I", "middle": "-", "unknown": "-"}


def roles(columns, **answers):
    grading = grade_rows(Path("marks.gpkg"), pd.DataFrame(columns), Reading(**answers))
    return "".join(LETTERS[role] for role in grading.roles)


PUBLISHED = [
    ("Main_Damage_Site_Class", [1, 2, 3, 4, 5, 6, 7], "DD---I-"),
    ("Main_Damag", [1.0, 6.0, None], "DI-"),
    ("Main_Dmg", ["Destroyed", "Severe Damage", "Moderate Damage", "No Visible Damage"], "DD-I"),
    ("damage_gra", ["Destroyed", "Damaged", "Possibly damaged", "No visible damage"], "DD-I"),
    ("grading", ["Destroyed", "No visible damage"], "DI"),
    ("DAMAGE", ["Destroyed (>50%)", "Major (26-50%)", "Minor (10-25%)", "No Damage"], "DD-I"),
    ("* Damage", ["Destroyed (>50%)", "Affected (1-9%)", "Inaccessible", "No Damage"], "D--I"),
    (
        "subtype",
        ["destroyed", "major-damage", "minor-damage", "un-classified", "no-damage"],
        "DD--I",
    ),
    ("class", ["Damaged Building", "Background", "Building"], "D-I"),
    ("building", ["collapsed", "yes", "house"], "D--"),
    ("destroyed:building", ["house", None], "D-"),
]


@pytest.mark.parametrize("case", [str, str.upper, str.lower])
@pytest.mark.parametrize(("column", "values", "expected"), PUBLISHED)
def test_published_schemes_in_any_case(column, values, expected, case):
    assert roles({case(column): [case(v) if isinstance(v, str) else v for v in values]}) == expected


def test_unosats_latest_date_counts():
    assert roles({"Main_Dmg": [6, 1, 3], "Main_Dmg_2": [1, None, 6]}) == "DDI"


def test_the_minimum_grade_can_be_lowered():
    grades = {"subtype": ["destroyed", "minor-damage", "no-damage"]}
    assert roles(grades, min_grade="minor-damage") == "DDI"


@pytest.mark.parametrize(
    "columns",
    [
        {"severity": ["A", "B"]},
        {"damaged": ["yes", "no"]},
        {"estado": ["destruido", "intacto"]},
        {"label": [0, 1]},
        {"subtype": ["destroyed", "no-damage", "gone"]},
    ],
)
def test_an_unknown_grade_is_refused_with_its_values_and_flags(columns):
    with pytest.raises(InputError, match=r"looks like a damage grade.*--damaged-values") as refusal:
        roles(columns)
    assert all(str(value) in str(refusal.value) for value in next(iter(columns.values())))


def test_the_flags_settle_it():
    columns = {"severity": ["A", "B", "C"]}
    assert roles(columns, grade_column="severity", damaged_values="A", intact_values="c") == "D-I"
    assert roles(columns, grade_column="none") == "DDD"


def test_ordinary_columns_are_no_grades():
    assert roles({"id": [1, 2], "notes": ["roof gone", "wall down"], "team": ["a", "b"]}) == "DD"


def test_how_each_value_was_used_is_described():
    frame = pd.DataFrame({"subtype": ["destroyed", "no-damage", "no-damage", "minor-damage"]})
    said = grade_rows(Path("m"), frame, Reading()).description
    for part in ("no-damage (2) as intact", "destroyed (1) as damaged", "(1) as possibly damaged"):
        assert part in said
