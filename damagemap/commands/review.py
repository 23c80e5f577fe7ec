"""`review`: answer for the buildings that teach most, in files."""

from pathlib import Path

from damagemap.core.notices import Notice, notice
from damagemap.core.progress import Progress, silent
from damagemap.inputs.files import Reading, Vectors, listed
from damagemap.run.folder import REVIEW_SHEET, Run, open_run
from damagemap.run.review import ROUND_SIZE
from damagemap.session.open_run import OpenRun
from damagemap.session.sheets import has_unread_answers, take_answers, write_sheet
from tiles.errors import InputError


def review(
    run: str | Path,
    answers: Vectors = None,
    *,
    size: int = ROUND_SIZE,
    photos: bool = False,
    reading: Reading | None = None,
    device: str | None = None,
    progress: Progress = silent,
) -> Run:
    """Learn from any answers, and write the next buildings to look at into the run's folder.

    They stand in review.csv, and with pictures in review.html; with field `photos` only if asked.
    `answers` is that sheet, filled in; or a graded layer, of which the sheet's buildings count.
    """
    if size < 1:
        raise InputError("--size", "is under 1", f"Review {ROUND_SIZE} at a time")
    opened = OpenRun(open_run(run).folder, {"device": device})
    sheet = opened.folder / REVIEW_SHEET
    notices: list[Notice] = []
    if answers is not None:
        notices, _ = take_answers(opened, "review", answers, reading, sheet)
        if not notices:
            fix = (
                "Write damaged, intact or unsure in the answer column of review.csv; other marks "
                "go to `update --marks`"
            )
            raise InputError(listed(answers)[0], "answers none of the review's buildings", fix)
        if opened.view.unlearned:
            opened.retrain(None, progress)
    if opened.view.has_enough_answers:
        notices.append(notice("enough_answers"))
    if notices:
        opened.publish(notices)
    opened.save()
    if not has_unread_answers(opened, sheet):
        write_sheet(opened, "review", opened.view.to_review(size), sheet, photos=photos)
    elif answers is None:
        fix = "Give it as --answers, or move it away"
        raise InputError(sheet, "holds answers that were not learned from yet", fix)
    return opened.saved_run()
