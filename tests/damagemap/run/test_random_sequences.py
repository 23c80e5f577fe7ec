"""Random sequences on a real run, with a real learner on stored features. Writes fail at random.

For a long walk, set DAMAGEMAP_STEPS.
"""

import os
import random
import shutil
import sqlite3
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

import damagemap
from damagemap import InputError
from damagemap.commands.viewer import ServedRun
from damagemap.core.progress import silent
from damagemap.results.store import log
from damagemap.run.retraining import retrain
from tests.people import answer, click, looking

STEPS = int(os.environ.get("DAMAGEMAP_STEPS", 120))
STEPS_IN_A_RUN, BUILDINGS = 120, 12
WORDS = {"destroyed": "damaged", "minor": "intact", "intact": "intact", "unsure": "unsure"}
WORDS |= {"no_access": "no_access"}
OUTPUTS = ("damage.gpkg", "run.json", "viewer-marks.geojson", "imagery/after.vrt", "areas.csv")
USERS_FILES = ("facilities.csv", "notes.txt", "state/mine.txt", "imagery/mine.vrt", "cache/a.txt")


class Killed(BaseException):
    """The program ends here, and so cannot tidy up."""


class Disk:
    """Makes one write fail. After a kill, all later ones fail too."""

    def __init__(self, monkeypatch):
        self.writes_left, self.fault, self.failures = None, None, 0
        for owner, name in ((Path, "replace"), (Path, "write_bytes"), (log, "_insert")):
            monkeypatch.setattr(owner, name, self.guarded(getattr(owner, name)))
        # Waiting for a real disk would be much of the time.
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


