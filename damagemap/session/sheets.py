"""Review and audit in files: sheets that go out, and answers that come back."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from damagemap.core.notices import Notice, notice
from damagemap.inputs.files import Reading, Vectors, listed
from damagemap.inputs.labels import Evidence
from damagemap.outputs.answer_page import write_answer_page
from damagemap.outputs.spreadsheet import write_csv
from damagemap.run.answer_sheet import (
    FileAnswers,
    Queue,
    Sheet,
    blank_sheet,
    issue_sheet,
    issued_sheets,
    read_answers,
    sheet_of,
    take_in_answers,
)
from damagemap.run.evidence.ledger import Ledger
from damagemap.session.open_run import OpenRun
from tiles.errors import InputError


def write_sheet(
    opened: OpenRun, queue: Queue, rows: Sequence[int], path: Path, *, photos: bool = False
) -> None:
    """Write a sheet that asks about these buildings, and its page with pictures beside it."""
    with opened.recording() as ledger:
        sheet = issue_sheet(ledger, opened.assessment, queue, rows)
    table, page = blank_sheet(opened.assessment.buildings, sheet), path.with_suffix(".html")
    page.unlink(missing_ok=True)
    write_csv(table, path)
    if opened.scenes and rows:
        write_answer_page(page, opened.view.summary, sheet, table, opened.scenes, photos=photos)


def take_answers(
    opened: OpenRun, queue: Queue, files: Vectors, reading: Reading | None, own_sheet: Path
) -> tuple[list[Notice], list[Evidence]]:
    """Record the answers in filled-in sheets or in graded layers, all of them or none.

    A layer answers the run's `own_sheet`. Returns what was read from each file that held
    answers, and a layer's other points.
    """
    given = [read_answers(Path(f), opened.assessment, reading or Reading()) for f in listed(files)]
    read, unasked = [], []
    with opened.recording() as ledger:
        for answers in given:
            sheet = _sheet_for(ledger, opened, queue, answers, own_sheet)
            others = [each for each in answers.evidence if each.row not in sheet.rows]
            if others and answers.is_sheet:
                cause = f"building {others[0].row + 1} is not in the sample"
                raise InputError(answers.path, cause, "Use this run's own sheet")
            take_in_answers(ledger, opened.folder, opened.assessment, sheet, answers)
            said = Counter(mark.status for row, mark in answers.evidence if row in sheet.rows)
            if said:
                counts = {status: said[status] for status in ("damaged", "intact", "unsure")}
                counts["intact"] += said["no_building"]
                values = {
                    "file": answers.path.name,
                    "count": said.total(),
                    "asked": len(sheet.rows),
                }
                read.append(notice("answers_read", **values, **counts))
            unasked += others
    return read, unasked


def has_unread_answers(opened: OpenRun, path: Path) -> bool:
    """Whether the sheet at `path` holds an answer that the log has never had from it."""
    if not path.exists():
        return False
    written = read_answers(path, opened.assessment, Reading())
    key_start = f"{written.sheet_name} " if written.sheet_name else ""
    ever_said = {
        (row, mark.status)
        for row, mark in opened.view.ledger.entries
        if (mark.file_key or "").startswith(key_start)
    }
    return any((row, mark.status) not in ever_said for row, mark in written.evidence)


def _sheet_for(
    ledger: Ledger, opened: OpenRun, queue: Queue, answers: FileAnswers, own_sheet: Path
) -> Sheet:
    """Return the sheet that these answers belong to. Earlier releases did not log theirs."""
    sampled = (ledger.facts.get("audit") or {}).get("rows", [])
    if answers.is_sheet:
        sheet, rows = sheet_of(ledger, answers, queue), answers.rows
    elif queue == "audit":
        asking = [s for s in issued_sheets(ledger, queue) if s.rows == sampled]
        versions = opened.assessment.findings.imagery_version[sampled].tolist()
        sheet, rows = next((s for s in asking if s.versions == versions), None), sampled
    else:
        rows = (
            read_answers(own_sheet, opened.assessment, Reading()).rows if own_sheet.exists() else []
        )
        sheet = next((s for s in issued_sheets(ledger, queue)[::-1] if s.rows == rows), None)
    if sheet is None:
        is_of_audit = bool(rows) and set(rows) <= set(sampled)
        if queue == "audit" and not is_of_audit:
            fix = "Use this run's own sheet; leave out --answers to write it"
            raise InputError(answers.path, "is not a sheet of this run's audit", fix)
        rows = (
            sampled if is_of_audit else [row for row in rows if 0 <= row < len(opened.assessment)]
        )
        sheet = issue_sheet(ledger, opened.assessment, "audit" if is_of_audit else queue, rows)
    if sheet.queue != queue:
        fix = f"Give it to `damagemap {sheet.queue} --answers`"
        raise InputError(answers.path, f"is the sheet of the {sheet.queue}", fix)
    return sheet
