import pandas as pd
import pytest

from damagemap.inputs.vectors.dates import observed_days


@pytest.mark.parametrize(
    "text",
    [
        "2017-10-13",
        "13/10/2017",
        "10/13/17",
        "13.10.2017",
        "13 Oct 2017",
        "43021",
        "2017-10-13T09:30:00Z",
    ],
)
def test_a_day_is_read_in_any_spelling(text):
    assert observed_days("a.csv", pd.Series([text, None])) == (
        ["2017-10-13", None],
        [],
    )


@pytest.mark.parametrize(
    ("text", "cause"), [("02/10/2017", "day first or month first"), ("last week", "'last week'")]
)
def test_a_day_that_cannot_be_told_is_not_guessed(text, cause):
    days, (warning,) = observed_days("a.csv", pd.Series([text]))
    assert days == [None]
    assert cause in str(warning)
