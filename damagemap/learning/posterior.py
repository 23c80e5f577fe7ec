"""The model of people's looks: a Gaussian-process classifier above the learner's probabilities.

A building's log-odds are those from the marks, plus an intercept, linear terms in its context, its
features and the street's features, and a smooth term of the place. It is fitted in weight space by
Laplace's method (Rasmussen and Williams, sections 2.1 and 3.4), so that the work grows only in step
with the answers. docs/method.md has the formulas.
"""

from dataclasses import dataclass, field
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
from tiles.threads import one_thread_each

COVARIATES = 1 + 2 * DIMENSIONS  # the context's score, the features, and their mean in the street
SUREST_LOG_ODDS = 7  # the marks alone are never so sure that answers cannot overrule them
ROWS_AT_ONCE = 10_000
CHOSEN_VARIANCE = 25  # people mark and visit where they expect damage, so that has an intercept
SURPRISE = 0.2  # an answer that is this likely to be a slip is asked again
ENOUGH_ANSWERS = 10  # from here on, a count rests on the answers and not on the marks


class Looks(NamedTuple):
    """What people said about one question, such as "is it damaged?", for each building."""

    rows: Array
    prior: Array  # its chance from the marks, by a learner that never saw this building
    votes: Array  # the looks that said yes, less those that said no
    is_chosen: Array  # by a person, and not by damagemap


class Anchors(NamedTuple):
    """Marks. The learner has drawn its lesson from them, so here they only hold that in place."""

    rows: Array = np.empty(0, int)
    prior: Array = np.empty(0)
    weight: Array = np.empty(0)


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


class Terms(NamedTuple):
    """Some buildings' terms. Each has a weight with a standard normal prior."""

    linear: Array  # (buildings, terms)
    place: Any  # (buildings, knots), sparse

    def __matmul__(self, weights: Array) -> Array:
        linear, place = np.split(weights, [self.linear.shape[1]])
        return np.asarray(self.linear @ linear.astype(self.linear.dtype) + self.place @ place)

    def of(self, rows: Array | slice) -> "Terms":
        return Terms(self.linear[rows], self.place[rows])

    def sums(self, weights: Any) -> Array:
        """Return weighted sums over the buildings. `weights` is sparse, (sums, buildings)."""
        linear = weights.astype(self.linear.dtype) @ self.linear
        return np.hstack([linear, (weights @ self.place).toarray()])


def terms_of(
    doubted_odds: Array,
    covariates: Array,
    xy_m: Array,
    imagery_version: Array,
    tuned: PosteriorParameters,
) -> Terms:
    """Return every building's terms. `doubted_odds` is what the marks say, and have not proved.

    Each scene from after has its own features, and so its own weights; only the place is shared.
    """
    variances = (tuned.doubted, tuned.intercept, tuned.context, tuned.features, tuned.neighbours)
    linear = np.ones((len(covariates), 2 + COVARIATES), np.float32)
    linear[:, 0], linear[:, 2:] = doubted_odds, covariates
    linear *= np.sqrt(np.repeat(variances, (1, 1, 1, DIMENSIONS, DIMENSIONS)))
    if len(scenes := np.unique(imagery_version)) > 1:
        linear = np.hstack([linear * (imagery_version == scene)[:, None] for scene in scenes])
    return Terms(linear, tuned.place**0.5 * place_splines(xy_m, tuned.place_m))


def prior_log_odds(probability: Array) -> Array:
    """Return the log-odds from the marks. They level off softly, so that their order stays."""
    return np.asarray(SUREST_LOG_ODDS * np.tanh(log_odds(probability) / SUREST_LOG_ODDS))


def slope(odds: Array) -> Array:
    """Return p(1 - p): how much one answer tells about these log-odds."""
    return np.asarray(expit(odds) * expit(-odds))


