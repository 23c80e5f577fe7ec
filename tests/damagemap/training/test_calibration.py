import numpy as np
import pytest

from damagemap.commands.evaluate import average_precision
from damagemap.core.parameters import CalibrationParameters
from damagemap.inputs.labels import Evidence
from damagemap.training.mark_checks import check_marks
from damagemap.training.validation import neighbourhood_folds

RNG = np.random.default_rng


def marks(scores):
    return Evidence(
        scores, np.ones(len(scores), bool), np.zeros(len(scores), bool), np.ones(len(scores))
    )


@pytest.mark.parametrize("share", [0.05, 0.2, 0.5, 0.8])
def test_plain_damage_is_counted_whatever_its_share(share):
    scores = RNG(0).normal(size=4000) + 9 * (np.arange(4000) < 4000 * share)
    decision = fit_calibration(scores, marks(scores[:40]), CalibrationParameters())
    assert np.mean(decision.probability(scores) >= decision.threshold) == pytest.approx(
        share, rel=0.1
    )


def test_a_given_share_sets_the_probability_scale():
    scores = RNG(0).normal(size=4000)
    decision = fit_calibration(
        scores, marks(scores[:40] + 1), CalibrationParameters(), given_share=0.3
    )
    assert decision.probability(scores).mean() == pytest.approx(0.3, abs=0.02)


def test_neighbours_are_left_out_together():
    xy_m = np.repeat(np.arange(10) * 2000.0, 4)[:, None] + RNG(0).normal(0, 20, (40, 2))
    folds = neighbourhood_folds(xy_m, np.ones(40, bool), RNG(0)).reshape(10, 4)
    assert (folds == folds[:, :1]).all()
    assert set(folds.ravel()) == {0, 1, 2, 3, 4}


@pytest.mark.parametrize(("spread_m", "warned"), [(80, True), (5000, False)])
def test_bunched_marks_are_warned_of(spread_m, warned):
    xy_m, flagged_m = RNG(0).uniform(0, spread_m, (30, 2)), RNG(1).uniform(0, 5000, (300, 2))
    check = check_marks(np.arange(30), xy_m, np.full(30, 0.9), np.ones(30, bool), flagged_m, RNG(0))
    assert any("bunched" in warning for warning in check.warnings) == warned


def test_average_precision_by_hand():
    hits = np.array([True, False, True, False])
    assert average_precision(np.array([4, 3, 2, 2]), hits, ~hits, 2) == pytest.approx(
        (1 + 2 / 4) / 2
    )
