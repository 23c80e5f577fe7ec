"""`review`: answer for the buildings that teach most, in files."""

from pathlib import Path

from damagemap.core.notices import notice
from damagemap.core.progress import Progress, silent
from damagemap.inputs.files import Reading, Vectors, listed
from damagemap.results.review import ROUND_SIZE
from damagemap.results.store.folder import REVIEW_SHEET
from damagemap.results.store.sheets import issue_sheet
from damagemap.run.evidence.sheets import has_answers, has_unread_answers, take_answers
from damagemap.run.open_run import OpenRun
from damagemap.run.retraining import learn_again
from damagemap.run.run import Run
from tiles.errors import InputError


def review(
    run: str | Path,
    answers: Vectors = None,
    *,
    size: int = ROUND_SIZE,
    photos: bool = False,
    correct: bool = False,
    reading: Reading | None = None,
    device: str | None = None,
    progress: Progress = silent,
) -> Run:
    """Learn from any answers, and write the next buildings to look at into the run's folder.

    They stand in review.csv, and with pictures in review.html; with field `photos` only if asked.
    `answers` is that sheet, filled in; or a graded layer, of which the sheet's buildings count.
    With `correct`, they replace their author's earlier answers.
    """
    if size < 1:
        raise InputError("--size", "is under 1", f"Review {ROUND_SIZE} at a time")
    opened = OpenRun(run, {"device": device})
    sheet = opened.folder / REVIEW_SHEET
    with opened.command() as draft:
        notices, _ = take_answers(draft.state, "review", answers, reading, correct=correct)
        if answers is not None and not has_answers(notices):
            fix = (
                "Write damaged, intact or unsure in the answer column of review.csv; other marks "
                "go to `update --marks`"
            )
            raise InputError(listed(answers)[0], "answers none of the review's buildings", fix)
        if notices and draft.view.unlearned:
            learn_again(opened, draft, progress)
        if draft.view.has_enough_answers:
            notices.append(notice("enough_answers"))
        if not has_unread_answers(draft.state, sheet):
            rows = draft.view.to_review(size)
            issue_sheet(draft.state, "review", rows, file=REVIEW_SHEET, photos=photos)
        elif answers is None:
            fix = "Give it as --answers, or move it away"
            raise InputError(sheet, "holds answers that were not learned from yet", fix)
    return opened.as_run(notices)
