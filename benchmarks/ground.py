"""Questions of both kinds, without footprints. docs/accuracy.md holds the results."""

import shutil
from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely

import damagemap
from benchmarks.accuracy.finder import DAMAGED, found_run
from benchmarks.command import WORK, print_table, run_parts
from benchmarks.study import EVENTS, truth_file
from damagemap.commands.viewer import Asking, Reply, ServedRun, Speaker
from damagemap.core.progress import silent
from damagemap.core.status import Answer, Question
from damagemap.run.evidence.auditing import ON_OUTLINE_M
from damagemap.run.retraining import retrain
from tiles.grid import LONLAT, Array

RUNS, QUESTIONS = 7, 100


class Person:
    """Answers a copy of an event's run from the truth, as in the viewer."""

    def __init__(self, data: Path, event: str, seed: int = 0) -> None:
        folder, first = WORK / "asked", WORK / f"found-{event}"
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(first if first.exists() else found_run(data, event).folder, folder)
        self.opened = ServedRun(folder)
        vars(self.opened)["update_if_due"] = lambda: None  # it learns once, at the end
        with self.opened.recording() as state:
            state.change_spec(settings=state.spec.settings.model_copy(update={"seed": seed}))
        truth, grid = gpd.read_file(truth_file(data, event)).to_crs(LONLAT), state.spec.grid
        self.houses = shapely.STRtree(grid.to_pixels(truth.make_valid().to_numpy(), LONLAT))
        self.ruins: Array = shapely.point_on_surface(
            self.houses.geometries[truth["subtype"].isin(DAMAGED)]
        )

    def ask(self, questions: int, *, squares: bool) -> None:
        opened = self.opened
        opened.draw_squares()
        for _ in range(questions):
            view = opened.view
            if squares and view.ground and view.is_square_due:
                window = view.ground.sample.windows[square := view.ground.waiting[0]]
                here = self.ruins[shapely.within(self.ruins, shapely.box(*window.bounds))]
                spots = (shapely.get_coordinates(here) - window[:2]) / window.width
                opened.answer_square(Speaker("benchmark"), square, spots.tolist())
            else:
                replies = list(map(self._reply, view.to_review(1, Asking())))
                opened.answer(Speaker("benchmark"), "review", replies)
        retrain(opened, None, silent)

    def _reply(self, question: Question) -> Reply:
        view = self.opened.view
        outline, reach = view.buildings.outlines[question.row], ON_OUTLINE_M / 0.5
        status: Answer = (
            "intact" if len(self.houses.query(outline, "intersects")) else "no_building"
        )
        if shapely.dwithin(self.ruins, outline, reach).any():
            status = "damaged"
        return Reply(
            question.row + 1, status, look=view.next_look(question.row), chance=question.chance
        )

    def flagged_share(self) -> float:
        """Return the share of the damage that lies in a zone, or in an outline not cleared."""
        view = self.opened.view
        outlines = view.buildings.outlines[view.shown.is_building & (view.shown.verdicts > 0)]
        flagged = shapely.STRtree(np.r_[view.geography.zones["outline"].to_numpy(), outlines])
        return len(set(flagged.query(self.ruins, "intersects")[0])) / len(self.ruins)


def after_answers(data: Path) -> None:
    """Print the flagged share of the damage, before and after thirty answers."""

    def row(event: str) -> list[object]:
        person = Person(data, event)
        before, zones = person.flagged_share(), len(person.opened.view.geography.zones)
        person.ask(30, squares=False)
        return [
            event,
            before,
            person.flagged_share(),
            zones,
            len(person.opened.view.geography.zones),
        ]

    print_table(["", "from marks", "30 answers", "zones", "zones then"], map(row, EVENTS))


def both_kinds(data: Path) -> None:
    """Print the count and F1 after a hundred questions, of which every third is a square."""

    def row(event: str) -> list[object]:
        runs = []
        for seed in range(RUNS):
            person = Person(data, event, seed)
            person.ask(QUESTIONS, squares=True)
            estimate = person.opened.view.shown.figures.estimate
            f1 = damagemap.evaluate(person.opened.folder, truth_file(data, event))["f1"]
            runs.append((estimate.count, estimate.low, estimate.high or np.nan, f1))
        count, low, high, f1s = np.array(runs).T
        usual = "{:.0f} ({:.0f} to {:.0f})".format(*np.median([count, low, high], axis=1))
        holds = ((low <= len(person.ruins)) & (len(person.ruins) <= high)).sum()
        return [event, len(person.ruins), usual, f"{holds} of {RUNS}", f1s.mean()]

    header = ["", "damaged", "median estimate", "holds", "F1"]
    print_table(header, map(row, ("santa-rosa", "michael", "harvey")))


if __name__ == "__main__":
    run_parts(__doc__, {"answers": after_answers, "both": both_kinds})
