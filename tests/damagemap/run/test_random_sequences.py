"""Random sequences on the store, without imagery. Each step fails at each of its writes first.

For a long walk, set DAMAGEMAP_STEPS.
"""

import os
import random
import shutil
import sqlite3
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import shapely

from damagemap import InputError, Inputs, Settings
from damagemap.commands.viewer import ServedRun
from damagemap.core.status import Status
from damagemap.inputs.labels import Evidence, resolve
from damagemap.inputs.marks import Mark, Marks
from damagemap.learning.blocks.cache import BlockCache
from damagemap.outputs import publish
from damagemap.results import snapshot
from damagemap.results.store import assessment, log
from damagemap.results.store.assessment import Assessment, Diagnostics, Stage
from damagemap.results.store.spec import Fingerprints, SceneSpec, Spec, StoredInputs
from damagemap.run.evidence import sheets
from damagemap.run.evidence.conflicts import record_texts
from damagemap.run.pipeline import assess as pipeline
from damagemap.run.pipeline.encoding import Encoded
from damagemap.run.pipeline.fitting import Fitted
from damagemap.run.pipeline.next_version import begin_version
from tests.people import answer, click, looking
from tests.towns import outlined
from tiles.grid import LONLAT, Grid

STEPS = int(os.environ.get("DAMAGEMAP_STEPS", 2000))
STEPS_IN_A_RUN, BUILDINGS = 100, 12
GRID, CORNERS = Grid("EPSG:32631", 0.5), 10**6 + 90 * np.arange(BUILDINGS)
OUTLINES = shapely.box(CORNERS, CORNERS, CORNERS + 20, CORNERS + 20)
STATUSES, OUTPUTS = ("damaged", "intact"), ("damage.gpkg", "run.json", "viewer-marks.geojson")


class Killed(BaseException):
    """The program ends here, and so cannot tidy up."""


class Disk:
    """Counts the writes, and makes one fail. After a kill, all later ones fail too."""

    def __init__(self, monkeypatch):
        self.writes_left, self.fault, self.failures = None, None, 0
        for owner, name in ((Path, "replace"), (Path, "write_bytes"), (Path, "write_text")):
            monkeypatch.setattr(owner, name, self.guarded(getattr(owner, name)))
        monkeypatch.setattr(log, "_insert", self.guarded(log._insert))
        # Waiting for a real disk would be most of the time.
        monkeypatch.setattr(os, "fsync", lambda _: None)
        connect = sqlite3.connect

        def unsynced(*given, **options):
            return connect(*given, **options).execute("PRAGMA synchronous = OFF").connection

        monkeypatch.setattr(sqlite3, "connect", unsynced)

    def guarded(self, write):
        def failing(*given, **options):
            if self.writes_left is not None:
                self.writes_left -= 1
                if self.writes_left == -1 or (self.writes_left < 0 and self.fault is Killed):
                    raise self.fault
            return write(*given, **options)

        return failing


def small_outputs(summary):
    chances = " " * 100 + str(summary.shown.final_probability().tolist())
    return {"damage.gpkg": chances, "run.json": f"{summary.title} {summary.spec.version}"}


