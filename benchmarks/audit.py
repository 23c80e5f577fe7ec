"""Simulated audits, answered from the truth. docs/audit.md holds the results."""

from pathlib import Path

import numpy as np
from scipy.stats import norm

from benchmarks.command import print_table, run_parts
from benchmarks.study import EVENTS, open_study
from damagemap.run.audit.estimates import calibrate, estimate
from damagemap.run.audit.sampling import draw_sample
from tiles.grid import Array

AUDITS, SIZE, BINS = 500, 200, 10


def calibration_error(probability: Array, damaged: Array) -> float:
    bins = np.minimum(probability * BINS, BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, probability - damaged)).sum() / len(damaged))


def simple_random_width(damaged: Array, rng: np.random.Generator) -> float:
    """The normal interval of a simple random sample, with the finite population correction."""
    share = rng.choice(damaged, SIZE, replace=False).mean()
    variance = share * (1 - share) / (SIZE - 1) * (1 - SIZE / len(damaged))
    return float(2 * norm.ppf(0.975) * variance**0.5 * len(damaged))


def _simulate(data: Path, event: str, marks: str) -> list[object]:
    study, rng = open_study(data, event), np.random.default_rng(0)
    labels = study.marks(marks)
    fit, probability = study.fit(labels)
    judged = study.graded & study.store.assessed & (~labels.known)
    probability, damaged = probability[judged], study.damaged[judged].astype(float)
    trials = []
    for _ in range(AUDITS):
        design, rows, strata = draw_sample(probability, fit.model.calibration.threshold, SIZE, rng)
        count = estimate(design, strata, damaged[rows]).damaged
        others = np.delete(damaged, rows)
        calibrated = calibrate(probability[rows], damaged[rows], np.delete(probability, rows))
        trials.append(
            (
                count.low <= damaged.sum() <= count.high,
                count.high - count.low,
                simple_random_width(damaged, rng),
                calibration_error(calibrated, others),
                1 - np.mean((calibrated - others) ** 2) / others.var(),
            )
        )
    covered, width, plain_width, error, skill = np.mean(trials, 0)
    worst_error, least_skill = np.quantile(trials, 0.95, 0)[3], np.quantile(trials, 0.05, 0)[4]
    return [
        event,
        marks,
        f"{covered:.1%}",
        f"{width:.0f} against {plain_width:.0f}: {1 - width / plain_width:.0%} less",
        f"{error:.3f} ({worst_error:.3f})",
        f"{skill:.0%} ({least_skill:.0%})",
    ]


def simulate_audits(data: Path) -> None:
    header = ["event", "marks", "covers the count", "width", "calibration error", "Brier gain"]
    draws = ("random-100-a", "random-100-b", "random-100-c", "random-20-a")
    print_table(header, (_simulate(data, event, marks) for event in EVENTS for marks in draws))


if __name__ == "__main__":
    run_parts(__doc__, {"audits": simulate_audits})
