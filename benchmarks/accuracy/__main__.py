"""Accuracy of every learner and yardstick. docs/accuracy.md holds the results."""

from benchmarks.accuracy import (
    events,
    learners,
    left_out_events,
    missing_footprints,
    mixed_marks,
    pictures,
    situations,
    uci,
    whole_runs,
)
from benchmarks.command import run_parts

run_parts(
    __doc__,
    {
        "marks": events.from_marks,
        "review": events.after_review,
        "change": events.from_change,
        "warning": events.arbitrary_marks,
        "grades": events.graded_marks,
        "mixed": mixed_marks.mixed_marks,
        "missing": missing_footprints.missing_footprints,
        "burnt": situations.mostly_damaged,
        "next-day": situations.next_day,
        "alarms": situations.audited_false_alarms,
        "thinned": events.thinned_events,
        "left-out": left_out_events.choose_without_each_event,
        "learners": learners.compare_learners,
        "two-class": learners.against_two_class,
        "ablations": learners.ablate,
        "curve": pictures.draw_curve,
        "features": pictures.draw_features,
        "uci": uci.reproduce_uci,
        "pairs": whole_runs.from_pairs,
        "no-footprints": whole_runs.without_footprints,
        "full": whole_runs.full_preset,
        "transfer": whole_runs.transfer,
    },
)
