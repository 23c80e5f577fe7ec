"""Audits with squares of ground, and no footprints. docs/accuracy.md holds the results."""

import shutil
from pathlib import Path

import geopandas as gpd
import numpy as np

from benchmarks.accuracy.finder import found_run
from benchmarks.command import WORK, print_table, run_parts
from benchmarks.study import truth_file
from damagemap.commands.viewer import Reply, ServedRun
from damagemap.results.store.folder import LOG
from damagemap.run.evidence import auditing
from damagemap.run.evidence.conflicts import Speaker
from tiles.grid import LONLAT

AUDITS = 40
EVENTS = ("santa-rosa", "michael", "harvey")


def _audits(data: Path, event: str) -> list[object]:
    """Map an event without footprints, and answer many audits of it from the truth."""
    folder = WORK / "squares"
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(found_run(data, event).folder, folder)
    truth = gpd.read_file(truth_file(data, event)).to_crs(LONLAT)
    ruins = truth[truth["subtype"].isin(["major-damage", "destroyed"])].representative_point()
    ruins.to_file(WORK / "ruins.gpkg")
    buildings = ServedRun(folder).view.buildings
    # An outline is answered as damaged if a ruin lies on it, as a person who is shown it would.
    points = buildings.grid.to_pixels(ruins.to_numpy(), LONLAT)
    reach_px = auditing.ON_OUTLINE_M / buildings.grid.resolution_m
    is_damaged = np.isin(range(len(buildings)), buildings.index.query_nearest(points, reach_px)[1])
    first_log, estimates = (folder / LOG).read_bytes(), []
    for seed in range(AUDITS):
        (folder / LOG).write_bytes(first_log)
        opened = ServedRun(folder)
        with opened.recording() as state:
            state.change_spec(settings=state.spec.settings.model_copy(update={"seed": seed}))
        opened.start_audit()
        while rows := opened.view.to_audit():
            replies = [
                Reply(
                    row + 1,
                    "damaged" if is_damaged[row] else "intact",
                    look=opened.view.next_look(row),
                )
                for row in rows
            ]
            opened.answer(Speaker("auditor"), "audit", replies)
        with opened.recording() as state:
            auditing.take_missed(state, opened.view, WORK / "ruins.gpkg", None)
        estimate = opened.view.shown.figures.estimate
        estimates.append((estimate.count, estimate.low, estimate.high))
    count, low, high = np.array(estimates).T
    holds = np.mean((low <= len(ruins)) & (len(ruins) <= high))
    usual = "{:.0f} ({:.0f} to {:.0f})".format(*np.median([count, low, high], axis=1))
    return [event, len(ruins), int(is_damaged.sum()), usual, f"{holds:.0%}"]


def simulate_squares(data: Path) -> None:
    header = ["", "damaged", "outlines on them", "median estimate", "holds the whole count"]
    print_table(header, (_audits(data, event) for event in EVENTS))


if __name__ == "__main__":
    run_parts(__doc__, {"squares": simulate_squares})
