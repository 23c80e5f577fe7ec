"""The model of the answers: a Gaussian-process classifier above the learner's probabilities.

A building's log-odds of damage are those from the marks, plus an intercept, linear terms in its
context, its features and the street's features, and a smooth term of the place. It is
fitted in weight space by Laplace's method (Rasmussen and Williams, sections 2.1 and 3.4), so that
the work grows only in step with the answers. docs/method.md has the formulas.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy
from scipy import sparse
from scipy.special import expit, logit

from damagemap.core.parameters import PosteriorParameters
from damagemap.learning.features.embedding import DIMENSIONS
from damagemap.learning.model.curve import log_odds
from tiles.grid import Array

COVARIATES = 1 + 2 * DIMENSIONS  # the context's score, the features, and their mean in the street
CROSS_FITS = 5
SUREST_LOG_ODDS = 7  # the marks alone are never so sure that answers cannot overrule them
SURPRISE = 0.2  # an answer that is this likely to be a slip is asked again
FEW_ANSWERS = 50  # up to here, the other answers cannot outvote a slip
VISITS_VARIANCE = 25  # teams go where they expect damage, so visits get an intercept of their own


class Looks(NamedTuple):
    """What people answered: one entry for each building."""

    rows: Array
    prior: Array  # its chance from the marks, by a learner that never saw this building
    votes: Array  # the looks that found it damaged, less those that found it intact
    visited: Array


def place_splines(xy_m: Array, spacing_m: float) -> Any:
    """Return (buildings, knots): quadratic B-splines on a square grid, in rows of length 1."""
    nearest = np.round(xy_m / spacing_m)
    off = xy_m / spacing_m - nearest
    along = np.stack([(0.5 - off) ** 2 / 2, 0.75 - off**2, (0.5 + off) ** 2 / 2], axis=-1)
    values = (along[:, 0, :, None] * along[:, 1, None, :]).reshape(-1, 9)
    values /= np.linalg.norm(values, axis=1, keepdims=True)
    knots = nearest.astype(np.int64)[..., None] + (-1, 0, 1)
    names = knots[:, 0, :, None] * 2**31 + knots[:, 1, None, :]
    used, columns = np.unique(names.ravel(), return_inverse=True)
    row_starts = 9 * np.arange(len(xy_m) + 1)
    return sparse.csr_array((values.ravel(), columns, row_starts), (len(xy_m), len(used)))


class Basis:
    """Every building's terms, scaled so that each weight has a standard normal prior.

    Each scene from after has its own features, and so its own weights; only the place is shared.
    """

    def __init__(
        self,
        probability: Array,
        covariates: Array,
        xy_m: Array,
        imagery_version: Array,
        tuned: PosteriorParameters,
    ) -> None:
        self.tuned, self.probability = tuned, probability
        variances = (tuned.intercept, tuned.context, tuned.features, tuned.neighbours)
        self._terms = np.ones((len(covariates), 1 + COVARIATES), np.float32)
        self._terms[:, 1:] = covariates
        self._terms *= np.sqrt(np.repeat(variances, (1, 1, DIMENSIONS, DIMENSIONS)))
        self._place = tuned.place**0.5 * place_splines(xy_m, tuned.place_m)
        scenes, self._scene_of = np.unique(imagery_version, return_inverse=True)
        self._n_scenes = len(scenes)

    def design(self, rows: Array) -> Any:
        """Return these buildings' terms, as (rows, weights)."""
        terms = self._terms[rows]
        by_scene = [
            sparse.csr_array(terms * (self._scene_of[rows] == scene)[:, None])
            for scene in range(self._n_scenes)
        ]
        return sparse.hstack([*by_scene, self._place[rows]], format="csr")

    def kernel(self, rows: Array, others: Array) -> Array:
        """Return the prior covariance of the log-odds between two sets of buildings."""
        linear = self._terms[rows] @ self._terms[others].T
        linear *= self._scene_of[rows, None] == self._scene_of[others]
        return np.asarray(linear + (self._place[rows] @ self._place[others].T).astype("f4"))

    @cached_property
    def variances(self) -> Array:
        """The prior variance of each building's log-odds. It is large for an unusual building."""
        return np.asarray(np.square(self._terms).sum(1) + self.tuned.place)

    def shifts(self, weights: Array) -> Array:
        """Return what these weights add to every building's log-odds."""
        n_linear = len(weights) - self._place.shape[1]
        by_scene = self._terms @ weights[:n_linear].reshape(self._n_scenes, -1).T.astype("f4")
        linear = by_scene[np.arange(len(by_scene)), self._scene_of]
        return np.asarray(linear + self._place @ weights[n_linear:])

    def totals(self, by_group: Any) -> Array:
        """Return `by_group @ design` for all buildings, without building that design."""
        by_scene = [
            (by_group @ sparse.diags_array((self._scene_of == scene).astype("f4"))).astype("f4")
            @ self._terms
            for scene in range(self._n_scenes)
        ]
        return np.hstack([*by_scene, (by_group @ self._place).toarray()])


def prior_log_odds(probability: Array) -> Array:
    """Return the log-odds from the marks. They level off softly, so that their order stays."""
    return np.asarray(SUREST_LOG_ODDS * np.tanh(log_odds(probability) / SUREST_LOG_ODDS))


