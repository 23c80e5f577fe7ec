"""`review`: answer for the buildings that lead to a goal, in files."""

from typing import Any

from damagemap.commands.requests import Review, RunFolder
from damagemap.core.notices import notice
from damagemap.core.progress import Progress, silent
from damagemap.core.status import GOALS
from damagemap.inputs.files import Vectors, listed
from damagemap.results.looks.contact_sheets import GROUP
from damagemap.results.looks.plan import is_reached, why_more_to_check
from damagemap.results.looks.questions import ROUND_SIZE
from damagemap.results.snapshot import Asking
from damagemap.results.store.folder import REVIEW_SHEET
from damagemap.results.store.sheets import issue_sheet
from damagemap.run.evidence.auditing import draw_squares, take_missed
from damagemap.run.evidence.sheets import has_answers, has_unread_answers, take_answers
from damagemap.run.open_run import OpenRun
from damagemap.run.pipeline.fitting import is_backbone_due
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
        state, before = draft.state, draft.view.shown.figures.counts
        draw_squares(state, draft.view)
        take_missed(state, draft.view, asked.missed, asked.crs)
        notices, _ = take_answers(state, "review", answers, asked.reading, correct=asked.correct)
        if answers is not None and not has_answers(notices):
            fix = (
                "Write damaged, intact or unsure in the answer column of review.csv; other marks "
                "go to `update --marks`"
            )
            raise InputError(listed(answers)[0], "answers none of the review's buildings", fix)
        backbone = bool(opened.scenes) and is_backbone_due(state, draft.view.damage_map.labels)
        if (notices or asked.missed) and (draft.view.unlearned or backbone):
            learn_again(opened, draft, progress, backbone=backbone)
        view = draft.view
        notices += (
            why_more_to_check(before, view.shown.figures.counts) if before["uncertain"] else []
        )
        if view.is_mapped and not asked.area and is_reached(view.shown, asked.goal):
            notices.append(notice("goal_reached", goal=GOALS[asked.goal]))
        if not has_unread_answers(state, sheet):
            size = asked.size or (4 * GROUP if asked.alike else ROUND_SIZE)
            questions = view.to_review(size, Asking(asked.goal, asked.area, asked.alike))
            style = asked.model_dump(include={"photos", "alike", "lang"})
            issue_sheet(state, "review", questions, file=REVIEW_SHEET, **style)
        elif answers is None:
            fix = "Give it as --answers, or move it away"
            raise InputError(sheet, "holds answers that were not learned from yet", fix)
    return opened.as_run(notices)
