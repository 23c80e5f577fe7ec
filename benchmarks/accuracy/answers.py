"""What answers are worth: a review, given by a simulated person."""

import math
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.accuracy.events import first_maps, print_counts
from benchmarks.command import print_table
from benchmarks.responder import Responder
from benchmarks.study import ALL_EVENTS, EVENTS, Study, mean_of, open_study
from damagemap.core.status import Status
from ui.terminal import count_text

PROTOCOLS = ("random-20", "clustered-50")
STAGES = ("30 answers", "60 answers", "230 answers")
SLIP_RATE = 0.05


@cache
def staged(data: Path, event: str, protocol: str, slip_rate: float) -> list[list[dict[str, float]]]:
    """Return the scores of each draw, for each of the stages."""
    study, by_draw = open_study(data, event), []
    for seed, first in enumerate(first_maps(data, event, protocol)):
        maps = map(Responder(study, first, seed, slip_rate).review, (30, 30, 170))
        by_draw.append([study.scored(shown) for shown in maps])
    return [list(scores) for scores in zip(*by_draw, strict=True)]


def after_answers(data: Path) -> None:
    """Print F1 and misplacement at each stage, with careful answers and with slips."""

    def row(protocol: str, slip_rate: float, stage: int) -> list[object]:
        means = [mean_of(staged(data, event, protocol, slip_rate)[stage]) for event in EVENTS]
        f1 = [each["f1"] for each in means]
        name = f"{protocol}, {STAGES[stage]}"
        return [name, *f1, float(np.mean(f1)), mean_of(means)["misplaced"]]

    for slip_rate in (0, SLIP_RATE):
        header = [f"F1, {slip_rate:.0%} of looks wrong", *EVENTS, "mean", "misplaced"]
        print_table(header, (row(p, slip_rate, stage) for p in PROTOCOLS for stage in range(3)))
    print_counts({event: staged(data, event, "random-20", 0)[0] for event in ALL_EVENTS})


def crew_lists_by_district(data: Path) -> None:
    """Print the district of palu whose crew list is most above its true count."""
    study = open_study(data, "palu")
    first = study.mapped(study.marks("graded-30-a"))
    truth = np.bincount(study.districts, study.damaged)
    for seed in range(5):
        shown = Responder(study, first, seed).review(200)
        listed = np.bincount(study.districts, shown.verdicts == Status.DAMAGED)
        worst = np.argmax(listed / (1.5 * truth + 10))
        print(f"Run {seed}: at worst {listed[worst]:.0f} listed, where {truth[worst]:.0f} are")


def complete_surveys(data: Path) -> None:
    """Print the count where nine tenths, or all, of the damaged buildings are marked."""

    def row(event: str) -> list[object]:
        study = open_study(data, event)
        damaged = np.flatnonzero(study.damaged & study.store.assessed)
        damaged = np.random.default_rng(0).permutation(damaged)
        surveys = (study.marking(damaged[: math.ceil(s * len(damaged))]) for s in (0.9, 1))
        return [
            event,
            len(damaged),
            *(count_text(study.mapped(s).figures.estimate.model_dump()) for s in surveys),
        ]

    print_table(["", "damaged", "90% marked", "all marked"], map(row, EVENTS))


def from_change(data: Path) -> None:
    """Print F1 after fifty answers, with no marks at all."""
    for event in ("santa-rosa", "michael", "harvey"):
        study = open_study(data, event)
        shown = Responder(study, study.mapped(study.marking(np.empty(0, int)))).review(50)
        f1, estimate = study.scored(shown)["f1"], shown.figures.estimate
        print(f"{event}: F1 {f1:.3f}; {estimate}, of {study.damaged.sum()}", flush=True)


def thinned_events(data: Path) -> None:
    """Print F1 where damage is rare: buildings are hidden until 4% of the rest are damaged."""

    def row(event: str) -> list[object]:
        first, reviewed = [], []
        for seed in range(12):
            rng = np.random.default_rng(seed)
            study = open_study(data, event).thinned(0.04, rng)
            damaged = np.flatnonzero(study.damaged & study.store.assessed)
            shown = study.mapped(study.marking(rng.choice(damaged, 20, replace=False)))
            first.append(study.scored(shown))
            reviewed.append(study.scored(Responder(study, shown, seed).review(30)))
        means = mean_of(first), mean_of(reviewed)
        return [event, *(x for m in means for x in (m["f1"], math.exp(m["log_off"])))]

    header = ["4% damaged", "F1", "count: factor off", "30 answers: F1", "factor off"]
    print_table(header, map(row, ("harvey", "michael")))


def small_cuts(data: Path, intact: int = 665, damaged: int = 35, marks: int = 20) -> None:
    """Print F1 on the buildings around one place, of which 5% are damaged and most are marked."""

    def trial(study: Study, seed: int) -> tuple[float, float]:
        rng, xy_m = np.random.default_rng(seed), study.store.xy_m
        rows = np.flatnonzero(study.graded & study.store.assessed)
        middle = xy_m[rng.choice(rows[study.damaged[rows]])]
        rows = rows[np.argsort(np.hypot(*(xy_m[rows] - middle).T))]
        is_hit = study.damaged[rows]
        near = rows[: np.argmax((is_hit.cumsum() >= damaged) & ((~is_hit).cumsum() >= intact)) + 1]
        ruins = rng.permutation(near[study.damaged[near]])[:damaged]
        others = rng.permutation(near[~study.damaged[near]])[:intact]
        cut = study.keeping(np.isin(range(len(xy_m)), np.r_[ruins, others]))
        shown = cut.mapped(cut.marking(ruins[:marks]))
        cuts = shown.probability[ruins[marks:]]
        best = max(cut.score(shown.probability, each, shown.labels.known)["f1"] for each in cuts)
        return cut.scored(shown)["f1"], best

    def row(event: str) -> list[object]:
        return [event, *np.mean([trial(open_study(data, event), s) for s in range(4, 10)], 0)]

    print_table(["", "F1", "at the best cut"], map(row, ("santa-rosa", "harvey", "palu")))
