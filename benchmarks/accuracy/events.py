"""The default pipeline on every event, from marks alone."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from benchmarks.command import print_table
from benchmarks.study import ALL_EVENTS, EVENTS, PROTOCOLS, Study, mean_of, open_study
from damagemap.core.status import Grade, Status
from damagemap.results.published_map import PublishedMap
from tiles.grid import Array

LONE_NEIGHBOURS, LONE_SHARE = 10, 0.2


def notice_codes(shown: PublishedMap) -> set[str]:
    return {each.code for each in shown.diagnostics.notices}


@cache
def first_maps(data: Path, event: str, protocol: str) -> list[PublishedMap]:
    study = open_study(data, event)
    return [study.mapped(labels) for labels in study.draws(protocol)]


def over_the_six(name: str, figure: Callable[[str], float]) -> list[object]:
    each = [figure(event) for event in EVENTS]
    return [name, *each, float(np.mean(each))]


def print_counts(scores: dict[str, list[dict[str, float]]]) -> None:
    def row(name: str, runs: list[dict[str, float]]) -> list[object]:
        mean = mean_of(runs)
        covered = f"{sum(run['covered'] for run in runs):.0f} of {len(runs)}"
        return [
            name,
            covered,
            math.exp(mean["log_off"]),
            math.exp(mean["log_width"]),
            max(run["shown"] for run in runs),
        ]

    everything = {
        "the six": [run for event in EVENTS for run in scores[event]],
        "all": [run for runs in scores.values() for run in runs],
    }
    print_table(
        [
            "random marks",
            "range holds the truth",
            "typical factor off",
            "high over low",
            "most flagged",
        ],
        itertools.starmap(row, (scores | everything).items()),
    )


def _random_protocols(event: str) -> Sequence[str]:
    return PROTOCOLS[:2] if event in EVENTS else PROTOCOLS[:1]


def from_marks(data: Path) -> None:
    def scores(event: str, protocol: str) -> list[dict[str, float]]:
        return list(map(open_study(data, event).scored, first_maps(data, event, protocol)))

    def figure(key: str, protocol: str, event: str) -> float:
        return mean_of(scores(event, protocol))[key]

    for key in ("f1", "ap"):
        print_table(
            [key, *EVENTS, "mean"], (over_the_six(p, partial(figure, key, p)) for p in PROTOCOLS)
        )
    print_counts(
        {
            event: [run for p in _random_protocols(event) for run in scores(event, p)]
            for event in ALL_EVENTS
        }
    )
    for protocol in PROTOCOLS[:2]:
        maps = [
            (open_study(data, event), shown)
            for event in EVENTS
            for shown in first_maps(data, event, protocol)
        ]
        lone = np.concatenate([_lone_ruins_found(study, shown) for study, shown in maps])
        refused = sum("marks_no_different" in notice_codes(shown) for _, shown in maps)
        print(
            f"{protocol}: recall of lone ruins {lone.mean():.3f}; no proven skill: "
            f"{refused} of {len(maps)}"
        )


def _lone_ruins_found(study: Study, shown: PublishedMap) -> Array:
    xy_m = study.store.xy_m
    around = study.damaged[KDTree(xy_m).query(xy_m, LONE_NEIGHBOURS + 1)[1][:, 1:]].mean(1)
    return np.asarray(shown.is_flagged[study.damaged & (around < LONE_SHARE) & ~shown.labels.known])


def graded_marks(data: Path) -> None:
    def row(event: str) -> list[object]:
        study, runs = open_study(data, event), []
        for labels in study.draws("graded-30"):
            shown = study.mapped(labels)
            plain = study.mapped(study.marking(np.flatnonzero(labels.known)))
            counted = (shown.verdicts == Status.DAMAGED) & study.damaged & ~labels.known
            recalls = [
                (shown.grades[counted & (study.grades == grade)] == grade).mean()
                for grade in (Grade.DESTROYED, Grade.DAMAGED)
            ]
            runs.append(
                (
                    np.mean(recalls),
                    shown.diagnostics.grade_accuracy or math.nan,
                    study.scored(shown)["f1"],
                    study.scored(plain)["f1"],
                )
            )
        return [event, *np.mean(runs, 0).tolist()]

    print_table(
        ["", "balanced accuracy", "as it states it", "F1", "F1 ungraded"],
        map(row, ("michael", "matthew", "palu")),
    )
