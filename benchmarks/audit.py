"""Simulated audits, answered from the truth. docs/accuracy.md holds the results."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.cluster.vq import kmeans2

from benchmarks.accuracy.answers import SLIP_RATE
from benchmarks.accuracy.events import first_maps
from benchmarks.command import print_table, run_parts
from benchmarks.responder import Responder
from benchmarks.study import ALL_EVENTS, open_study
from damagemap.core.status import GRADES, Status
from damagemap.results.totals import totals

AUDITS = 60
AREAS, LEAST_IN_AREA = 8, 100


def _simulate(data: Path, event: str, slip_rate: float) -> list[object]:
    study, maps = open_study(data, event), first_maps(data, event, "random-20")
    area_of = kmeans2(study.store.xy_m, AREAS, minit="++", seed=0)[1]
    is_large = np.bincount(area_of, minlength=AREAS) >= LEAST_IN_AREA
    holds = defaultdict(list)
    widths = []
    for seed in range(AUDITS):
        shown = Responder(study, maps[seed % len(maps)], seed, slip_rate).audit()
        seen = shown.verdicts != Status.NOT_ASSESSED
        whole = shown.figures.estimate
        truth = np.bincount(area_of, study.damaged & seen, AREAS)
        assert shown.figures.audit and whole.high is not None
        holds["count"].append(whole.low <= truth.sum() <= whole.high)
        widths.append(whole.high - whole.low)
        for key, figure in shown.figures.audit.grades.items():
            true_count = (study.grades[seen] == GRADES[key]).sum()
            holds["grades"].append(figure.low <= true_count <= figure.high)
        areas = totals(shown, None, None, area_of, np.zeros(AREAS, int))
        holds["areas"] += list(((areas["low"] <= truth) & (truth <= areas["high"]))[is_large])
    shares = (f"{np.mean(holds[key]):.0%}" for key in ("count", "grades", "areas"))
    return [event, f"{np.mean(widths):.0f}", *shares]


def simulate_audits(data: Path) -> None:
    for slip_rate in (0, SLIP_RATE):
        header = [f"{slip_rate:.0%} of looks wrong", "width", "holds the count", "grades", "areas"]
        print_table(header, (_simulate(data, event, slip_rate) for event in ALL_EVENTS))


if __name__ == "__main__":
    run_parts(__doc__, {"audits": simulate_audits})
