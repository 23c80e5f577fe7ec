"""`review`: answer for the buildings that teach most, in files."""

from pathlib import Path

from damagemap.core.progress import Progress, silent
from damagemap.inputs.files import Reading, Vectors, listed
from damagemap.outputs.spreadsheet import write_csv
from damagemap.run.answer_sheet import blank_sheet, read_answers, sheet_rows
from damagemap.run.folder import REVIEW_SHEET, Run, open_run
from damagemap.run.review import ROUND_SIZE
from damagemap.session.answers import Speaker, give
from damagemap.session.open_run import OpenRun
from damagemap.session.snapshot import Snapshot
from tiles.errors import InputError


def review(
    run: str | Path,
    answers: Vectors = None,
    *,
    size: int = ROUND_SIZE,
    reading: Reading | None = None,
    device: str | None = None,
    progress: Progress = silent,
) -> Run:
    """Learn from any answers, and write the next buildings to look at as the run's review.csv.

    `answers` is that sheet, filled in; or a graded layer, of which the sheet's buildings count.
    """
    folder = open_run(run).folder
    if size < 1:
        raise InputError("--size", "is under 1", f"Review {ROUND_SIZE} at a time")
    opened = OpenRun(folder, {"device": device})
    sheet = folder / REVIEW_SHEET
    try:
        if answers is not None:
            _take_answers(opened, answers, reading)
            opened.update(None, progress)
        opened.saver.save_now()
    finally:
        opened.saver.forget()
    view = opened.view
    if not _has_unread_answers(sheet, view):
        write_csv(blank_sheet(view.base.buildings, view.to_review(size)), sheet)
    elif answers is None:
        raise InputError(
            sheet,
            "holds answers that were not learned from yet",
            "Give it as --answers, or move it away",
        )
    return open_run(folder)


def _take_answers(opened: OpenRun, answers: Vectors, reading: Reading | None) -> None:
    given = read_answers(answers, opened.view.base, reading)
    asked = set(sheet_rows(opened.folder / REVIEW_SHEET))
    marks = [
        mark._replace(source="review", file=None)
        for row, mark in given.evidence
        if given.is_sheet or row in asked
    ]
    if not marks:
        fix = (
            "Write damaged, intact or unsure in the answer column of review.csv; other marks "
            "go to `update --marks`"
        )
        raise InputError(listed(answers)[0], "answers none of the review's buildings", fix)
    opened.change_marks(marks, lambda old, new: give(old, new, Speaker()))


def _has_unread_answers(sheet: Path, view: Snapshot) -> bool:
    known = {(row, mark.status) for row, mark in view.result.labels.evidence}
    written = (
        read_answers(sheet, view.base, None).evidence if sheet_rows(sheet, answered=True) else []
    )
    return any((row, mark.status) not in known for row, mark in written)