@dataclass(frozen=True)
class Posterior:
    """Each building's chance of a yes, given the marks and all looks."""

    terms: Terms
    prior: Array  # the chance from the marks alone
    looks: Looks
    slip_rate: float
    anchors: Anchors = field(default_factory=Anchors)

    @cached_property
    def probability(self) -> Array:
        """The chance at the posterior's mode. The mean would overcount where damage is rare."""
        if not len(self.looks.rows):
            return self.prior
        n_linear, knots = self.terms.linear.shape[1], self._knots
        weights = np.zeros(n_linear + self.terms.place.shape[1])
        weights[np.r_[:n_linear, n_linear + knots]] = np.delete(self._mode, n_linear)
        return np.asarray(expit(prior_log_odds(self.prior) + self.terms @ weights))

    @cached_property
    def variances(self) -> Array:
        """How unsure each building's log-odds are."""
        variances = np.empty(len(self.prior))
        for start in range(0, len(variances), ROWS_AT_ONCE):
            terms = self.terms.of(rows := slice(start, start + ROWS_AT_ONCE))
            prior = np.einsum("ij,ij->i", terms.linear, terms.linear) + terms.place.power(2).sum(1)
            variances[rows] = prior - _quadratic(self._used(terms), self._explained)
        return variances.clip(0)

    @cached_property
    def left_out(self) -> Array:
        """Each looked-at building's log-odds without its own looks, by one step of Newton's."""
        own, count = self._sites, len(self.looks.rows)
        variances = _quadratic(own, self._covariance)
        odds, pull = self._offset + own @ self._mode, self._pull(self._offset + own @ self._mode)
        return np.asarray(odds - variances * pull / (1 - variances * self._information))[:count]

    @cached_property
    def doubt(self) -> Array:
        """For each looked-at building, the chance that the majority of its looks is wrong."""
        return np.asarray(expit(-np.sign(self.looks.votes) * (self.left_out + self._evidence)))

    def covariance(self, rows: Array) -> Array:
        """Return the posterior covariance of these buildings' log-odds."""
        terms = self.terms.of(rows)
        used = np.hstack([terms.linear, terms.place[:, self._knots].toarray()])
        prior = terms.linear @ terms.linear.T + terms.place @ terms.place.T
        return np.asarray(prior - used @ self._explained @ used.T)

    def mean_variances(self, weights: Any) -> Array:
        """Return the variances of weighted sums of the log-odds. `weights` is sparse."""
        sums, n_linear = self.terms.sums(weights), self.terms.linear.shape[1]
        used = sums[:, np.r_[:n_linear, n_linear + self._knots]]
        return np.asarray((np.square(sums).sum(1) - (used @ self._explained * used).sum(1)).clip(0))

    @cached_property
    def _knots(self) -> Array:
        """The knots that any look bears on. The weights of all others keep their prior."""
        return np.unique(self.terms.place[np.r_[self.looks.rows, self.anchors.rows]].indices)

    def _used(self, terms: Terms) -> Terms:
        return Terms(terms.linear, terms.place[:, self._knots])

    @cached_property
    def _sites(self) -> Terms:
        """The terms of the looks and then of the anchors, with the intercept of chosen looks."""
        linear, place = self._used(self.terms.of(np.r_[self.looks.rows, self.anchors.rows]))
        is_chosen = np.r_[self.looks.is_chosen, np.zeros(len(self.anchors.rows))]
        return Terms(np.column_stack([linear, CHOSEN_VARIANCE**0.5 * is_chosen]), place)

    @cached_property
    def _offset(self) -> Array:
        return prior_log_odds(np.r_[self.looks.prior, self.anchors.prior])

    @cached_property
    def _evidence(self) -> Array:
        """The log likelihood ratio of each building's looks, for yes against no."""
        return np.asarray(self.looks.votes * logit(1 - self.slip_rate))

    @cached_property
    def _heeded(self) -> Array:
        """The same. But while answers are few, one against the marks waits for its second look."""
        _, prior, votes, is_chosen = self.looks
        doubt = expit(-np.sign(votes) * (prior_log_odds(prior) + self._evidence))
        waits = (doubt > SURPRISE) & (np.abs(votes) == 1) & ~is_chosen
        return np.where(waits & ((~is_chosen).sum() < ENOUGH_ANSWERS), 0, self._evidence)

    def _pull(self, odds: Array) -> Array:
        """Return the log likelihood's gradient. An anchor finds what was foreseen."""
        of_looks, of_anchors = np.split(odds, [len(self.looks.rows)])
        held = expit(self._offset[len(of_looks) :]) - expit(of_anchors)
        found = expit(of_looks + self._heeded) - expit(of_looks)
        return np.concatenate([found, self.anchors.weight * held])

    @cached_property
    def _mode(self) -> Array:
        """The most probable weights. The search starts from the marks' own map."""
        sites, count, place = self._sites, len(self.looks.rows), self._sites.place.T.tocsr()

        def loss(weights: Array) -> tuple[float, Array]:
            odds = self._offset + sites @ weights
            pull, softplus = self._pull(odds), np.logaddexp(0, odds)
            of_looks = np.logaddexp(0, odds[:count] + self._heeded) - softplus[:count]
            of_anchors = (expit(self._offset) * odds - softplus)[count:] @ self.anchors.weight
            gradient = weights - np.r_[pull @ sites.linear, place @ pull]
            return weights @ weights / 2 - of_looks.sum() - of_anchors, gradient

        start = np.zeros(sites.linear.shape[1] + len(self._knots))
        with one_thread_each():  # or else the threads of scipy and of numpy fight for the cores
            found = scipy.optimize.minimize(loss, start, jac=True, method="L-BFGS-B", tol=1e-7)
        return np.asarray(found.x)

    @cached_property
    def _information(self) -> Array:
        """What each look and each anchor tells about its log-odds. A likely slip tells nothing."""
        looks, anchors = np.split(self._offset + self._sites @ self._mode, [len(self.looks.rows)])
        of_looks = (slope(looks) - slope(looks + self._heeded)).clip(0)
        return np.concatenate([of_looks, self.anchors.weight * slope(anchors)])

    @cached_property
    def _covariance(self) -> Array:
        """That of the weights at the mode."""
        linear, place = self._sites
        weighted = sparse.diags_array(self._information) @ place
        across = weighted.T @ linear
        of_linear, of_place = linear.T * self._information @ linear, (weighted.T @ place).toarray()
        hessian = np.block([[of_linear, across.T], [across, of_place]])
        return np.asarray(np.linalg.inv(hessian + np.eye(len(hessian))))

    @cached_property
    def _explained(self) -> Array:
        """What the looks take from the prior covariance of the buildings' weights."""
        kept = np.delete(np.arange(len(self._covariance)), self.terms.linear.shape[1])
        return np.asarray(np.eye(len(kept)) - self._covariance[np.ix_(kept, kept)], np.float32)


def _quadratic(terms: Terms, matrix: Array) -> Array:
    """Return x'Mx for each building's terms x. Few of its knots are not 0, so that is quick."""
    n, place = terms.linear.shape[1], terms.place.astype(matrix.dtype)
    of_linear = terms.linear @ matrix[:n, :n] + 2 * (place @ matrix[n:, :n])
    of_place = place.multiply(place @ matrix[n:, n:]).sum(1)
    return np.asarray(np.einsum("ij,ij->i", of_linear, terms.linear) + of_place)
