"""The product's own verdicts never come back as evidence."""

import geopandas as gpd
import pandas as pd
import pytest

import damagemap
from damagemap import InputError, Inputs
from damagemap.core.status import Grade
from damagemap.inputs.mark_files import open_marks


def read(file, flag="field_marks", **reading):
    return open_marks(Inputs(post="unused", **{flag: file}, **reading), None, None).items


def test_only_the_filled_rows_of_a_crew_list_count(clean_run, tmp_path):
    file = damagemap.export(clean_run.folder, "csv", tmp_path / "crew.csv", lang="fr")
    table = pd.read_csv(file)
    found = ["destroyed", "Damaged", "intact", "Minor", "no damage"]
    table.assign(**{"Found in the field": pd.Series(found)}).to_csv(file, index=False)
    visits = read(file)
    assert [each.status for each in visits] == ["damaged"] * 2 + ["intact"] * 3
    assert [each.lat for each in visits] == pytest.approx(table["latitude"][:5].tolist())
    assert visits[0].grade == Grade.DESTROYED

    table.assign(placard=pd.Series(["red", "green"])).to_csv(file, index=False)
    flags = {"grade_column": "placard", "damaged_values": "red", "intact_values": "green"}
    assert [each.status for each in read(file, **flags)] == ["damaged", "intact"]
    table.assign(mine=pd.Series(found), yours=pd.Series(found)).to_csv(file, index=False)
    with pytest.raises(InputError, match="several columns with grades: mine, yours"):
        read(file)


@pytest.mark.parametrize("kind", ["csv", "geojson", "shp", "kml", "gpx", "parquet"])
def test_an_export_that_nobody_filled_in_holds_no_visit(kind, clean_run, tmp_path):
    file = damagemap.export(clean_run.folder, kind, tmp_path / f"list.{kind}")
    for reading in ({}, {"grade_column": "none"}, {"grade_column": "status"}):
        with pytest.raises(InputError, match="nobody has filled it in"):
            read(file, **reading)


def test_as_marks_an_export_gives_only_what_people_had_said(clean_run, tmp_path):
    marks = read(damagemap.export(clean_run.folder, "geojson", tmp_path / "a.geojson"), "marks")
    assert len(marks) == (clean_run.buildings()["source"] == "mark").sum()
    assert {(each.status, each.grade) for each in marks} == {("damaged", Grade.UNKNOWN)}


def test_of_an_edited_geopackage_only_the_edits_are_visits(clean_run, tmp_path):
    table = gpd.read_file(clean_run.folder / "damage.gpkg", layer="buildings")
    table.loc[table.query("status == 'not_damaged'").index[:2], "grade"] = "destroyed"
    table.to_file(tmp_path / "edited.gpkg")
    assert [each.grade for each in read(tmp_path / "edited.gpkg")] == [Grade.DESTROYED] * 2
