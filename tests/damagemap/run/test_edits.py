import shutil

import geopandas as gpd
import pytest

import damagemap
from damagemap import InputError


@pytest.mark.slow
def test_only_the_edited_grades_become_marks(cloudy_quick_run, tmp_path):
    folder = shutil.copytree(cloudy_quick_run.folder, tmp_path / "run")
    file = folder / "damage.gpkg"
    with pytest.raises(InputError, match="no edited grade"):
        damagemap.update(folder, marks=file)
    table = gpd.read_file(file, layer="buildings")
    marked = table.query("source == 'mark'").index[0]
    intact = table.query("source == 'model' and status == 'not_damaged'").index[0]
    table.loc[intact, "grade"], table.loc[marked, "status"] = "Ruined?", "not_damaged"
    table.to_file(file, layer="buildings")
    with pytest.raises(InputError, match=f"building {intact + 1}: 'ruined' is not a grade"):
        damagemap.update(folder, marks=file)
    table.loc[intact, "grade"] = "Destroyed"
    table.to_file(file, layer="buildings")
    after = damagemap.update(folder, marks=file).buildings()
    assert after.loc[[intact, marked], "grade"].tolist() == ["destroyed", "no_visible_damage"]
    assert (after["source"] == "mark").sum() == (table["source"] == "mark").sum() + 1
