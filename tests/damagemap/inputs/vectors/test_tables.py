import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from damagemap import InputError
from damagemap.inputs.vectors.coordinates import located_chunks, parse_coordinate

notes = st.text("ab é,;\"'|", max_size=8).map(str.strip)
rows = st.tuples(
    st.integers(-89_000_000, 89_000_000), st.integers(-179_000_000, 179_000_000), notes
)


def first_chunk(path, sheet=None):
    return next(located_chunks(path, sheet))


@given(
    st.lists(rows, min_size=1, max_size=6),
    st.sampled_from(",;\t"),
    st.sampled_from(".,"),
    st.sampled_from(["utf-8", "utf-8-sig", "cp1252", "utf-16"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([["lat", "lon"], ["Latitude", "Longitude"], [" LAT ", "LNG"]]),
    st.sampled_from([[], [["FeatureStore"], []]]),
)
def test_any_dialect_reads_back(
    tmp_path, body, delimiter, decimal, encoding, newline, names, title
):
    places = [(float(f"{lat / 1e6:.6f}1"), float(f"{lon / 1e6:.6f}1")) for lat, lon, _ in body]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=newline)
    writer.writerows([*title, [*names, "note"]])
    for place, (*_, note) in zip(places, body, strict=True):
        writer.writerow([*(f"{value:.7f}".replace(".", decimal) for value in place), note])
    (tmp_path / "t.csv").write_bytes(text.getvalue().encode(encoding))
    table = first_chunk(tmp_path / "t.csv", None)
    assert [(point.y, point.x) for point in table.geometry] == places
    assert table["note"].tolist() == [note for *_, note in body]


@given(st.binary(max_size=60))
def test_any_bytes_give_a_table_or_a_clear_error(tmp_path, tail):
    (tmp_path / "t.csv").write_bytes(b"lat,lon\n1.23456,2.34567\n" + tail)
    try:
        assert first_chunk(tmp_path / "t.csv", None).geometry.iloc[0].y == 1.23456
    except InputError as error:
        assert "t.csv" in str(error)


@pytest.mark.parametrize(
    ("text", "value"),
    [("38°30'36\"N", 38.51), ("122,5 W", -122.5), ("−7.25", -7.25), ("4.256.100,5", 4256100.5)],
)
def test_coordinates_as_people_type_them(text, value):
    assert parse_coordinate(text) == pytest.approx(value)


def test_a_row_with_half_a_position_has_none(tmp_path):
    (tmp_path / "t.csv").write_text("lat,lon\n38.51234,\nN/A,1.23456\n1.23456,2.34567\nTotal,")
    assert first_chunk(tmp_path / "t.csv", None).geometry.isna().tolist() == [1, 1, 0, 1]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("38,51234,-122,71234\n", "more values than the header"),
        ("38.51234,west\n", "line 2"),
        ("38.51,-122.71\n38.52,-122.72\n38.53,-122.73\n", "rounded"),
    ],
)
def test_what_is_ambiguous_is_refused(tmp_path, body, cause):
    (tmp_path / "t.csv").write_text("lat,lon\n" + body)
    with pytest.raises(InputError, match=cause):
        first_chunk(tmp_path / "t.csv", None)
