"""The sheets of questions that have gone out, as the log keeps them."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel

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
    map_key: str | None = None  # of those ids, once the buildings were numbered anew
    photos: bool = False
    file: str | None = None  # in the run's folder


def issue_sheet(state: RunState, queue: Queue, rows: Sequence[int], **more: Any) -> Sheet:
    """Record which buildings a new sheet asks about, and on which imagery."""
    versions = state.assessment.findings.imagery_version[list(rows)].tolist()
    name = f"{queue} {sum(sheet.queue == queue for sheet in issued_sheets(state)) + 1}"
    sheet = Sheet(name=name, queue=queue, rows=list(rows), versions=versions, **more)
    state.add(Action("sheet", facts={f"sheet:{name}": sheet.model_dump()}))
    return sheet


def issued_sheets(state: RunState) -> list[Sheet]:
    """Return the sheets in the log, from the first."""
    return [Sheet(**value) for key, value in state.facts.items() if key.startswith("sheet:")]


def present_sheets(state: RunState) -> dict[str, Sheet]:
    """Return the sheet that each of the run's files holds."""
    latest = {sheet.file: sheet for sheet in issued_sheets(state)}
    return {file: latest[file] for file in SHEETS if file in latest and latest[file].rows}
