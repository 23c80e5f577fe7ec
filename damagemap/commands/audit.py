"""`audit`: check a random sample by eye."""

from pathlib import Path

from damagemap.core.fingerprints import file_fingerprint
from damagemap.core.notices import Notice, notice
from damagemap.inputs.files import Reading, Vectors, listed
from damagemap.inputs.labels import Evidence
from damagemap.run.answer_sheet import read_answers
from damagemap.run.audit.sample import FEWEST_ANSWERS, USUAL_SIZE
from damagemap.run.folder import AUDIT_SHEET, SECOND_LOOK_SHEET, Run, open_run
from damagemap.session.ground import take_missed, write_squares
from damagemap.session.open_run import OpenRun
from damagemap.session.sheets import has_unread_answers, take_answers, write_sheet
from tiles.errors import InputError

NAMED_OUTSIDE = 20


def audit(
    run: str | Path,
    answers: Vectors = None,
    *,
    size: int = USUAL_SIZE,
    again: bool = False,
    reading: Reading | None = None,
    missed: Vectors = None,
) -> Run:
    """Draw the run's audit sample if it has none, take in any answers, and update the outputs.

    `again` draws a new sample, as after imagery that shows new damage. Earlier answers stay.
    `missed` holds the damaged buildings without an outline on all the squares of
    audit-squares.geojson, or is "none".
    """
    if size < FEWEST_ANSWERS:
        fix = "Audit more buildings; 200 work well"
        raise InputError("--size", f"is under {FEWEST_ANSWERS}", fix)
    opened = OpenRun(open_run(run).folder)
    sheet = opened.folder / AUDIT_SHEET
    if opened.view.audit is None or again:
        _refuse_sheets(opened, answers, reading)
        opened.start_audit(size, again=again)
        if sheet.exists():
            sheet.replace(sheet.with_stem(f"audit-superseded-{file_fingerprint(sheet)[:8]}"))
    else:
        opened.start_audit(size)  # an earlier release's sample has no squares yet
    write_squares(opened)
    if not sheet.exists():
        write_sheet(opened, "audit", opened.view.ledger.facts["audit"]["rows"], sheet)
    read, outside = take_answers(opened, "audit", answers, reading, sheet)
    if listed(missed):
        take_missed(opened, missed, reading.crs if reading else None)
    _ask_again(opened)
    return opened.publish(notices=read + _outside_notices(outside))


def _ask_again(opened: OpenRun) -> None:
    """Write the sheet of the surprising answers, for another person. Without any, remove it."""
    sheet, view = opened.folder / SECOND_LOOK_SHEET, opened.view
    if has_unread_answers(opened, sheet):
        return
    if rows := [row for row in view.second_looks if row in view.sampled]:
        write_sheet(opened, "audit", rows, sheet)
    else:
        sheet.unlink(missing_ok=True)
        sheet.with_suffix(".html").unlink(missing_ok=True)


def _refuse_sheets(opened: OpenRun, answers: Vectors, reading: Reading | None) -> None:
    """Stop at a filled-in sheet, which cannot belong to a sample that is yet to be drawn."""
    for file in listed(answers):
        if read_answers(Path(file), opened.assessment, reading or Reading()).is_sheet:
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