class Walk:
    """Does the steps. `said` is all that should stand: (who, source, row) gives the status."""

    def __init__(self, folder, disk, seed):
        self.folder, self.disk, self.random = folder, disk, random.Random(seed)
        self.opened, self.said, self.history = ServedRun(folder), {}, {"a": [], "b": []}
        self.at_first, self.title = self.standing(), None
        self.rows = self.opened.view.shown.decided_by_model.nonzero()[0][:BUILDINGS].tolist()
        self.returns, self.users_files, self.submissions = [], {}, {}

    def standing(self):
        return Counter((m.source, row, m.status) for row, m in self.opened.store.read().evidence())

    def step(self):
        weights = {self.speak: 30, self.undo: 12, self.reopen: 6, self.put_a_file_of_my_own: 5}
        weights |= {self.return_a_list: 14, self.return_a_form: 10, self.return_again: 10}
        weights |= {self.delete_an_output: 3, self.retrain: 2, self.report: 2, self.update: 2}
        weights |= {self.give_a_sheet: 2, self.send_a_pack: 1}
        self.random.choices(list(weights), list(weights.values()))[0]()
        expected = Counter((*key[1:], status) for key, status in self.said.items())
        assert self.standing() == self.at_first + expected
        assert self.opened.store.read().texts["title"] == self.title
        assert {file: file.read_text() for file in self.users_files} == self.users_files

    def failing_once(self, act, most_writes=2):
        """Let a write fail. The step must then have happened whole, or not at all."""
        self.disk.fault = self.random.choice([OSError, Killed])
        actions, record = self.opened.store.read().actions, self.record()
        self.disk.writes_left = self.random.randrange(most_writes)
        try:
            return act()
        except (InputError, OSError, Killed):
            assert self.disk.writes_left < 0
        finally:
            self.disk.writes_left = None
        self.disk.failures += 1
        self.reopen()
        if len(self.opened.store.read().actions) > len(actions):  # only the outputs are missing
            return self.opened.save()
        assert self.record() == record  # they are never ahead
        return act()

    def record(self):
        return (self.folder / "run.json").read_bytes()

    def speak(self):
        person, source = self.random.choice("ab"), self.random.choice(["mark", "review"])
        row, status = self.random.choice(self.rows), self.random.choice(["damaged", "intact", None])
        key, say = (person, source, row), click if source == "mark" else answer
        self.failing_once(lambda: say(self.opened, row, status, speaker=looking(person)))
        if status or key in self.said:
            self.history[person].append((key, self.said.get(key)))
        self.set(key, status)

    def set(self, key, status):
        self.said = {k: v for k, v in (self.said | {key: status}).items() if v}

    def undo(self):
        person = self.random.choice("ab")
        undone = self.failing_once(lambda: self.opened.undo(looking(person)))
        assert bool(undone) == bool(self.history[person])
        if undone:
            self.set(*self.history[person].pop())

    def reopen(self):
        self.opened = ServedRun(self.folder)

    def put_a_file_of_my_own(self):
        file = self.folder / self.random.choice(USERS_FILES)
        self.users_files[file] = f"mine {self.random.random()}"
        file.write_text(self.users_files[file])

    def delete_an_output(self):
        self.opened.save()
        buildings = self.opened.as_run().buildings()
        (file := self.folder / self.random.choice(OUTPUTS)).unlink()
        assert damagemap.open_run(self.folder).buildings().equals(buildings)
        assert file.exists()
        assert not list(self.folder.glob("*-edited-*"))

    def retrain(self):
        self.failing_once(lambda: retrain(self.opened, None, silent), 4)
        actions = self.opened.store.read().actions
        retrain(self.opened, None, silent)
        assert self.opened.store.read().actions == actions

    def report(self):
        self.title = f"Title {self.random.random()}"
        self.failing_once(lambda: damagemap.report(self.folder, title=self.title), 16)
        assert self.title.encode() in self.record()

    def give_a_sheet(self):
        table = pd.read_csv(damagemap.review(self.folder, size=3).folder / "review.csv")
        table["answer"] = self.random.choices(["damaged", "intact"], k=len(table))
        self.failing_once(lambda: damagemap.review(self.folder, table, size=3), 16)
        for row, status in zip(table["building_id"] - 1, table["answer"], strict=True):
            self.said[table["sheet"][0], "review", row] = status

    def send_a_pack(self):
        pack = damagemap.export(self.folder, "field-pack", self.new_file("pack.zip"), teams=2)
        shutil.unpack_archive(pack, pack.parent)
        stops = pd.concat(map(pd.read_csv, pack.parent.glob("team-*/visits.csv")))
        visited = {row for _, source, row in self.said if source == "field"}
        assert not visited & set(stops["building_id"] - 1)

    def new_file(self, name="visits.csv"):
        """Every team's file has the same name."""
        (folder := self.folder.parent / str(self.random.random())).mkdir()
        return folder / name

    def saved(self, rows):
        table = pd.DataFrame(rows).assign(map_key=self.opened.view.state.map_key)
        table.to_csv(file := self.new_file(), index=False)
        self.returns.append(file)
        return file

    def filled_list(self):
        rows = []
        for row in self.random.sample(self.rows, 3):
            found, date = self.random.choice(list(WORDS)), self.random.choice(["", "2000-03-01"])
            rows.append(
                {
                    "team": self.random.choice("12"),
                    "building_id": row + 1,
                    "found": found,
                    "date": date,
                }
            )
            self.said[(found, date), "field", row] = WORDS[found]
        return self.saved(rows)

    def hand_back(self, *files):
        self.opened.update_if_due = lambda: None  # retraining is a step of its own
        self.opened.hand_back(files, damagemap.Reading(), correct=False)

    def return_a_list(self):
        files = [self.filled_list() for _ in range(self.random.choice([1, 2]))]
        self.failing_once(lambda: self.hand_back(*files))

    def return_a_form(self):
        """Export all submissions, after one is new, or was edited or rejected."""
        number = self.random.randrange(4)
        row, found = self.rows[number], self.random.choice(list(WORDS))
        state = self.random.choice(["", "", "rejected"])
        self.submissions[number] = {
            "SubmissionDate": "2000-04-01",
            "KEY": f"uuid:{number}",
            "Edits": self.submissions.get(number, {"Edits": -1})["Edits"] + 1,
            "ReviewState": state,
            "building_id": row + 1,
            "found": found,
        }
        file = self.saved(list(self.submissions.values()))
        self.failing_once(lambda: self.hand_back(file))
        self.set((number, "field", row), None if state else WORDS[found])

    def return_again(self):
        """An earlier file comes in late, or once more."""
        if self.returns:
            self.hand_back(self.random.choice(self.returns))

    def update(self):
        """Make a version from a file of visits, while someone else goes on answering."""
        before, file = self.opened.as_run(), self.filled_list()
        buildings, has_spoken = before.buildings(), []

        def meanwhile(*_):
            if not has_spoken:
                has_spoken.append(self.speak())

        if self.random.random() < 0.5:
            damagemap.update(before, field_marks=file, progress=meanwhile)
        else:
            self.failing_once(lambda: damagemap.update(before, field_marks=file), 16)
        kept = damagemap.open_run(self.folder / "versions" / str(before.record["version"]))
        assert kept.buildings().equals(buildings)


@pytest.mark.slow
def test_a_step_happens_whole_or_not_at_all_and_no_finding_is_lost_or_invented(
    cloudy_quick_run, tmp_path, monkeypatch
):
    disk = Disk(monkeypatch)
    for seed in range(STEPS // STEPS_IN_A_RUN):
        walk = Walk(shutil.copytree(cloudy_quick_run.folder, tmp_path / "run"), disk, seed)
        for _ in range(STEPS_IN_A_RUN):
            walk.step()
        shutil.rmtree(walk.folder)
    assert disk.failures > STEPS / 5
