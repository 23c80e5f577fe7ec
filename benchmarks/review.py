"""The review queue against answers in random order. docs/viewer.md holds the results."""

from pathlib import Path

import numpy as np

from benchmarks.command import print_table, run_parts
from benchmarks.study import Study, open_study
from damagemap.training.review_queue import review_order
from tiles.grid import Array

FIRST_MARKS, ANSWERS, ANSWERS_PER_UPDATE, REPEATS = 10, 90, 15, 10


def _session(study: Study, seed: int, *, by_queue: bool) -> tuple[Array, Array]:
    """Whether each building ends up shown as damaged, and whether a person judged it."""
    rng = np.random.default_rng(seed)
    visible = study.store.assessed & study.graded
    labels = study.marking(rng.choice(np.flatnonzero(study.damaged & visible), FIRST_MARKS, False))
    for _ in range(ANSWERS // ANSWERS_PER_UPDATE):
        waiting = visible & (~labels.known)
        order = rng.permutation(np.flatnonzero(waiting))
        if by_queue:
            fit, probability = study.fit(labels)
            order = review_order(probability, fit.model.calibration.threshold, waiting)
        asked = order[:ANSWERS_PER_UPDATE]
        labels.values[asked], labels.reviewed[asked] = study.damaged[asked], True
    fit, probability = study.fit(labels)
    judged = labels.known
    return np.where(judged, labels.values, probability >= fit.model.calibration.threshold), judged


def simulate_reviews(data: Path) -> None:
    study, scores = open_study(data, "michael"), []
    for seed in range(REPEATS):
        sessions = [_session(study, seed, by_queue=by_queue) for by_queue in (True, False)]
        either = sessions[0][1] | sessions[1][1]
        scores.append(
            [
                [study.score(shown, 0.5, left_out)["f1"] for shown, _ in sessions]
                for left_out in (np.zeros_like(either), either)
            ]
        )
    names = ("all graded buildings", "those that neither run answered")
    print_table(
        ["F1 over", "queue", "random order", "the queue wins"],
        (
            [name, *pairs.mean(0), f"{(pairs[:, 0] > pairs[:, 1]).sum()} of {REPEATS}"]
            for name, pairs in zip(names, np.swapaxes(scores, 0, 1), strict=True)
        ),
    )


if __name__ == "__main__":
    run_parts(__doc__, {"reviews": simulate_reviews})
