"""Accuracy of every learner and yardstick. docs/accuracy.md holds the results."""

from benchmarks.accuracy import (
    answers,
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
        "answers": answers.after_answers,
        "enough": answers.until_enough,
        "districts": answers.crew_lists_by_district,
        "surveys": answers.complete_surveys,
        "change": answers.from_change,
        "no-before": situations.mostly_without_before,
        "warning": events.arbitrary_marks,
        "grades": events.graded_marks,
        "mixed": mixed_marks.mixed_marks,
        "missing": missing_footprints.missing_footprints,
        "burnt": situations.mostly_damaged,
        "next-day": situations.next_day,
        "alarms": situations.audited_false_alarms,
        "thinned": answers.thinned_events,
        "left-out": left_out_events.ablate_constants,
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
