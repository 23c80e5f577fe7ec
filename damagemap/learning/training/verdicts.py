"""Where the model has grounds for a verdict.

A building's log-odds of damage are themselves unsure. The model gives a verdict only if the odds
are still three to one when that doubt is allowed for. docs/method.md has the formulas.
"""

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.special import expit

from damagemap.core.status import Status
from damagemap.learning.model.curve import log_odds
from damagemap.learning.training.posterior import SUREST_LOG_ODDS, Posterior, prior_log_odds
from tiles.grid import Array

SURE_FROM = 0.75
MOST_MISSED = 1 / 6  # the share of all the damage that "no visible damage" may be expected to hide
LEAST_DOUBT = 0.2  # how much of the prior's deviation is left where the marks are fully trusted
OFFSET_DOUBT = 2  # with no trust, the marks' log-odds may be off by twice their own size
WIDEST_SPREAD = 4  # in log-odds; a wider range of the count only says that it is near 0 or all
MOST_LOOKS, ROWS_AT_ONCE = 400, 20_000


def log_odds_variances(posterior: Posterior, trust: Array, spread: tuple[float, float]) -> Array:
    """Return how unsure each building's log-odds are, after all answers.

    It is the variance of a Gaussian process (Rasmussen and Williams, equation 3.24), whose prior
    has three parts: the range of the count; the terms of the model of the answers; and the marks'
    own log-odds. The last two grow as `trust` falls. Answers take variance away from the
    buildings that are like them and near them.
    """
    basis, doubt = posterior.basis, (1 - trust).astype(np.float32)
    of_count = np.float32(np.minimum(np.abs(spread), WIDEST_SPREAD).sum() / 4) ** 2
    scales = LEAST_DOUBT + (1 - LEAST_DOUBT) * doubt
    offsets = OFFSET_DOUBT * doubt * np.nan_to_num(prior_log_odds(basis.probability)).astype("f4")
    variances: Array = of_count + scales**2 * basis.variances + offsets**2
    if not len(posterior.looks.rows):
        return variances

    # Leaving the least telling answers out can only add doubt.
    telling = np.argsort(-posterior.information, kind="stable")[:MOST_LOOKS]
    answered = posterior.looks.rows[telling]

    def with_answered(rows: Array) -> Array:
        of_terms = np.outer(scales[rows], scales[answered]) * basis.kernel(rows, answered)
        return np.asarray(of_count + of_terms + np.outer(offsets[rows], offsets[answered]))

    noise = np.diag(1 / (posterior.information[telling] + 1e-6))
    factor = cholesky(with_answered(answered) + noise, lower=True).astype(np.float32)
    for start in range(0, len(trust), ROWS_AT_ONCE):
        rows = np.arange(start, min(start + ROWS_AT_ONCE, len(trust)))
        explained = solve_triangular(factor, with_answered(rows).T, lower=True)
        variances[rows] -= np.square(explained).sum(0)
    return variances.clip(0)


def model_verdicts(
    probability: Array, variances: Array, is_flagged: Array, known_damaged: int
) -> Array:
    """Return the Status of unjudged buildings. No verdict goes against the best single cut."""
    # The mean chance under the doubt, by MacKay's approximation.
    odds = log_odds(probability).clip(-SUREST_LOG_ODDS, SUREST_LOG_ODDS)
    chances = expit(odds / np.sqrt(1 + np.pi / 8 * variances))
    # Where damage is rare, a small chance for each of many buildings is still most of the damage.
    rising = np.argsort(chances, kind="stable")
    missed = np.empty(len(chances))
    missed[rising] = np.cumsum(chances[rising])
    hides_little = missed <= MOST_MISSED * (chances.sum() + known_damaged)
    is_damaged = is_flagged & (chances >= SURE_FROM)
    is_intact = ~is_flagged & (chances <= 1 - SURE_FROM) & hides_little
    return np.select(
        [is_damaged, is_intact], [Status.DAMAGED, Status.NOT_DAMAGED], Status.UNCERTAIN
    )
