"""`audit`: check a random sample by eye."""

from pathlib import Path
from typing import Any

from damagemap.commands.requests import Audit, RunFolder
from damagemap.core.notices import Notice, notice
from damagemap.inputs.files import Reading, Vectors, listed
from damagemap.inputs.labels import Evidence
from damagemap.results.store.folder import AUDIT_SHEET, SECOND_LOOK_SHEET
from damagemap.results.store.sheets import issue_sheet, present_sheets
from damagemap.results.store.state import RunState
from damagemap.run.evidence.answer_files import read_answers
from damagemap.run.evidence.auditing import start_audit, take_missed
from damagemap.run.evidence.sheets import has_unread_answers, take_answers
from damagemap.run.open_run import Draft, OpenRun
from damagemap.run.run import Run
from tiles.errors import InputError

NAMED_OUTSIDE = 20


def audit(run: RunFolder, answers: Vectors = None, **options: Any) -> Run:
    """Draw the run's audit sample if it has none, take in any answers, and update the outputs.

    `again` draws a new sample, as after imagery that shows new damage. Earlier answers stay.
    `missed` holds the damaged buildings without an outline on all the squares of
    audit-squares.geojson, or is "none".
    With `correct`, answers replace their author's earlier ones.
    """
    asked = Audit.of(answers=answers, **options)
    size, again, correct, reading, missed = (
        asked.size,
        asked.again,
        asked.correct,
        asked.reading,
        asked.missed,
    )
    opened = OpenRun(run)
    sheet = opened.folder / AUDIT_SHEET
    with opened.command() as draft:
        state, is_new = draft.state, again or draft.view.require_mapped().audit is None
        if is_new:
            _refuse_sheets(state, answers, reading)
        start_audit(state, draft.view, size, again=again)
        if is_new or not sheet.exists():
            issue_sheet(state, "audit", state.audited_rows, file=AUDIT_SHEET)
        read, outside = take_answers(state, "audit", answers, reading, correct=correct)
        if listed(missed):
            take_missed(state, draft.view, missed, reading.crs if reading else None)
        _ask_again(opened, draft)
    return opened.as_run(read + _outside_notices(outside))


def _ask_again(opened: OpenRun, draft: Draft) -> None:
    """Write the sheet of the surprising answers, for another person. Without any, remove it."""
    if has_unread_answers(draft.state, opened.folder / SECOND_LOOK_SHEET):
        return
    rows = [row for row in draft.view.second_looks if row in draft.view.sampled]
    if rows or SECOND_LOOK_SHEET in present_sheets(draft.state):
        issue_sheet(draft.state, "audit", rows, file=SECOND_LOOK_SHEET)


def _refuse_sheets(state: RunState, answers: Vectors, reading: Reading | None) -> None:
    """Stop at a filled-in sheet, which cannot belong to a sample that is yet to be drawn."""
    for file in listed(answers):
        if read_answers(Path(file), state, reading or Reading()).rows:
            fix = "Map that area again, or leave out --answers for a new sample; the sheet is kept"
            raise InputError(
                file, "is the sheet of a review, or of an audit of other buildings", fix
            )


def _outside_notices(outside: list[Evidence]) -> list[Notice]:
    if not outside:
        return []
    examples = ", ".join(
        f"building {row + 1}" if row >= 0 else f"{mark.lat:.5f} {mark.lon:.5f}"
        for row, mark in outside[:NAMED_OUTSIDE]
    )
    if len(outside) > NAMED_OUTSIDE:
        examples += f" and {len(outside) - NAMED_OUTSIDE:,} more"
    return [notice("answers_outside_sample", count=len(outside), examples=examples)]
