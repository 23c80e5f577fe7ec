"""Context helps where damage comes by the district, and fades where it does not."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from damagemap.core.parameters import DEFAULT_PARAMETERS
from damagemap.learning.learners.interface import FOLDS, Head
from damagemap.learning.model.model import Scorer
from damagemap.learning.training.calibration import Beliefs
from damagemap.learning.training.context import weigh_context
from damagemap.learning.training.validation import Folds, neighbourhood_folds

COUNT = 2400


def weighed(is_by_district, parameters=DEFAULT_PARAMETERS):
    """Return the context, and how well the scores then tell the damaged from the intact."""
    rng, district = np.random.default_rng(0), np.arange(COUNT) % 60
    damaged = district < 15 if is_by_district else rng.random(COUNT) < 0.25
    xy_m = rng.uniform(0, 200, (COUNT, 2)) + 2000 * district[:, None]
    table = rng.normal(size=(COUNT, 4)).astype(np.float32)
    table[:, 0] += 1.2 * damaged
    store = SimpleNamespace(
        buildings=range(COUNT),
        assessed=np.ones(COUNT, bool),
        xy_m=xy_m,
        parameters=parameters,
        embedded=lambda _: table,
    )
    first_feature = np.tile(np.eye(4, 1, dtype=np.float32), (FOLDS, 1, 1))
    scorer = Scorer(None, Head(((first_feature, np.zeros((FOLDS, 1, 1), np.float32)),)))
    rows, yes = rng.choice(np.flatnonzero(damaged), 30, replace=False), np.ones(30, bool)
    folds = Folds(rows, yes, ~yes, neighbourhood_folds(xy_m[rows], yes, 350), np.ones(30), yes)
    result = weigh_context(store, (scorer,), np.arange(COUNT), folds, Beliefs(30 / COUNT, 0))
    return result, np.corrcoef(result.scores, damaged)[0, 1]


def test_context_is_weighed_by_what_the_left_out_marks_support():
    without = replace(DEFAULT_PARAMETERS.calibration, context_weights=(0,))
    _, alone = weighed(True, replace(DEFAULT_PARAMETERS, calibration=without))
    by_district, helped = weighed(True)
    scattered, unharmed = weighed(False)
    assert helped > alone + 0.2
    assert scattered.weight < by_district.weight / 2
    assert unharmed == pytest.approx(alone, abs=0.1)
