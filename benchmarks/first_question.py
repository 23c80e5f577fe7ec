"""How soon the viewer asks its first question. docs/speed.md holds the results."""

import shutil
import time
from pathlib import Path

import damagemap
from benchmarks.city import city_run
from benchmarks.command import WORK, print_table, run_parts
from damagemap.inputs.event import open_event
from damagemap.run.project_file import start_project
from damagemap.session import OpenRun


def _times(towns_across: int) -> list[object]:
    """Mark twenty ruins, press Update map, and wait for a question and for the whole map."""
    city, folder = city_run(towns_across), WORK / "first-question"
    houses = damagemap.open_run(city).buildings()
    houses[["geometry"]].to_file(city / "footprints.gpkg")
    ruins = houses[houses["damage_prob"] > 0.9].sample(20, random_state=0)
    ruins.centroid.to_file(city / "marks.gpkg")
    inputs = damagemap.Inputs(
        pre="pre", post="post", footprints="footprints.gpkg", marks="marks.gpkg"
    )
    shutil.rmtree(folder, ignore_errors=True)
    start_project(folder, open_event(inputs.resolved(city), 0.5))
    opened, start = OpenRun(folder), time.perf_counter()
    first: list[object] = []

    def ask_once(*_: object) -> None:
        if not first and opened.view.is_mapped and opened.view.to_review(1):
            first.extend([time.perf_counter() - start, opened.view.shown.record.estimate])

    opened.retrain(None, ask_once)
    ask_once()
    whole_s = time.perf_counter() - start
    return [f"{len(houses):,}", *first, whole_s, opened.view.shown.record.estimate]


def time_first_question(data: Path) -> None:
    header = ["buildings", "first question, s", "count then", "whole map, s", "count then"]
    print_table(header, map(_times, (3, 17)))


if __name__ == "__main__":
    run_parts(__doc__, {"first": time_first_question})
