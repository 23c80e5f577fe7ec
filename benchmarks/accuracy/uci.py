"""nSU's linear head on the two UCI tables of its paper: 4,000 pairs, 2,000 unlabelled rows."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.command import print_table
from damagemap import InputError
from damagemap.learning.learners.km2 import priors_from_pairs
from damagemap.learning.learners.nsu import linear_weights, pair_theta, risk_weights, with_bias
from tiles.grid import Array

PAIRS, UNLABELLED, TESTED, SEEDS = 4000, 2000, 2000, 20
PUBLISHED_RIDGE = 1e-4
PUBLISHED = {
    ("banknote_authentication", 0.7, 0.2): 98.0,
    ("banknote_authentication", 0.8, 0.1): 97.9,
    ("breast-cancer-wisconsin", 0.7, 0.2): 93.6,
    ("breast-cancer-wisconsin", 0.8, 0.1): 94.8,
}


def pair_classes(count: int, prior: float, noise: float, rng: np.random.Generator) -> Array:
    """(count, 2): whether each member of the paper's noisy pairs is positive."""
    first = rng.random(count) < prior**2 / (prior**2 + (1 - prior) ** 2)
    wrong = rng.random(count) < noise
    first[wrong] = rng.random(wrong.sum()) < 0.5
    return np.column_stack([first, first ^ wrong])


def draw_rows(classes: Array, positive: Array, among: Array, rng: np.random.Generator) -> Array:
    yes = rng.choice(among[positive[among]], classes.shape)
    no = rng.choice(among[~positive[among]], classes.shape)
    return np.where(classes, yes, no)


def _trial(x: Array, positive: Array, prior: float, noise: float, seed: int) -> list[float]:
    rng = np.random.default_rng(seed)
    tested, trained = np.split(rng.permutation(len(x)), [len(x) // 10])
    pairs = x[draw_rows(pair_classes(PAIRS, prior, noise, rng), positive, trained, rng)]
    unlabelled = x[draw_rows(rng.random(UNLABELLED) < prior, positive, trained, rng)]
    skewed = draw_rows(rng.random(TESTED) < prior, positive, tested, rng)

    def accuracy(prior: float, noise: float, test: Array = tested) -> float:
        a, b = risk_weights(prior, pair_theta(prior, noise))
        similar = with_bias(pairs.reshape(-1, x.shape[1])).mean(0)
        weights = linear_weights(similar, with_bias(unlabelled), a, b, PUBLISHED_RIDGE)
        return 100 * float(np.mean((with_bias(x[test]) @ weights > 0) == positive[test]))

    try:
        estimated = accuracy(*priors_from_pairs(pairs, unlabelled, rng))
    except InputError:
        estimated = np.nan
    return [accuracy(prior, noise), accuracy(prior, 0), estimated] + [
        accuracy(prior, rho, skewed) for rho in (noise, 0)
    ]


def reproduce_uci(data: Path) -> None:
    def row(name: str, prior: float, noise: float) -> list[object]:
        table = pd.read_csv(data / "uci" / f"{name}.csv", header=None, na_values="?").dropna()
        x, label = table.to_numpy()[:, :-1], table.to_numpy()[:, -1]
        x = (x - x.mean(0)) / x.std(0)
        trials = np.array([_trial(x, label == label.max(), prior, noise, s) for s in range(SEEDS)])
        means = (f"{value:.1f}" for value in np.nanmean(trials, 0))
        return [
            name,
            f"{prior}, {noise}",
            f"{PUBLISHED[name, prior, noise]}",
            *means,
            np.isnan(trials).sum(),
        ]

    header = [
        "data",
        "π, ρ",
        "published",
        "nSU",
        "SU",
        "nSU, priors estimated",
        "nSU, test at π",
        "SU, test at π",
        "failed estimates",
    ]
    print_table(header, (row(*cell) for cell in PUBLISHED))
