"""Every output gives the same numbers, and they agree with each other."""

import html
import json
import re
import shutil

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import example, given, settings
from hypothesis import strategies as st

import damagemap
from damagemap.commands.viewer import Reply, ServedRun, serializers
from damagemap.core.progress import silent
from damagemap.inputs.synthetic_town import with_cloud
from damagemap.results.counting import whole_numbers
from damagemap.results.totals import GRADE_RANGES
from damagemap.run.retraining import make_next_version, retrain
from tests.people import click, looking
from tests.programs import pdf_text
from tests.towns import population_raster, wards, write_image

STEPS = ("graded", "audited", "updated", "drawn", "named")


@given(st.lists(st.tuples(*[st.integers(0, 40)] * 2, st.floats(0, 1)), min_size=1), st.data())
def test_parts_add_up_to_their_whole_and_keep_their_limits(rows, data):
    least, room, shares = np.array(rows).T
    total = data.draw(st.integers(int(least.sum()), int((least + room).sum())))
    counts = whole_numbers(least + room * shares, total, least, least + room)
    assert counts.sum() == total
    assert ((least <= counts) & (counts <= least + room)).all()


def lived_through(start, town, folder, *, graded, audited, updated, drawn, named):
    opened = ServedRun(shutil.copytree(start.folder, folder / "run"))
    if graded:
        for row in np.flatnonzero(opened.view.shown.verdicts == 1)[:18]:
            click(opened, row, "damaged", ("destroyed", "damaged")[row % 2])
        retrain(opened, None, silent)
    if audited:
        opened.start_audit(50)
        shown = opened.view.shown.is_flagged
        rows = [each.row for each in opened.view.to_audit()]
        replies = [
            Reply(r + 1, "damaged", "destroyed" if r % 3 else "damaged") for r in rows if shown[r]
        ]
        replies += [Reply(r + 1, "intact") for r in rows if not shown[r]]
        opened.answer(looking(), "audit", replies)
    if updated:
        scene = write_image(folder / "later.tif", with_cloud(town, 150, 560, 110).post)
        make_next_version(opened, {"post": scene, "post_date": "2000-03-01"}, silent)
    if drawn:
        west, south, east, north = opened.scenes.pair.post.outline.bounds
        box = shapely.box(west, south, west + 0.7 * (east - west), north)
        opened.set_area(looking(), shapely.get_coordinates(box).tolist())
        retrain(opened, None, silent)
    opened.save()
    areas = wards(town, "West", "Middle", "East").assign(parent=["Hill", "Hill", "Shore"])
    people = population_raster(town, folder / "people.tif")
    return damagemap.report(opened.folder, areas if named else None, population=people)


def ranged(count, low, high, basis, **_):
    if not pd.isna(high) and low == high:
        return f"{count:,}"
    ends = f"at least {low:,}" if pd.isna(high) else f"{low:,} to {high:,}"
    return ends if basis == "marks" else f"{count:,} ({ends})"


def check_parts(table, columns, whole):
    count, low, high = (table[name].dropna() for name in columns)
    assert count.sum() == whole["count"]
    assert low.sum() <= whole["low"] <= whole["count"]
    assert (low <= count).all()
    if whole["high"] is None:
        assert high.empty
    else:
        assert (count <= high).all()
        assert max(high.max(), whole["count"]) <= whole["high"] <= high.sum()