@dataclass(frozen=True)
class Posterior:
    """Each building's chance of damage, given the marks and all answers."""

    basis: Basis
    looks: Looks

    @cached_property
    def probability(self) -> Array:
        """The chance at the posterior's mode. The mean would overcount where damage is rare."""
        if not len(self.looks.rows):
            return self.basis.probability
        offset = prior_log_odds(self.basis.probability)
        return np.asarray(expit(offset + self.basis.shifts(self._mode[:-1])))

    @cached_property
    def cross_fitted(self) -> Array:
        """Each answered building's log-odds, from a fit that left its own answers out."""
        fold = np.arange(len(self.looks.rows)) % CROSS_FITS
        odds = self._offset.copy()
        for held in (fold == index for index in np.unique(fold)):
            odds[held] += self._design[held] @ self._fit(~held, self._mode_of_all)
        return odds

    @cached_property
    def doubt(self) -> Array:
        """For each answered building, the chance that the majority of its looks is wrong."""
        return np.asarray(expit(-np.sign(self.looks.votes) * (self.cross_fitted + self._evidence)))

    @cached_property
    def surprising(self) -> Array:
        """For each answered building, whether it needs another look."""
        return np.asarray((self.doubt > SURPRISE) & ~self.looks.visited)

    @cached_property
    def information(self) -> Array:
        """What each building's looks tell about its log-odds. A likely slip tells nothing."""
        odds = self._offset + self._design @ self._mode
        before, after = expit(odds), expit(odds + self._evidence)
        return np.asarray((before * (1 - before) - after * (1 - after)).clip(0))

    def covariance(self, rows: Array) -> Array:
        """Return the posterior covariance of these buildings' log-odds."""
        design = self.basis.design(rows)
        return np.asarray(design @ self._solve(design.toarray()))

    def shift_deviations(self, rows: Array, groups: Array, n_groups: int) -> Array:
        """Return how unsure each group's count is, as a deviation of a shift of its log-odds."""
        slopes = self.probability[rows] * (1 - self.probability[rows]) + 1e-12
        shares = slopes / np.bincount(groups, slopes, n_groups)[groups]
        by_group = sparse.csr_array((shares, (groups, rows)), (n_groups, len(self.probability)))
        means = self.basis.totals(by_group)
        return np.asarray(np.sqrt((means * self._solve(means).T).sum(1).clip(0)))

    @cached_property
    def _offset(self) -> Array:
        return prior_log_odds(self.looks.prior)

    @cached_property
    def _design(self) -> Any:
        visits = sparse.csr_array(VISITS_VARIANCE**0.5 * self.looks.visited[:, None])
        design = self.basis.design(self.looks.rows)
        return sparse.hstack([design, visits], format="csr")

    @cached_property
    def _evidence(self) -> Array:
        """The log likelihood ratio of each building's looks, for damaged against intact."""
        return np.asarray(self.looks.votes * logit(1 - self.basis.tuned.slip_rate))

    @cached_property
    def _mode_of_all(self) -> Array:
        return self._fit(np.ones(len(self.looks.rows), bool), np.zeros(self._design.shape[1]))

    @cached_property
    def _mode(self) -> Array:
        """The weights. While answers are few, one slip could turn the map, so those wait."""
        if len(self.looks.rows) > FEW_ANSWERS:
            return self._mode_of_all
        is_waiting = self.surprising & (np.abs(self.looks.votes) == 1)
        return self._fit(~is_waiting, np.zeros(self._design.shape[1]))

    def _fit(self, shown: Array, start: Array) -> Array:
        """Return the most probable weights, given the looks at the `shown` buildings."""
        design, offset, evidence = self._design[shown], self._offset[shown], self._evidence[shown]
        transposed = design.T.tocsr()

        def loss(weights: Array) -> tuple[float, Array]:
            odds = offset + design @ weights
            log_likelihood = np.logaddexp(0, odds + evidence) - np.logaddexp(0, odds)
            gradient = weights - transposed @ (expit(odds + evidence) - expit(odds))
            return weights @ weights / 2 - log_likelihood.sum(), gradient

        return np.asarray(
            scipy.optimize.minimize(loss, start, jac=True, method="L-BFGS-B", tol=1e-7).x
        )

    @cached_property
    def _precision(self) -> tuple[Array, Any]:
        """The weights that any answer bears on, and their factorised Hessian at the mode."""
        # Not SuperLU, which leaves a TypeError behind in each thread that has used it.
        used = np.unique(self._design.indices)
        design = self._design[:, used]
        hessian = (design.T @ sparse.diags_array(self.information) @ design).toarray()
        return used, scipy.linalg.cho_factor(hessian + np.eye(len(used)))

    def _solve(self, terms: Array) -> Array:
        """Return the weights' covariance times the transposed `terms`."""
        solved = np.pad(terms.astype(float), ((0, 0), (0, 1))).T  # with the visits' intercept
        if len(self.looks.rows):  # all other weights keep their prior
            used, factor = self._precision
            solved[used] = scipy.linalg.cho_solve(factor, solved[used])
        return np.asarray(solved[:-1])
