"""Review and audit in files: sheets that go out, and answers that come back."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from damagemap.core.notices import Notice, receipt
from damagemap.core.status import Grade
from damagemap.inputs.files import Reading, Vectors, listed
from damagemap.inputs.labels import Evidence
from damagemap.inputs.marks import Mark
from damagemap.inputs.vectors.tables import plain
from damagemap.results.store.sheets import Queue, Sheet, issue_sheet, issued_sheets
from damagemap.results.store.state import RunState
from damagemap.run.evidence.answer_files import FileAnswers, read_answers
from damagemap.run.evidence.files import replace_source
from tiles.errors import InputError


def take_answers(
    state: RunState,
    queue: Queue | None,
    files: Vectors,
    reading: Reading | None,
    *,
    correct: bool = False,
) -> tuple[list[Notice], list[Evidence]]:
    """Record the answers in filled-in sheets or in graded layers. A sheet names its own `queue`.

    Returns a receipt for each file, and a layer's other points.
    """
    receipts, unasked = [], []
    for file in listed(files):
        answers = read_answers(Path(file), state, reading or Reading())
        sheet = _sheet_for(state, queue, answers)
        rows = state.building_ids.rows(sheet.rows, sheet.map_key).tolist()
        version_of = dict(zip(rows, sheet.versions, strict=True))
        asked = [each for each in answers.evidence if each.row in version_of]
        others = [each for each in answers.evidence if each.row not in version_of]
        if others and answers.rows is not None:
            cause = f"building {others[0].row + 1} is not in the sample"
            raise InputError(answers.path, cause, "Use this run's own sheet")
        used = 0
        for author in dict.fromkeys(mark.by for _, mark in asked):
            own = [each for each in asked if each.mark.by == author]
            used += _take_in(state, sheet, version_of, answers.path, own, correct=correct)
        left_out = answers.left_out + Counter({"not asked about": len(others)})
        receipts.append(receipt(answers.path.name, used, len(asked) - used, left_out))
        unasked += others
    return receipts, unasked


def has_answers(receipts: Sequence[Notice]) -> bool:
    return any(each.values["used"] + each.values["known"] for each in receipts)


def has_unread_answers(state: RunState, path: Path) -> bool:
    """Whether the sheet at `path` holds an answer that the log has never had from it."""
    if not path.exists():
        return False
    written = read_answers(path, state, Reading())
    key_start = f"{written.sheet.name} " if written.sheet else ""
    ever_said = {
        (row, mark.status)
        for row, mark in state.entries
        if (mark.file_key or "").startswith(key_start)
    }
    return any((row, mark.status) not in ever_said for row, mark in written.evidence)


def _take_in(
    state: RunState,
    sheet: Sheet,
    version_of: Mapping[int, int],
    path: Path,
    answers: list[Evidence],
    *,
    correct: bool,
) -> int:
    """Add one author's answers to the copy of the sheet that they gave before, or as a new one.

    A copy without a name is the same author's if it agrees on all that both have answered.
    Returns how many answers are new.
    """
    author, copies = answers[0].mark.by, defaultdict(list)
    for each in state.standing().values():
        is_of_sheet = (each.mark.file_key or "").startswith(f"{sheet.name} ")
        if is_of_sheet and plain(each.mark.by or "") == plain(author or ""):
            copies[str(each.mark.file_key)].append(each)
    said = {row: mark for row, mark in answers if row >= 0}

    def contradicted(key: str) -> list[int]:
        return [r for r, m in copies[key] if r in said and _differ(said[r], m)]

    key = min(reversed(copies), key=lambda key: len(contradicted(key)), default=None)
    if key and contradicted(key) and not correct:
        if author:
            cause = f"{author} answered building {contradicted(key)[0] + 1} otherwise before"
            raise InputError(path, cause, "Give --correct; or another name in the column `by`")
        key = None
    kept = [each for each in copies[key] if each.row not in said] if key else []
    key = key or f"{sheet.name} copy {len(state.actions)}"
    for row, mark in answers:
        others = [each for each in state.on_row(row).values() if each.file_key != key]
        stamped = mark._replace(
            source=sheet.queue,
            version=version_of[row],
            observed=state.observed(row, version_of[row]),
            turn=max((each.turn for each in others), default=0),
        )
        kept.append(Evidence(row, stamped))
    return len(replace_source(state, key, {"name": path.name, "location": None}, kept)[0])


def _differ(one: Mark, other: Mark) -> bool:
    grades = {one.grade, other.grade} - {Grade.UNKNOWN}
    return one.status != other.status or len(grades) > 1


def _sheet_for(state: RunState, queue: Queue | None, answers: FileAnswers) -> Sheet:
    """Return the sheet that these answers belong to. A layer answers the present one."""
    sheets = sorted(issued_sheets(state), key=lambda sheet: sheet.queue == queue)[::-1]
    rows, sampled = answers.rows, state.audited_rows
    if rows is not None:
        found = [answers.sheet] if answers.sheet else []
        found += [each for each in sheets if not each.map_key and set(rows) <= set(each.rows)]
    elif queue == "audit":
        versions = state.assessment.findings.imagery_version[rows := sampled].tolist()
        found = [s for s in sheets if (s.queue, s.rows, s.versions) == (queue, sampled, versions)]
    else:
        found = [each for each in sheets if each.queue == queue]
    if not found:  # a sheet may be older than the log
        if rows and set(rows) <= set(sampled):
            found = [issue_sheet(state, "audit", sampled)]
        elif queue == "audit":
            fix = "Use this run's own sheet; leave out --answers to write it"
            raise InputError(answers.path, "is not a sheet of this run's audit", fix)
        else:
            found = [issue_sheet(state, "review", rows or [])]
    if queue not in (None, found[0].queue):
        fix = f"Give it to `damagemap {found[0].queue} --answers`"
        raise InputError(answers.path, f"is the sheet of the {found[0].queue}", fix)
    return found[0]
