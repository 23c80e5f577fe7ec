import numpy as np
import pytest

from damagemap import Settings
from damagemap.core.parameters import DEFAULT_PARAMETERS
from damagemap.core.progress import silent
from damagemap.learning.learners.interface import Samples
from damagemap.learning.training.fitting import make_learner


@pytest.mark.parametrize(
    "settings",
    [{"learner": "nsu"}, {"learner": "nsu", "nsu_head": "deep"}, {"learner": "nnpu"}, {}],
)
def test_intact_marks_push_down_their_lookalikes(settings):
    """Only the intact marks differ between the two fits: the same rows, of another kind."""
    rng = np.random.default_rng(0)

    def rows(count, centre):
        return (rng.normal(0, 0.3, (count, 8)) + np.pad(centre, (0, 6))).astype(np.float32)

    damaged, lookalike, plain = (1, 0), (1, 1), (-0.3, 0)
    unlabelled = np.vstack([rows(100, damaged), rows(100, lookalike), rows(600, plain)])
    marks, folds, gaps = rows(40, damaged), np.arange(100) % 5, []
    for kind in (plain, lookalike):
        learner = make_learner(Settings(steps=120, prior=0.25, **settings), DEFAULT_PARAMETERS)
        head = learner.fit(Samples(marks, folds[:40], rows(100, kind), folds, unlabelled), silent)
        scores = head.member_scores(unlabelled).mean(0)
        gaps.append((scores[:100].mean() - scores[100:200].mean()) / scores.std())
    assert gaps[1] > gaps[0] + 0.1