@pytest.fixture
def disk(monkeypatch):
    """Replaces the imagery, the learner, the count and the large outputs."""

    def encoding_of(state, *_):
        store = SimpleNamespace(buildings=state.assessment.buildings, footprint_shifts=None)
        return SimpleNamespace(run=lambda: Encoded(store, None, None))

    def fit(state, job, encoding, encoded):
        return Fitted(encoded, resolve(state.evidence(), BUILDINGS), [], None)

    def build_assessment(state, fitted):
        taught = np.where(fitted.labels.teaching, fitted.labels.values, Status.NOT_ASSESSED)
        chances = np.full(BUILDINGS, (1 + (taught == Status.DAMAGED).sum()) / 20)
        findings = replace(state.assessment.findings, probability=chances)
        return replace(state.assessment, findings=findings, taught=taught)

    def write_map(draft, folder, summary, scenes):
        for name, text in small_outputs(summary).items():
            (draft / name).write_text(text)

    for stand_in in (encoding_of, fit, build_assessment):
        monkeypatch.setattr(pipeline, stand_in.__name__, stand_in)
    monkeypatch.setattr(publish, "_write_map", write_map)
    monkeypatch.setattr(ServedRun, "scenes_of", lambda *_: None)
    monkeypatch.setattr(snapshot, "as_published", lambda damage_map, _: damage_map)
    # The buildings never change here, and Parquet is slow.
    packed = assessment.frame_bytes(outlined(OUTLINES, GRID).frame)
    monkeypatch.setattr(assessment, "frame_bytes", lambda _: packed)
    monkeypatch.setattr(assessment, "frame_from", cache(assessment.frame_from))
    return Disk(monkeypatch)


def small_run(folder):
    coverage = GRID.from_pixels(shapely.union_all(OUTLINES).envelope, LONLAT)
    diagnostics = Diagnostics(stage=Stage.MAPPED, model_threshold=0.5)
    blank = Assessment.unmapped(outlined(OUTLINES, GRID), coverage, diagnostics)
    inputs = StoredInputs(given={"post": "after.tif"})
    folder.mkdir()
    with log.Store(folder).commit() as state:
        scenes = {"grid": GRID, "pre": None, "posts": [SceneSpec(inputs=inputs)]}
        known = {"inputs": inputs, "fingerprints": Fingerprints(), "settings": Settings()}
        state.set_spec(Spec(**known, **scenes, has_footprints=True))
        state.put("assessment", replace(blank, numbering="first"))
        state.set_facts("placing", {"numbering": "first"})
    return ServedRun(folder)


