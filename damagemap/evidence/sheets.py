"""Review and audit in files: sheets that go out, and answers that come back."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from damagemap.core.notices import Notice, notice
from damagemap.evidence.answer_files import FileAnswers, read_answers
from damagemap.evidence.files import replace_source
from damagemap.inputs.files import Reading, Vectors, listed
from damagemap.inputs.labels import Evidence
from damagemap.inputs.vectors.tables import plain
from damagemap.store.folder import REVIEW_SHEET
from damagemap.store.ledger import Action
from damagemap.store.state import RunState
from tiles.errors import InputError

Queue = Literal["review", "audit"]


class Sheet(BaseModel):
    """What a sheet asked, as the log keeps it."""

    name: str
    queue: Queue
    rows: list[int]
    versions: list[int]  # the imagery that each building was to be judged on


def issue_sheet(state: RunState, queue: Queue, rows: Sequence[int]) -> Sheet:
    """Record in the log which buildings a new sheet asks about, and on which imagery."""
    versions = state.assessment.findings.imagery_version[list(rows)].tolist()
    number = sum(sheet.queue == queue for sheet in _issued(state)) + 1
    sheet = Sheet(name=f"{queue} {number}", queue=queue, rows=list(rows), versions=versions)
    state.add(Action("sheet", facts={f"sheet:{sheet.name}": sheet.model_dump()}))
    return sheet


def take_answers(
    state: RunState, queue: Queue, files: Vectors, reading: Reading | None, *, correct: bool = False
) -> tuple[list[Notice], list[Evidence]]:
    """Record the answers in filled-in sheets or in graded layers.

    Returns what was read from each file that held answers, and a layer's other points.
    """
    read, unasked = [], []
    for file in listed(files):
        answers = read_answers(Path(file), state.assessment, reading or Reading())
        sheet = _sheet_for(state, queue, answers)
        others = [each for each in answers.evidence if each.row not in sheet.rows]
        if others and answers.is_sheet:
            cause = f"building {others[0].row + 1} is not in the sample"
            raise InputError(answers.path, cause, "Use this run's own sheet")
        asked = [each for each in answers.evidence if each.row in sheet.rows]
        for author in dict.fromkeys(mark.by for _, mark in asked):
            own = [each for each in asked if each.mark.by == author]
            _take_in(state, sheet, answers.path, own, correct=correct)
        if said := Counter(mark.status for _, mark in asked):
            counts = {status: said[status] for status in ("damaged", "intact", "unsure")}
            counts["intact"] += said["no_building"]
            values = {"file": answers.path.name, "count": len(asked), "asked": len(sheet.rows)}
            read.append(notice("answers_read", **values, **counts))
        unasked += others
    return read, unasked


def has_unread_answers(state: RunState, path: Path) -> bool:
    """Whether the sheet at `path` holds an answer that the log has never had from it."""
    if not path.exists():
        return False
    written = read_answers(path, state.assessment, Reading())
    key_start = f"{written.sheet_name} " if written.sheet_name else ""
    ever_said = {
        (row, mark.status)
        for row, mark in state.entries
        if (mark.file_key or "").startswith(key_start)
    }
    return any((row, mark.status) not in ever_said for row, mark in written.evidence)


def _take_in(
    state: RunState, sheet: Sheet, path: Path, answers: list[Evidence], *, correct: bool
) -> None:
    """Add one author's answers to the copy of the sheet that they gave before, or as a new one.

    A copy without a name is the same author's if it agrees on all that both have answered.
    """
    author, copies = answers[0].mark.by, defaultdict(list)
    for each in state.standing().values():
        is_of_sheet = (each.mark.file_key or "").startswith(f"{sheet.name} ")
        if is_of_sheet and plain(each.mark.by or "") == plain(author or ""):
            copies[str(each.mark.file_key)].append(each)
    said = {row: (mark.status, mark.grade) for row, mark in answers}

    def contradicted(key: str) -> list[int]:
        return [r for r, m in copies[key] if r in said and said[r] != (m.status, m.grade)]

    key = min(reversed(copies), key=lambda key: len(contradicted(key)), default=None)
    if key and contradicted(key) and not correct:
        if author:
            cause = f"{author} answered building {contradicted(key)[0] + 1} otherwise before"
            raise InputError(path, cause, "Give --correct; or another name in the column `by`")
        key = None
    kept = [each for each in copies[key] if each.row not in said] if key else []
    key = key or f"{sheet.name} copy {len(state.actions)}"
    version_of = dict(zip(sheet.rows, sheet.versions, strict=True))
    for row, mark in answers:
        others = [each for each in state.on_row(row).values() if each.file_key != key]
        stamped = mark._replace(
            source=sheet.queue,
            version=version_of[row],
            observed=state.observed(row, version_of[row]),
            turn=max((each.turn for each in others), default=0),
        )
        kept.append(Evidence(row, stamped))
    replace_source(state, key, {"name": path.name, "location": None}, kept)


def _issued(state: RunState) -> list[Sheet]:
    """Return the sheets in the log, from the last."""
    return [Sheet(**value) for key, value in state.facts.items() if key.startswith("sheet:")][::-1]


def _sheet_for(state: RunState, queue: Queue, answers: FileAnswers) -> Sheet:
    """Return the sheet that these answers belong to. A layer answers the present one."""
    sheets = sorted(_issued(state), key=lambda sheet: sheet.queue != queue)
    rows = sampled = state.audited_rows
    if answers.is_sheet:
        rows = answers.rows
        found = [each for each in sheets if each.name == answers.sheet_name]
        found += [each for each in sheets if set(rows) <= set(each.rows)]
    elif queue == "audit":
        versions = state.assessment.findings.imagery_version[sampled].tolist()
        found = [s for s in sheets if (s.queue, s.rows, s.versions) == (queue, sampled, versions)]
    else:
        own = state.folder / REVIEW_SHEET
        rows = read_answers(own, state.assessment, Reading()).rows if own.exists() else []
        found = [each for each in sheets if (each.queue, each.rows) == (queue, rows)]
    if not found:  # a sheet may be older than the log
        if rows and set(rows) <= set(sampled):
            found = [issue_sheet(state, "audit", sampled)]
        elif queue == "audit":
            fix = "Use this run's own sheet; leave out --answers to write it"
            raise InputError(answers.path, "is not a sheet of this run's audit", fix)
        else:
            found = [issue_sheet(state, queue, [r for r in rows if 0 <= r < len(state.assessment)])]
    if found[0].queue != queue:
        fix = f"Give it to `damagemap {found[0].queue} --answers`"
        raise InputError(answers.path, f"is the sheet of the {found[0].queue}", fix)
    return found[0]
