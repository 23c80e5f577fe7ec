"""Files of marks in which only an unknown column tells the intact rows from the damaged."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.command import print_table
from benchmarks.study import Study, open_study
from damagemap import Settings
from damagemap.inputs.labels import Evidence, Labels, resolve
from damagemap.inputs.marks import Mark
from damagemap.learning.training.mark_groups import ordinary_marks
from tiles.grid import Array

MARKS, HARMLESS_TRIES = 40, 100


def _sorted_out(study: Study, rows: Array, columns: list[dict[str, object]]) -> Labels:
    evidence = [
        Evidence(int(row), Mark(0, 0, "damaged", file="marks", attributes=json.dumps(each)))
        for row, each in zip(rows, columns, strict=True)
    ]
    ordinary, notices = ordinary_marks(study.store, dict(enumerate(evidence)), Settings())
    kept = [each for number, each in enumerate(evidence) if number not in ordinary]
    return replace(resolve(kept, len(study.grades)), notices=notices)


def mixed_marks(data: Path) -> None:
    study = open_study(data, "santa-rosa")
    rng = np.random.default_rng(0)
    damaged, intact = (
        np.flatnonzero(study.graded & study.store.assessed & (study.damaged == kind))
        for kind in (True, False)
    )

    def row(count: int, kind: str) -> list[object]:
        rows = np.r_[rng.choice(damaged, MARKS - count, False), rng.choice(intact, count, False)]
        values = (
            np.where(study.damaged[rows], "vorp", "quell")
            if kind == "words"
            else rng.integers(45, size=MARKS) + 55 * study.damaged[rows]
        )
        labels = _sorted_out(study, rows, [{"zib": value} for value in values.tolist()])
        scores = (
            study.scored(study.mapped(each))["f1"]
            for each in (labels, study.marking(rows[:-count]))
        )
        return [count, kind, MARKS - int(labels.known.sum()), *scores]

    print_table(
        ["intact", "column of", "set aside", "F1", "F1 of the damaged alone"],
        (row(n, k) for n in (8, 12, 16, 20, 25) for k in ("words", "numbers")),
    )
    for event in ("santa-rosa", "michael"):
        study, changed = open_study(data, event), 0
        for _ in range(HARMLESS_TRIES):
            rows = rng.choice(np.flatnonzero(study.damaged), MARKS, False)
            columns: list[dict[str, object]] = [
                {
                    "team": str(rng.choice(list("ABC"))),
                    "ward": int(rng.integers(6)),
                    "floors": float(rng.random()),
                }
                for _ in rows
            ]
            changed += int(_sorted_out(study, rows, columns).known.sum() < MARKS)
        print(f"{event}: harmless columns changed marks in {changed} of {HARMLESS_TRIES} tries")
