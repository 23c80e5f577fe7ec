"""Simulated audits, answered from the truth. docs/audit.md holds the results."""

import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from damagemap.run.audit.store import USUAL_SIZE, AuditStore
from scipy.cluster.vq import kmeans2

from benchmarks.command import print_table, run_parts
from benchmarks.study import ALL_EVENTS, Study, open_study
from damagemap.core.status import GRADES, Grade, Status
from damagemap.outputs.publish import as_published
from damagemap.run.counting import estimates_by_area
from damagemap.run.damage_map import DamageMap

AUDITS = 150
AREAS, LEAST_IN_AREA = 8, 100


def _audited(study: Study, first: DamageMap, seed: int) -> DamageMap:
    with tempfile.TemporaryDirectory() as scratch:
        store = AuditStore(Path(scratch), first)
        store.draw(USUAL_SIZE, seed)
        with store.editing() as answers:
            for row, marks in answers.items():
                marks.append(study.answer(row, "audit")._replace(grade=Grade(study.grades[row])))
        return as_published(Path(scratch), first)


def _simulate(data: Path, event: str) -> list[object]:
    study = open_study(data, event)
    area_of = kmeans2(study.store.xy_m, AREAS, minit="++", seed=0)[1]
    large = np.bincount(area_of, minlength=AREAS) >= LEAST_IN_AREA
    maps = [study.mapped(labels) for labels in study.draws("random-20")]
    covered = []
    widths = []
    by_grade = defaultdict(list)
    by_area = []
    for seed in range(AUDITS):
        shown = _audited(study, maps[seed % len(maps)], seed)
        seen = shown.verdicts() != Status.NOT_ASSESSED
        whole = shown.record.stated_estimate
        truth = np.bincount(area_of, study.damaged & seen, AREAS)
        assert shown.record.audit and whole.high is not None
        covered.append(whole.low <= truth.sum() <= whole.high)
        widths.append(whole.high - whole.low)
        for key, figure in shown.record.audit.grades.items():
            by_grade[key].append(
                figure.low <= (study.grades[seen] == GRADES[key]).sum() <= figure.high
            )
        areas = estimates_by_area(shown, whole, area_of, AREAS).astype(int)
        assert areas["estimate"].sum() == whole.count
        by_area.append(((areas["low"] <= truth) & (truth <= areas["high"]))[large])
    grades = [
        f"{np.mean(by_grade[key]):.0%}" if len(by_grade[key]) > AUDITS / 2 else "" for key in GRADES
    ]
    return [
        event,
        f"{np.mean(covered):.1%}",
        f"{np.mean(widths):.0f}",
        *grades,
        f"{np.mean(by_area):.0%} ({np.mean(by_area, 0).min():.0%})",
    ]


def simulate_audits(data: Path) -> None:
    print_table(
        ["event", "holds the count", "width", *GRADES, "areas (the worst)"],
        (_simulate(data, event) for event in ALL_EVENTS),
    )


if __name__ == "__main__":
    run_parts(__doc__, {"audits": simulate_audits})