class Walk:
    """Does the steps. `said` is all that should stand: (who, source, row) gives the status."""

    def __init__(self, folder, disk, seed):
        self.folder, self.disk, self.random = folder, disk, random.Random(seed)
        self.opened, self.said, self.history = small_run(folder), {}, {"a": [], "b": []}
        self.title = self.sheet = None

    def step(self):
        weights = {self.speak: 50, self.undo: 20, self.reopen: 8, self.delete_an_output: 6}
        weights |= {self.retrain: 3, self.report: 3, self.give_a_sheet: 3, self.update: 2}
        self.random.choices(list(weights), list(weights.values()))[0]()
        state = self.opened.store.read()
        standing = Counter((mark.source, row, mark.status) for row, mark in state.evidence())
        assert standing == Counter((*key[1:], status) for key, status in self.said.items())
        assert state.texts["title"] == self.title

    def failing_at_each_write(self, act):
        """Fail at the first write, then at the second, and so on, until the step succeeds."""
        self.disk.fault = self.random.choice([OSError, OSError, Killed])
        actions, files = self.opened.store.read().actions, self.files()
        for writes in range(1000):
            self.disk.writes_left = writes
            try:
                return act()
            except (InputError, Killed):
                assert self.disk.writes_left < 0
            finally:
                self.disk.writes_left = None
            self.disk.failures += 1
            if self.disk.fault is Killed:
                self.reopen()
                assert self.opened.is_behind or self.shows_the_state()
            else:
                assert self.files() == files
            assert self.opened.store.read().actions == actions
        raise AssertionError("The step never succeeds.")

    def shows_the_state(self):
        summary = self.opened.view.summary
        return all(
            (self.folder / n).read_text() == text for n, text in small_outputs(summary).items()
        )

    def files(self):
        """Return the content of the run's files. The store's own are checked through it."""
        return {
            f"{folder}/{name}": Path(folder, name).read_bytes()
            for folder, _, names in os.walk(self.folder)
            for name in names
            if not (folder.endswith("state") or name.endswith((".lock", ".sqlite")))
        }

    def speak(self):
        person, source = self.random.choice("ab"), self.random.choice(["mark", "review"])
        row, status = self.random.randrange(BUILDINGS), self.random.choice([*STATUSES, None])
        key, say = (person, source, row), click if source == "mark" else answer
        self.failing_at_each_write(lambda: say(self.opened, row, status, speaker=looking(person)))
        if status or key in self.said:
            self.history[person].append((key, self.said.get(key)))
        self.set(key, status)

    def set(self, key, status):
        self.said = {k: v for k, v in (self.said | {key: status}).items() if v}

    def undo(self):
        person = self.random.choice("ab")
        undone = self.failing_at_each_write(lambda: self.opened.undo(looking(person)))
        assert bool(undone) == bool(self.history[person])
        if undone:
            self.set(*self.history[person].pop())

    def reopen(self):
        self.opened = ServedRun(self.folder)

    def delete_an_output(self):
        self.opened.save()
        before = self.files()
        (self.folder / self.random.choice(OUTPUTS)).unlink()
        self.reopen()
        self.opened.save()
        assert self.files() == before
        assert not list(self.folder.glob("*-edited-*"))

    def command(self, work):
        def act():
            with self.opened.command() as draft:
                work(draft)

        self.failing_at_each_write(act)
        assert self.shows_the_state()

    def assess(self, draft, inputs=None, marks=()):
        event = SimpleNamespace(inputs=inputs or Inputs(post="after.tif"), marks=Marks(marks))
        pipeline.assess.__wrapped__(
            draft.state, SimpleNamespace(event=event), BlockCache(self.folder)
        )

    def retrain(self):
        self.command(self.assess)
        actions, files = self.opened.store.read().actions, self.files()
        with self.opened.command() as draft:
            self.assess(draft)
        assert (self.opened.store.read().actions, self.files()) == (actions, files)

    def report(self):
        title = f"Title {self.random.random()}"
        self.command(lambda draft: record_texts(draft.state, looking("c"), {"title": title}))
        self.title = title

    def marks(self, source, **fields):
        rows = self.random.sample(range(BUILDINGS), 3)
        places = self.opened.store.read().assessment.buildings.lonlat[rows].tolist()
        marks = (Mark(*place, self.random.choice(STATUSES), source, **fields) for place in places)
        return list(map(Evidence, rows, marks))

    def give_a_sheet(self):
        author = self.random.choice(["Team A", "Team B"])
        answers = self.marks("review", by=author)
        sheet = sheets.Sheet(
            name="review 1", queue="review", rows=range(BUILDINGS), versions=[1] * BUILDINGS
        )
        self.command(
            lambda d: sheets._take_in(d.state, sheet, Path("a.csv"), answers, correct=True)
        )
        self.said |= {(author, "review", row): mark.status for row, mark in answers}

    def update(self):
        """Make a version from a new file of visits, while someone else goes on answering."""
        file = self.folder / f"visits-{self.random.random()}.csv"
        visits = self.marks("field", file=file.name, file_key=str(file))

        def work(draft):
            before = draft.view
            given = begin_version(draft.state, before, {"field_marks": file})
            self.assess(draft, given, [mark for _, mark in visits])
            kept = version_folder(Path(), before.state.spec.version)
            with publish.failing_clearly(self.folder):
                write_version(draft.files / kept, self.folder / kept, before, None)

        if self.random.random() < 0.5:
            self.command(work)
        else:
            with self.opened.command() as draft:
                work(draft)
                self.speak()
        self.said |= {(file, "field", row): mark.status for row, mark in visits}


@pytest.mark.slow
def test_a_step_happens_whole_or_not_at_all_and_no_word_is_lost(disk, tmp_path):
    for seed in range(STEPS // STEPS_IN_A_RUN):
        walk = Walk(tmp_path / "run", disk, seed)
        for _ in range(STEPS_IN_A_RUN):
            walk.step()
        shutil.rmtree(walk.folder)
    assert disk.failures > STEPS
    print(f"{STEPS} steps, {disk.failures} failures")
