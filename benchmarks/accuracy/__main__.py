"""Accuracy of every learner and yardstick. docs/accuracy.md holds the results."""

from benchmarks.accuracy import learners, pictures, uci, whole_runs
from benchmarks.command import run_parts

run_parts(
    __doc__,
    {
        "learners": learners.compare_learners,
        "ablations": learners.ablate,
        "warning": learners.check_warning,
        "curve": pictures.draw_curve,
        "features": pictures.draw_features,
        "uci": uci.reproduce_uci,
        "pairs": whole_runs.from_pairs,
        "no-footprints": whole_runs.without_footprints,
        "full": whole_runs.full_preset,
        "transfer": whole_runs.transfer,
    },
)
