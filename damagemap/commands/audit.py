"""`audit`: check a random sample by eye."""

from pathlib import Path

from damagemap.inputs.files import Reading, Vectors, listed
from damagemap.inputs.labels import Evidence
from damagemap.outputs.publish import republish
from damagemap.outputs.spreadsheet import write_csv
from damagemap.run.answer_sheet import blank_sheet, read_answers
from damagemap.run.audit.store import FEWEST_ANSWERS, SHEET, USUAL_SIZE, AuditStore
from damagemap.run.folder import Run, exclusive, open_run
from damagemap.run.layers import load_map
from damagemap.session.answers import Speaker, give
from tiles.errors import InputError

NAMED_OUTSIDE = 20


def audit(
    run: str | Path,
    answers: Vectors = None,
    *,
    size: int = USUAL_SIZE,
    reading: Reading | None = None,
) -> Run:
    """Draw the run's audit sample if it has none, take in any answers, and update the outputs."""
    folder = open_run(run).folder
    if size < FEWEST_ANSWERS:
        raise InputError(
            "--size", f"is under {FEWEST_ANSWERS}", "Audit more buildings; 200 work well"
        )
    with exclusive(folder):
        damage_map = load_map(folder)
        store = AuditStore(folder, damage_map)
        given = read_answers(answers, damage_map, reading)
        if given.is_sheet and not store.sample():
            cause = "is the sheet of an audit of other buildings, or of earlier imagery"
            raise InputError(
                listed(answers)[0],
                cause,
                (
                    "Map that area again, or leave out --answers to draw a new sample; the "
                    "sheet is kept"
                ),
            )
        store.draw(size, damage_map.record.settings.seed)
        rows = [row for row, _ in store.sample()]
        if not (folder / SHEET).exists():
            write_csv(blank_sheet(damage_map.buildings, rows), folder / SHEET)
        asked = set(rows)
        outside = [each for each in given.evidence if each.row not in asked]
        if outside and given.is_sheet:
            raise InputError(
                listed(answers)[0],
                f"building {outside[0].row + 1} is not in the sample",
                "Use this run's own sheet",
            )
        with store.editing() as sampled:
            for row, mark in given.evidence:
                if row in sampled:
                    answer = mark._replace(
                        source="audit", file=None, version=damage_map.record.imagery_version
                    )
                    sampled[row][:] = give(sampled[row], answer, Speaker())
        return republish(folder, damage_map, notices=_outside_notices(outside))


def _outside_notices(outside: list[Evidence]) -> list[str]:
    if not outside:
        return []
    named = (
        f"building {row + 1}" if row >= 0 else f"{mark.lat:.5f} {mark.lon:.5f}"
        for row, mark in outside[:NAMED_OUTSIDE]
    )
    more = f" and {len(outside) - NAMED_OUTSIDE:,} more" * (len(outside) > NAMED_OUTSIDE)
    return [
        (
            f"Answers outside the audit's sample, and so not used: {len(outside):,} "
            f"({', '.join(named)}{more}). To map them, give the file to `update --marks`."
        )
    ]
