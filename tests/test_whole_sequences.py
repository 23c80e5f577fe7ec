"""Random sequences of all that can happen to a run, with real imagery and real outputs.

These are short. damagemap/run/test_random_sequences.py walks far, on the store alone.
For a long walk, set DAMAGEMAP_WALKS to the number of sequences of each kind.
"""

import json
import os
import shutil
import tempfile
from datetime import date, timedelta
from itertools import count
from pathlib import Path
from typing import NamedTuple

import geopandas as gpd
import pandas as pd
import pytest
import rasterio
import shapely
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import damagemap
from damagemap.commands.viewer import Click, Reply, ServedRun
from damagemap.core.progress import silent
from damagemap.inputs.synthetic_town import CRS, ORIGIN, with_cloud
from damagemap.run.evidence.auditing import take_missed
from damagemap.run.retraining import make_next_version, retrain
from tests.people import GRADED, answer, click, looking, saved_run
from tests.towns import population_raster, wards, write_image

WALKS = int(os.environ.get("DAMAGEMAP_WALKS", 0))
people, grades = st.sampled_from("ab"), st.sampled_from(list(GRADED))
few_rows = st.integers(0, 5)  # so that people often speak of the same building


class Said(NamedTuple):
    row: int
    source: str
    grade: str
    person: str | None
    imagery: int = 1
    in_view_of: frozenset = frozenset()


