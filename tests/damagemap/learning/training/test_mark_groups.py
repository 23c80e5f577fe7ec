import re

import numpy as np
import pytest

import damagemap
from damagemap import InputError
from tests.towns import assess, points_on


@pytest.mark.parametrize("kind", ["words", "numbers"])
def test_intact_rows_told_by_an_unknown_column_are_set_aside(kind, inputs, town, tmp_path):
    rows = np.r_[np.flatnonzero(town.damaged)[::2], np.flatnonzero(~town.damaged)[::6]]
    damaged, rng = town.damaged[rows], np.random.default_rng(0)
    values = (
        np.where(damaged, "vorp", "quell")
        if kind == "words"
        else 60 * damaged + rng.integers(40, size=len(rows))
    )
    marks = points_on(
        town, rows, tmp_path / "m.geojson", zib=values, team=rng.choice(list("AB"), len(rows))
    )
    run = assess(inputs, marks=marks)
    kept = set(run.buildings().query("source == 'mark'").index)
    assert kept <= set(rows[damaged])
    assert len(kept) >= damaged.sum() - 1
    assert "'zib'" in run.warnings[0]
    assert "team (A, B)" in damagemap.inspect_file(marks)[-1]
    advised = {
        flag.replace("-", "_"): value
        for flag, value in re.findall(r'--([\w-]+) "(.*?)"', run.warnings[0])
    }
    settled = assess(inputs, marks=marks, **advised).buildings()
    assert ((settled["status"] == "damaged") == town.damaged)[rows].mean() > 0.95


def test_harmless_columns_change_nothing(inputs, town, tmp_path):
    rows = np.flatnonzero(town.damaged)[:30]
    marks = points_on(
        town, rows, tmp_path / "m.geojson", ward=np.arange(30) // 10, team=list("AB") * 15
    )
    assert (assess(inputs, marks=marks).buildings()["source"] == "mark").sum() == 30


def test_a_grade_flag_without_effect_is_an_error(inputs, tmp_path):
    with pytest.raises(InputError, match="--min-grade has no effect"):
        assess(inputs, min_grade="minor")
