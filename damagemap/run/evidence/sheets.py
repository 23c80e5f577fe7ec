"""Review and audit in files: sheets that go out, and answers that come back."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import compress, starmap
from pathlib import Path

from damagemap.core.notices import Notice, receipt
from damagemap.core.status import Grade, Question
from damagemap.inputs.files import Reading, Vectors, listed
from damagemap.inputs.labels import Evidence
from damagemap.inputs.marks import Mark
from damagemap.inputs.vectors.tables import plain
from damagemap.results.looks.contact_sheets import GROUP, was_looked_at
from damagemap.results.store.sheets import Queue, Sheet, issue_sheet, issued_sheets
from damagemap.results.store.state import RunState
from damagemap.run.evidence.answer_files import FileAnswers, read_answers
from damagemap.run.evidence.files import replace_source
from tiles.errors import InputError

UNSEEN = "set aside, as a building that plainly differs went unnoticed"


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
        line_of = {row: line for line, row in enumerate(rows)}
        asked = [each for each in answers.evidence if each.row in line_of]
        others = [each for each in answers.evidence if each.row not in line_of]
        if others and answers.rows is not None:
            cause = f"building {others[0].row + 1} is not in the sample"
            raise InputError(answers.path, cause, "Use this run's own sheet")
        used, left_out = 0, answers.left_out + Counter({"not asked about": len(others)})
        for author in dict.fromkeys(mark.by for _, mark in asked):
            own = [each for each in asked if each.mark.by == author]
            stamped = _as_asked(state, sheet, line_of, own)
            new = _take_in(state, sheet, answers.path, stamped, correct=correct) if stamped else []
            used += sum(mark.used for _, mark in new)
            left_out["only a check"] += len(own) - len(stamped)
            left_out[UNSEEN] += sum(not mark.used for _, mark in stamped)
        known = len(answers.evidence) - used - (left_out - answers.left_out).total()
        receipts.append(receipt(answers.path.name, used, known, left_out))
        unasked += others
    return receipts, unasked


def has_answers(receipts: Sequence[Notice]) -> bool:
    values = [each.values for each in receipts]
    return any(each["used"] + each["known"] or UNSEEN in each["reasons"] for each in values)


def has_unread_answers(state: RunState, path: Path) -> bool:
    """Whether the sheet at `path` holds an answer that the log has never had from it."""
    if not path.exists():
        return False
    written = read_answers(path, state, Reading())
    key_start = f"{written.sheet.name} " if written.sheet else ""
    of_sheet = (each for each in state.entries if (each.mark.file_key or "").startswith(key_start))
    ever_said = {(row, mark.status) for row, mark in of_sheet}
    checks = set(compress(written.sheet.rows, written.sheet.expected)) if written.sheet else ()
    return any((r, m.status) not in ever_said and r not in checks for r, m in written.evidence)


def _as_asked(
    state: RunState, sheet: Sheet, line_of: Mapping[int, int], answers: list[Evidence]
) -> list[Evidence]:
    """Stamp one author's answers with how they were asked. A contact sheet's checks drop out."""
    author, chances = answers[0].mark.by, dict(enumerate(sheet.chances))
    expected, groups = dict(enumerate(sheet.expected)), defaultdict(list)
    for row, mark in answers:
        groups[line_of[row] // GROUP].append((expected.get(line_of[row]), mark.status))
    # From someone who only ever says "damaged" or "intact", those words are no grades.
    said = [*answers, *(each for each in state.entries if each.mark.is_answer)]
    grades = {mark.grade for _, mark in said if mark.by == author}
    is_grading = bool(grades & {Grade.DESTROYED, Grade.POSSIBLY_DAMAGED})
    stamped = []
    for row, mark in answers:
        line = line_of[row]
        asked = mark._replace(
            source=sheet.queue,
            grade=mark.grade if is_grading else Grade.UNKNOWN,
            version=sheet.versions[line],
            observed=state.observed(row, sheet.versions[line]),
            chance=chances.get(line) or (state.audit.get(row) if sheet.queue == "audit" else None),
            used=was_looked_at(groups[line // GROUP]),
        )
        stamped += [] if expected.get(line) else [Evidence(row, asked)]
    return stamped


def _take_in(
    state: RunState,
    sheet: Sheet,
    path: Path,
    answers: list[Evidence],
    *,
    correct: bool,
) -> list[Evidence]:
    """Add one author's answers to the copy of the sheet that they gave before, or as a new one.

    A copy without a name is the same author's if it agrees on all that both have answered.
    Returns the answers that are new.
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
        kept.append(Evidence(row, mark._replace(turn=max((m.turn for m in others), default=0))))
    return replace_source(state, key, {"name": path.name, "location": None}, kept)[0]


def _differ(one: Mark, other: Mark) -> bool:
    grades = {one.grade, other.grade} - {Grade.UNKNOWN}
    return one.status != other.status or len(grades) > 1


def _sheet_for(state: RunState, queue: Queue | None, answers: FileAnswers) -> Sheet:
    """Return the sheet that these answers belong to. A layer answers the present one."""
    sheets = sorted(issued_sheets(state), key=lambda sheet: sheet.queue == queue)[::-1]
    rows, sampled = answers.rows, list(state.audit)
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
            found = [issue_sheet(state, "audit", list(starmap(Question, state.audit.items())))]
        elif queue == "audit":
            fix = "Use this run's own sheet; leave out --answers to write it"
            raise InputError(answers.path, "is not a sheet of this run's audit", fix)
        else:
            found = [issue_sheet(state, "review", list(map(Question, rows or [])))]
    if queue not in (None, found[0].queue):
        fix = f"Give it to `damagemap {found[0].queue} --answers`"
        raise InputError(answers.path, f"is the sheet of the {found[0].queue}", fix)
    return found[0]