class Walk(RuleBasedStateMachine):
    """The model is `self.said`, all that stands, by a serial number; and each person's history."""

    def __init__(self, start, town, steps):
        super().__init__()
        self.town, self.steps, self.serial = town, steps, count()
        self.scratch = Path(tempfile.mkdtemp())
        self.folder = shutil.copytree(start.folder, self.scratch / "0/project/run")
        self.opened = ServedRun(self.folder)
        table = start.buildings()
        self.places = table.representative_point().to_crs(4326)
        self.rows = table.query("source == 'model'").index[::11]
        self.first_marks = set(table.query("source == 'mark'").index)
        self.doubted, self.rejected = table.query("source == 'model'").index[5::11], set()
        self.said, self.history = {}, {"a": [], "b": []}
        self.days, self.is_audited, self.has_area = 0, False, False

    def teardown(self):
        shutil.rmtree(self.scratch)

    def say(self, person, source, graded_rows):
        added, replaced = {}, {}
        for row, grade in graded_rows:
            imagery = int(self.opened.view.shown.imagery_version[row])
            here = {key: each for key, each in self.said.items() if each.row == row}
            for key, each in here.items():
                is_own = (each.person, each.source) == (person, source)
                if is_own and (grade is None or each.imagery == imagery):
                    replaced[key] = self.said.pop(key)
            if grade:
                added[next(self.serial)] = Said(
                    row, source, grade, person, imagery, frozenset(here)
                )
        self.said |= added
        if added or replaced:
            self.history[person].append((added, replaced))

    @rule(person=people, index=few_rows, grade=st.none() | grades)
    def mark_or_clear(self, person, index, grade):
        click(self.opened, self.rows[index], GRADED.get(grade), grade, speaker=looking(person))
        self.say(person, "mark", [(self.rows[index], grade)])

    @rule(person=people, index=few_rows, grade=grades)
    def review(self, person, index, grade):
        answer(
            self.opened, self.rows[index], GRADED[grade], "review", grade, speaker=looking(person)
        )
        self.say(person, "review", [(self.rows[index], grade)])

    @rule(index=few_rows)
    def call_it_no_building(self, index):
        if (row := self.doubted[index]) not in {each.row for each in self.said.values()}:
            answer(self.opened, row, "no_building", "review", speaker=looking("c"))
            self.rejected.add(row)

    @precondition(lambda self: self.opened.view.state.spec.finds_buildings)
    @rule(col=st.sampled_from([14, 300]))
    def click_beside_the_outlines_and_undo(self, col):
        place = gpd.GeoSeries([shapely.Point(ORIGIN * (col, 14))], crs=CRS).to_crs(4326)[0]
        self.opened.mark(looking("d"), [Click(place.x, place.y, "damaged")])
        self.opened.undo(looking("d"))

    @precondition(lambda self: self.opened.view.state.spec.finds_buildings)
    @rule(index=few_rows)
    def redraw_and_undo(self, index):
        before, row = self.opened.view.shown, int(self.rows[index])
        corners = shapely.get_coordinates(self.places[row].buffer(5e-5).envelope)
        self.opened.redraw(looking("d"), "redraw", row, corners)
        after = self.opened.view.shown
        assert list(after.is_building[[row, -1]]) == [False, True]
        if before.labels.known[row]:
            assert after.verdicts[-1] == before.verdicts[row]
        self.opened.undo(looking("d"))

    @rule(person=people)
    def undo(self, person):
        undone = self.opened.undo(looking(person))
        assert (undone is not None) == bool(self.history[person])
        if undone:
            added, replaced = self.history[person].pop()
            self.said = {
                key: each for key, each in self.said.items() if key not in added
            } | replaced

    @rule(person=people, size=st.sampled_from([3, 50]))
    def audit(self, person, size):
        if self.has_area or not self.opened.view.shown.decided_by_model.any():
            return
        self.opened.start_audit(50)
        verdicts, self.is_audited = self.opened.view.shown.verdicts, True
        rows = [each.row for each in self.opened.view.to_audit()[:size]]
        graded = [(row, "destroyed" if verdicts[row] == 1 else "no_visible_damage") for row in rows]
        self.opened.answer(
            looking(person), "audit", [Reply(r + 1, GRADED[g], g) for r, g in graded]
        )
        self.say(person, "audit", graded)

    @rule(found=st.dictionaries(few_rows, grades, min_size=1, max_size=3))
    def visits(self, found):
        graded = {self.rows[index]: grade for index, grade in found.items()}
        points = self.places[list(graded)]
        table = {
            "lat": points.y,
            "lon": points.x,
            "grade": list(graded.values()),
            "date": date(2000, 4, 1) + timedelta(next(self.serial)),
            "phone": "555-0100",
        }
        pd.DataFrame(table).to_csv(self.folder / "visits.csv", index=False)
        damagemap.update(self.folder, field_marks=self.folder / "visits.csv")
        self.opened = ServedRun(self.folder)
        self.said |= {next(self.serial): Said(row, "field", g, None) for row, g in graded.items()}

    @rule(col=st.sampled_from([150, 400, 620]))
    def new_imagery(self, col):
        self.days += 1
        pixels = with_cloud(self.town, col, 560 - self.days, 110).post
        scene = write_image(self.folder.parent / f"day-{self.days}.tif", pixels)
        make_next_version(
            self.opened, {"post": scene, "post_date": f"2000-03-{self.days:02}"}, silent
        )

    @rule(share=st.sampled_from([None, 0.3, 0.8]))
    def area(self, share):
        west, south, east, north = self.opened.scenes.pair.post.outline.bounds
        box = shapely.box(west, south, west + (share or 1) * (east - west), north)
        self.opened.set_area(looking("c"), share and shapely.get_coordinates(box).tolist())
        retrain(self.opened, None, silent)
        self.has_area = bool(share)

    @rule()
    def report(self):
        people = population_raster(self.town, self.scratch / "people.tif")
        extras = {"population": people, "facilities": self.places[self.rows[:2]]}
        areas = wards(self.town, "West", "East")
        damagemap.report(self.folder, areas, title=f"Step {next(self.serial)}", **extras)
        self.opened = ServedRun(self.folder)

    @precondition(lambda self: self.opened.view.ground)
    @rule()
    def find_nothing_on_the_squares(self):
        with self.opened.recording() as state:
            take_missed(state, self.opened.view, "none", None)

    @rule()
    def zip_and_unzip(self):
        archive = damagemap.export(self.folder, "zip", self.scratch / "all.zip", overwrite=True)
        shutil.rmtree(self.folder.parent)
        shutil.unpack_archive(archive, self.folder)
        assert b"555-0100" not in (self.folder / "evidence.sqlite").read_bytes()
        self.opened = ServedRun(self.folder)
        self.said = {key: each._replace(person=None) for key, each in self.said.items()}
        self.history = {"a": [], "b": []}

    @rule()
    def move(self):
        target = self.scratch / f"moved {next(self.serial)}"
        self.folder = self.folder.parents[1].rename(target) / "project/run"
        self.opened = ServedRun(self.folder)

    @rule(person=people, index=few_rows, grade=grades)
    def answer_and_be_killed(self, person, index, grade):
        self.review(person, index, grade)
        self.opened = ServedRun(self.folder)

    @invariant()
    def every_output_says_what_people_said(self):
        self.steps.append(None)
        run = saved_run(self.opened)
        table = run.buildings()
        table.index = table["building_id"].to_numpy() - 1
        gone = self.places.index.difference(table.index)
        audited_since = {each.row for each in self.said.values()}
        assert self.rejected - audited_since <= set(gone) <= self.rejected
        kept = self.places.drop(gone)
        assert kept.within(table.geometry[kept.index].to_crs(4326)).all()
        self.check_evidence()
        self.check_verdicts(table)
        self.check_totals(run, table)
        assert self.opened.scenes
        assert len(self.opened.scenes.earlier) == self.days
        assert (run.record["audit"] is not None) == self.is_audited or self.has_area

    def check_evidence(self):
        layer = gpd.read_file(self.folder / "damage.gpkg", layer="evidence").dropna(subset="grade")
        written = zip(layer["building_id"] - 1, layer["source"], layer["grade"], strict=True)
        assert sorted(written) == sorted(each[:3] for each in self.said.values())
        features = json.loads((self.folder / "viewer-marks.geojson").read_text())["features"]
        assert sum("grade" in each["properties"] for each in features) == len(self.said)

    def check_verdicts(self, table):
        spoken_of = {each.row for each in self.said.values()}
        assert (
            set(table.query("source != 'model'").index) - spoken_of == self.first_marks - spoken_of
        )
        for row in spoken_of - self.rejected:
            here = {key: each for key, each in self.said.items() if each.row == row}
            visit = [each for each in here.values() if each.source == "field"]
            latest = here.pop(max(here))
            saw_all = all(
                k in latest.in_view_of and e.imagery <= latest.imagery for k, e in here.items()
            )
            if visit or saw_all:
                deciding = visit[-1] if visit else latest
                assert list(table.loc[row, ["grade", "source"]]) == [
                    deciding.grade,
                    deciding.source,
                ]
            elif table["source"][row] != "model":
                assert table["grade"][row] in [each.grade for each in (latest, *here.values())]

    def check_totals(self, run, table):
        statuses = table["status"].value_counts().reindex(list(run.counts), fill_value=0)
        areas = pd.read_csv(self.folder / "areas.csv")
        assert statuses.to_dict() == run.counts == areas[list(run.counts)].sum().to_dict()
        assert areas["estimate"].sum() == run.estimate["count"] >= run.estimate["low"]
        by_people = table.query("source != 'model' and status == 'damaged'")
        assert run.estimate["low"] >= (by_people["area_name"] != "Outside the chosen area").sum()
        if people := run.record["people"]:
            assert areas["people"].sum() == people["count"]
        page = (self.folder / "report.html").read_text(encoding="utf-8")
        assert f'id="damaged">{run.counts["damaged"]}<' in page
        with rasterio.open(self.folder / "probability.tif") as raster:
            points = shapely.get_coordinates(by_people.representative_point().to_crs(raster.crs))
            assert all(value * raster.scales[0] > 0.5 for (value,) in raster.sample(points))


@pytest.mark.slow
@pytest.mark.parametrize("start", ["cloudy_quick_run", "found_run"])
def test_nothing_that_people_said_is_lost_or_changed(start, town, request):
    run, steps = request.getfixturevalue(start), []
    # Hypothesis starts with its simplest sequence, so it takes two to get a varied one.
    walking = settings(
        max_examples=WALKS or 2, stateful_step_count=25 if WALKS else 6, phases=[Phase.generate]
    )
    run_state_machine_as_test(lambda: Walk(run, town, steps), settings=walking)
    print(f"{len(steps)} steps")
