"""KM2 (Ramaswamy et al., ICML 2016): the share of a known component in a mixture."""

from collections.abc import Callable

import numpy as np
import scipy

from damagemap.core.ridge import solve_ridge
from tiles.errors import InputError
from tiles.grid import Array

MOST_SAMPLES = 500
LARGEST_LAMBDA = 8.0
RESOLUTION = 0.04
LARGEST_PRIOR = 0.75


def mixture_share(
    mixture: Array,
    component: Array,
    rng: np.random.Generator,
    largest_lambda: float = LARGEST_LAMBDA,
) -> float:
    """Estimate the share of `component` in `mixture`, by the paper's algorithm 2."""
    f = rng.permutation(mixture)[:MOST_SAMPLES].astype(np.float64)
    h = rng.permutation(component)[:MOST_SAMPLES].astype(np.float64)
    in_f = np.r_[np.full(len(f), 1 / len(f)), np.zeros(len(h))]
    in_h = np.r_[np.zeros(len(f)), np.full(len(h), 1 / len(h))]
    kernel, gap = _widest_gap_kernel(np.vstack([f, h]), in_f - in_h)
    distance = _distance_to_simplex(kernel)

    def slope(at: float, step: float) -> float:
        near, far = (distance(x * in_f + (1 - x) * in_h) for x in (at, at + step))
        return (far - near) / step

    steep = 0.8 * slope(1.0, 0.05) + 0.2 * gap
    low, high = 1.0, largest_lambda
    while high - low > RESOLUTION:
        middle = (low + high) / 2
        low, high = (low, middle) if slope(middle, RESOLUTION / 2) > steep else (middle, high)
    return 1 - 2 / (low + high)


def _widest_gap_kernel(rows: Array, difference: Array) -> tuple[Array, float]:
    """Return the Gaussian kernel that parts the two samples most, and their distance in it."""
    norms = (rows**2).sum(1)
    squared = np.maximum(norms[:, None] + norms - 2 * rows @ rows.T, 0)
    widths = np.sqrt(np.median(squared) + 1e-12) * np.logspace(-1, 1, 5)
    kernels = [np.exp(-squared / (2 * width**2)) for width in widths]
    gaps = [float(np.sqrt(max(difference @ kernel @ difference, 0))) for kernel in kernels]
    return kernels[int(np.argmax(gaps))], max(gaps)


def _distance_to_simplex(kernel: Array) -> Callable[[Array], float]:
    """Return a function for the least kernel distance from a vector to the simplex."""
    values, vectors = np.linalg.eigh(kernel)
    kept = values > 1e-7 * values[-1]
    root = (vectors[:, kept] * np.sqrt(values[kept])).T
    sums_to_one = 100.0  # the weight of the constraint's row
    system = np.vstack([root, np.full(len(kernel), sums_to_one)])
    return lambda u: float(
        scipy.optimize.nnls(system, np.r_[root @ u, sums_to_one], maxiter=30 * len(u))[1]
    )


def prior_from_marks(
    marks: Array, unlabelled: Array, wrong_share: float, rng: np.random.Generator
) -> float:
    """Estimate the damaged share of all buildings.

    Marks that look like most buildings give no estimate. The checks on the marks say that.
    """
    return min(mixture_share(unlabelled, marks, rng) * (1 - wrong_share), LARGEST_PRIOR)


def priors_from_pairs(
    pairs: Array, unlabelled: Array, rng: np.random.Generator
) -> tuple[float, float]:
    """Estimate the larger class's share, and the share of pairs that are not of one class."""
    # Kernels tell little apart in many dimensions. The pairs lean toward the larger class, so
    # the difference of the means shows the one direction that matters.
    spread = np.cov(unlabelled.T)
    lean = pairs.mean((0, 1)) - unlabelled.mean(0)
    axis = solve_ridge(spread, lean, 0.01 * spread.diagonal().max())
    given = np.sort(pairs @ axis, axis=1)
    random = np.sort(rng.choice(unlabelled @ axis, (MOST_SAMPLES, 2)), axis=1)
    gamma = mixture_share(random, given, rng)
    if gamma <= 0.5:
        cause = "the class shares cannot be estimated from these pairs"
        raise InputError("--pairs", cause, "Give --prior and --wrong-share")
    largest_kappa = 2 - 1 / gamma  # beyond it, the root below is not real
    kappa = mixture_share(given, random, rng, min(LARGEST_LAMBDA, 1 / (1 - largest_kappa)))
    similar = gamma * (1 - kappa) / (1 - gamma * kappa)
    noise = kappa * (1 - gamma) / (1 - gamma * kappa)
    return (max(2 * similar - 1, 0) ** 0.5 + 1) / 2, noise
