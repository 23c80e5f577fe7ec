"""`audit`: check a random sample by eye."""

from itertools import starmap
from pathlib import Path
from typing import Any

from damagemap.commands.requests import Audit, RunFolder
from damagemap.core.notices import Notice, notice, some
from damagemap.core.status import Question
from damagemap.inputs.files import Reading, Vectors, listed
from damagemap.inputs.labels import Evidence
from damagemap.results.store.folder import AUDIT_SHEET
from damagemap.results.store.sheets import issue_sheet
from damagemap.results.store.state import RunState
from damagemap.run.evidence.answer_files import read_answers
from damagemap.run.evidence.auditing import start_audit, take_missed
from damagemap.run.evidence.sheets import take_answers
from damagemap.run.open_run import OpenRun
from damagemap.run.run import Run
from tiles.errors import InputError


def audit(run: RunFolder, answers: Vectors = None, **options: Any) -> Run:
    """Draw the run's audit sample if it has none, take in any answers, and update the outputs.

    `again` draws a new sample, as after imagery that shows new damage. Earlier answers stay.
    `missed` holds the damaged buildings without an outline on all the squares of
    audit-squares.geojson, or is "none".
    With `correct`, answers replace their author's earlier ones.
    """
    asked = Audit.of(answers=answers, **options)
    opened, reading = OpenRun(run, asked.machine), asked.reading
    sheet = opened.folder / AUDIT_SHEET
    with opened.command() as draft:
        state = draft.state
        if is_new := start_audit(state, draft.view, asked.size, again=asked.again):
            _refuse_sheets(state, asked.answers, reading)
        if is_new or not sheet.exists():
            questions = list(starmap(Question, state.audit.items()))
            issue_sheet(state, "audit", questions, file=AUDIT_SHEET, lang=asked.lang)
        read, outside = take_answers(state, "audit", asked.answers, reading, correct=asked.correct)
        take_missed(state, draft.view, asked.missed, reading.crs)
    return opened.as_run(read + _outside_notices(outside))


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
    names = [f"building {r + 1}" if r >= 0 else f"{m.lat:.5f} {m.lon:.5f}" for r, m in outside]
    return [notice("answers_outside_sample", count=len(outside), examples=some(names))]