@pytest.mark.slow
@settings(max_examples=4)
@given(found=st.booleans(), life=st.fixed_dictionaries(dict.fromkeys(STEPS, st.booleans())))
@example(found=False, life=dict.fromkeys(STEPS, True))
@example(found=True, life=dict.fromkeys(STEPS, True) | {"drawn": False, "updated": False})
def test_every_output_gives_the_same_numbers(found, life, request, town, tmp_path_factory):
    start = request.getfixturevalue("found_run" if found else "cloudy_quick_run")
    folder = tmp_path_factory.mktemp("life")
    run = lived_through(start, town, folder, **life)
    estimate, people, buildings = run.estimate, run.record["people"], run.buildings()

    grades = run.record["grade_ranges"]
    areas = pd.read_csv(run.folder / "areas.csv").convert_dtypes()
    layer = gpd.read_file(run.folder / "damage.gpkg", layer="areas")
    figures = ["estimate", "low", "high", "people", "people_low", "people_high", *run.counts]
    assert areas[figures].astype(float).equals(layer[figures].astype(float))
    tables = [areas]
    if life["named"]:
        tables.append(pd.read_csv(run.folder / "area-parents.csv").convert_dtypes())
        children = areas.groupby("parent")[["estimate", "people"]].sum()
        assert (
            tables[1].set_index("area").loc[children.index, children.columns].fillna(0) == children
        ).all(axis=None)
    for table in tables:
        check_parts(table, figures[:3], estimate)
        check_parts(table, figures[3:6], people)
        assert table[list(run.counts)].sum().to_dict() == run.counts
        counted = table.dropna(subset="estimate")
        for key, columns in GRADE_RANGES.items():
            if key in grades:
                check_parts(table, columns, grades[key])
            else:
                assert table[columns].isna().all(axis=None)
        parts = counted[["estimate_destroyed", "estimate_damaged", "estimate_ungraded"]]
        assert (parts.sum(axis=1) == counted["estimate"]).all()
        assert set(table["counts_are"]) == {run.record["counts_are"]}
        assert {key: table[key].sum() for key in run.record["changes"]} == run.record["changes"]
        assert (counted["low"] <= counted["damaged"] + counted["uncertain"]).all()
        assert (counted["damaged"] <= counted["high"].fillna(10**6)).all()
    by_area = buildings.query("status == 'damaged'")["area_name"].value_counts()
    assert areas.set_index("area")["damaged"].loc[lambda n: n > 0].to_dict() == by_area.to_dict()
    if "destroyed" in grades:
        assert grades["destroyed"]["count"] + grades["damaged"]["count"] == estimate["count"]
    causes = run.record["change_causes"].values()
    assert sum(sum(each.values()) for each in causes) == buildings["change"].notna().sum()

    state = serializers.state(ServedRun(run.folder).view)
    shutil.unpack_archive(run.folder / "damage.qgz", folder, "zip")
    web_map = damagemap.export(run.folder, "html", folder / "map.html").read_text(encoding="utf-8")
    texts = {
        "page": json.dumps(state, ensure_ascii=False),
        "sheet": pdf_text(damagemap.export(run.folder, "pdf", folder / "sheet.pdf")),
        "report": (run.folder / "report.html").read_text(encoding="utf-8"),
        "web map": web_map,
        "QGIS": (folder / "damage.qgs").read_text(encoding="utf-8"),
    }
    for name, text in texts.items():
        for whole in (estimate, estimate | people, *grades.values()):
            assert ranged(**whole) in " ".join(text.lower().split()), name
    if life["named"]:
        data = json.loads(re.search(r'id="data"[^>]*>(.*?)</script>', web_map, re.S)[1])
        for row in areas.dropna(subset=["estimate", "imaged_share"]).itertuples():
            figure = ranged(row.estimate, row.low, row.high, estimate["basis"])
            assert figure in texts["sheet"]
            assert figure in html.unescape(texts["report"])
            assert {each["name"]: each["figure"] for each in data["areas"]}[row.area] == figure
    chosen = buildings[buildings["area_name"] != "Outside the chosen area"]
    shown = chosen["grade"].fillna(chosen["status"]).value_counts()
    if len(chosen) < len(buildings):  # the viewer also counts what lies outside the area
        assert state["legend"].pop()["buildings"] == len(buildings) - len(chosen)
    for entry in state["legend"]:
        assert entry["buildings"] == shown.get(entry["key"], 0)
        for page in ("report", "web map"):
            assert f'id="grade-{entry["key"]}">{entry["buildings"]}<' in texts[page]
    assert sum(entry["buildings"] for entry in state["legend"]) == len(chosen)
