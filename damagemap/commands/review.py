"""`review`: answer for the buildings that teach most, in files."""

from typing import Any

from damagemap.commands.requests import Review, RunFolder
from damagemap.core.notices import notice
from damagemap.core.progress import Progress, silent
from damagemap.inputs.files import Vectors, listed
from damagemap.results.store.folder import REVIEW_SHEET
from damagemap.results.store.sheets import issue_sheet
from damagemap.run.evidence.sheets import has_answers, has_unread_answers, take_answers
from damagemap.run.open_run import OpenRun
from damagemap.run.retraining import learn_again
from damagemap.run.run import Run
from tiles.errors import InputError


def review(
    run: RunFolder, answers: Vectors = None, *, progress: Progress = silent, **options: Any
) -> Run:
    """Learn from any answers, and write the next buildings to look at into the run's folder.

    They stand in review.csv, and with pictures in review.html; with field `photos` only if asked.
    `answers` is that sheet, filled in; or a graded layer, of which the sheet's buildings count.
    With `correct`, they replace their author's earlier answers.
    """
    asked = Review.of(answers=answers, **options)
    opened, answers = OpenRun(run, asked.machine), asked.answers
    sheet = opened.folder / REVIEW_SHEET
    with opened.command() as draft:
        notices, _ = take_answers(
            draft.state, "review", answers, asked.reading, correct=asked.correct
        )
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
            rows = draft.view.to_review(asked.size)
            issue_sheet(draft.state, "review", rows, file=REVIEW_SHEET, photos=asked.photos)
        elif answers is None:
            fix = "Give it as --answers, or move it away"
            raise InputError(sheet, "holds answers that were not learned from yet", fix)
    return opened.as_run(notices)
