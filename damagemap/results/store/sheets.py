"""The sheets of questions that have gone out, as the log keeps them."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel

from damagemap.core.status import Answer, Question
from damagemap.results.store.folder import SHEETS
from damagemap.results.store.ledger import Action
from damagemap.results.store.state import RunState

Queue = Literal["review", "audit"]


class Sheet(BaseModel):
    """What a sheet asked."""

    name: str
    queue: Queue
    rows: list[int]  # as it lists them: each building's id, less 1
    versions: list[int]  # the imagery that each building was to be judged on
    chances: list[float | None] = []  # these two as in Question
    expected: list[Answer | None] = []
    alike: bool = False  # it is a contact sheet
    lang: str | None = None
    map_key: str | None = None  # of those ids, once the buildings were numbered anew
    photos: bool = False
    for_volunteer: bool = False
    file: str | None = None  # in the run's folder


def issue_sheet(state: RunState, queue: Queue, questions: Sequence[Question], **more: Any) -> Sheet:
    """Record what a new sheet asks, and on which imagery."""
    rows = [each.row for each in questions]
    chances, expected = [q.chance for q in questions], [q.expected for q in questions]
    name = f"{queue} {sum(sheet.queue == queue for sheet in issued_sheets(state)) + 1}"
    versions = state.assessment.findings.imagery_version[rows].tolist()
    asked = {"rows": rows, "versions": versions, "chances": chances, "expected": expected}
    sheet = Sheet(name=name, queue=queue, **asked, **more)
    state.add(Action("sheet", facts={f"sheet:{name}": sheet.model_dump()}))
    return sheet


def rows_handed_out(state: RunState) -> set[int]:
    """Return the buildings on the audit's sheet and on volunteers' sheets."""
    sheets = (each for each in issued_sheets(state) if each.for_volunteer and not each.map_key)
    return {row for sheet in sheets for row in sheet.rows}.union(state.audit)


def issued_sheets(state: RunState) -> list[Sheet]:
    """Return the sheets in the log, from the first."""
    return [Sheet(**value) for key, value in state.facts.items() if key.startswith("sheet:")]


def present_sheets(state: RunState) -> dict[str, Sheet]:
    """Return the sheet that each of the run's files holds."""
    latest = {sheet.file: sheet for sheet in issued_sheets(state)}
    return {file: latest[file] for file in SHEETS if file in latest and latest[file].rows}
