"""nSU (Wu et al., JMLR 2022): learn from noisy "alike" pairs or marks, and unlabelled data."""

from dataclasses import replace

import numpy as np

from damagemap.core.progress import Progress
from damagemap.core.ridge import solve_ridge
from damagemap.learning.learners.interface import FOLDS, Head, Samples, intact_weight
from damagemap.learning.learners.km2 import prior_from_marks, priors_from_pairs
from tiles.errors import InputError
from tiles.grid import Array

LEAST_CONTRAST = 0.01
ESTIMATE_DIMENSIONS = 8


def pair_theta(prior: float, noise: float) -> float:
    """Return the positive share among the members of the paper's pairs."""
    similar = prior**2 + (1 - prior) ** 2
    if abs(prior - 0.5) < LEAST_CONTRAST or 1 - noise <= similar:
        cause = (
            f"nSU's risk is undefined for a damaged share of {prior:.2f} with {noise:.0%} wrong "
            "pairs: such pairs are no more alike than chance, or the classes are even"
        )
        raise InputError("--pairs", cause, "Correct --prior and --wrong-share, or learn from marks")
    return (1 - noise) * prior**2 / similar + noise / 2


def risk_weights(prior: float, theta: float) -> tuple[float, float]:
    """Return A and B of the risk, from the positive share of all and of the "similar" samples."""
    if abs(theta - prior) < LEAST_CONTRAST:
        cause = (
            "nSU's risk is undefined: the marks or pairs hold the same damaged share as the rest"
        )
        raise InputError(
            "--prior", cause, "Correct --prior and --wrong-share, or use --learner ncpu"
        )
    return prior * (1 - prior) / (theta - prior), -prior * (1 - theta) / (theta - prior)


def linear_weights(
    similar_mean: Array, unlabelled: Array, a: float, b: float, ridge: float
) -> Array:
    """Return the exact minimiser of the risk with the squared loss, plus ridge/2 |w|²."""
    gram = unlabelled.T @ unlabelled / len(unlabelled)
    return solve_ridge(gram, 2 * a * similar_mean + (2 * b - 1) * unlabelled.mean(0), 2 * ridge)


def with_bias(rows: Array) -> Array:
    return np.column_stack([rows, np.ones(len(rows))])


class NSU:
    """The nSU learner, with a linear or a deep head."""

    def __init__(
        self,
        *,
        deep: bool,
        prior: float | None,
        wrong_share: float,
        ridge: float,
        steps: int,
        seed: int,
    ) -> None:
        self.deep, self.prior, self.wrong_share = deep, prior, wrong_share
        self.ridge, self.steps, self.seed = ridge, steps, seed
        self.prior_: float | None = None

    def fit(self, samples: Samples, progress: Progress) -> Head:
        self.prior_, theta = self._shares(samples)
        a, b = risk_weights(self.prior_, theta)
        if samples.pairs is not None:  # S is the pairs' members, and every mark is left out
            members = samples.pairs.reshape(-1, samples.pairs.shape[-1])
            samples = replace(
                samples, damaged=members, damaged_folds=np.full(len(members), -1), weights=None
            )
        if self.deep:
            from damagemap.learning.learners.nsu_deep import fit_deep_head

            return fit_deep_head(samples, a, b, self.steps, self.seed, progress)
        weights = np.stack([self._linear_member(samples, fold, a, b) for fold in range(FOLDS)])
        weights = weights.astype(np.float32)[..., None]
        return Head(((weights[:, :-1], weights[:, -1:]),))

    def _shares(self, samples: Samples) -> tuple[float, float]:
        """Return the damaged share of all buildings, and of the marks or pairs."""
        rng = np.random.default_rng(self.seed)
        leading = np.s_[..., :ESTIMATE_DIMENSIONS]  # kernels tell little apart in many dimensions
        unlabelled = samples.unlabelled[leading]
        if samples.pairs is None:
            theta = 1 - self.wrong_share
            prior = self.prior or prior_from_marks(
                samples.damaged[leading], unlabelled, self.wrong_share, rng
            )
            if prior >= theta:
                cause = "is at least the share of right marks, so the marks would say nothing"
                raise InputError("--prior", cause, "Lower --prior or --wrong-share")
            return prior, theta
        if self.prior:
            return self.prior, pair_theta(self.prior, self.wrong_share)
        majority, noise = priors_from_pairs(samples.pairs[leading], unlabelled, rng)
        return 1 - majority, pair_theta(1 - majority, noise)

    def _linear_member(self, samples: Samples, fold: int, a: float, b: float) -> Array:
        """Return the weights of the member that leaves this fold out."""
        unlabelled = with_bias(samples.unlabelled)
        shown = samples.damaged_weights * (samples.damaged_folds != fold)
        similar = np.average(with_bias(samples.damaged), 0, shown)
        weights = linear_weights(similar, unlabelled, a, b, self.ridge)
        intact = samples.intact[samples.intact_folds != fold]
        if len(intact) and self.prior_:
            # Intact marks are a second S, with θ = 0. A mix of two unbiased risks is unbiased.
            other = linear_weights(
                with_bias(intact).mean(0), unlabelled, *risk_weights(self.prior_, 0), self.ridge
            )
            weights += intact_weight(len(intact)) * self.prior_ * (other - weights)
        return weights
