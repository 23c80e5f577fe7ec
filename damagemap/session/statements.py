"""What a person says in the viewer, and the rules that turn it into an action in the log."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import shapely

from damagemap.core.status import Grade
from damagemap.inputs.labels import MARK_TOLERANCE_M, Evidence, rows_at, snap_distance_m
from damagemap.inputs.marks import Answer, Mark, Origin, points_of
from damagemap.run.assessment import Assessment
from damagemap.run.evidence import speaking
from damagemap.run.evidence.ledger import Ledger
from damagemap.run.evidence.speaking import Change, OnBuilding, Speaker
from tiles.errors import InputError
from tiles.grid import LONLAT, reproject


class Click(NamedTuple):
    """A mark at a place on the map."""

    lon: float
    lat: float
    status: Answer | None  # None takes the mark away
    grade: str | None = None
    source: Origin = "mark"
    toggle: bool = False  # a second click of the same kind takes the mark away
    undoes: str | None = None  # what this person's mark must still be: a status, or "removal"


class Reply(NamedTuple):
    """An answer about a building, by its id."""

    building_id: int
    status: Answer | None  # None takes the answer back
    grade: str | None = None
    look: int = 0  # as it was handed out
    imagery_version: int | None = None  # of the picture that was shown


def building_rows(assessment: Assessment, lonlat: Sequence[Sequence[float]]) -> list[int]:
    """Return the building at each place, or -1."""
    reach_m = snap_distance_m(has_footprints=assessment.record.has_footprints)
    return list(rows_at(lonlat, assessment.buildings, reach_m).tolist())


def record_clicks(
    ledger: Ledger, assessment: Assessment, imaged: Any, speaker: Speaker, clicks: Sequence[Click]
) -> list[Click]:
    """Record the clicks as one action. Returns, for each, the click that would reverse it.

    A mark may lie on no building, because footprints are often incomplete; but it must lie within
    `imaged`, the imagery's outline.
    """
    changes: dict[object, Change] = {}
    reversals = []
    rows = building_rows(assessment, [(click.lon, click.lat) for click in clicks])
    for click, row in zip(clicks, rows, strict=True):
        new = _as_mark(assessment, row, click.status, click.grade, click.source)
        if row < 0:
            new = new._replace(lon=click.lon, lat=click.lat)
        marks = ledger.on_row(row) if row >= 0 else _loose_marks_near(ledger, assessment, new)
        is_imaged = imaged.intersects(reproject(shapely.Point(new.lon, new.lat), LONLAT, LONLAT))
        if row < 0 and not marks and not is_imaged:
            raise InputError("The mark", "lies off the imagery", "Click on a building")
        change, reversal = _click(marks, Evidence(row, new), click, speaker)
        changes[row if row >= 0 else click] = change
        reversals.append(reversal)
    kind = "review" if any(click.source == "review" for click in clicks) else "mark"
    speaking.record_changes(ledger, kind, speaker, list(changes.values()))
    return reversals


def record_replies(
    ledger: Ledger,
    assessment: Assessment,
    speaker: Speaker,
    source: Origin,
    replies: Sequence[Reply],
) -> None:
    """Record the replies as one action."""
    if len({reply.building_id for reply in replies}) < len(replies):
        raise InputError("The answers", "name a building twice", "Give one for each")
    sampled = (ledger.facts.get("audit") or {}).get("rows", [])
    changes = []
    for reply in replies:
        name, row = f"Building {reply.building_id}", reply.building_id - 1
        if not 0 <= row < len(assessment):
            raise InputError(name, "is not in this map", "Reload the page")
        marks = ledger.on_row(row)
        was_audited = any(mark.source == "audit" for mark in marks.values())
        if source == "audit" and row not in sampled and not was_audited:
            raise InputError(
                name, "is not in the sample", "Answer only those that the audit asks about"
            )
        new = _as_mark(assessment, row, reply.status, reply.grade, source, reply.imagery_version)
        new = new._replace(look=reply.look)
        if reply.status:
            changes.append(speaking.give(marks, Evidence(row, new), speaker))
        else:
            changes.append(Change([], list(speaking.removable_marks(marks, new, speaker))))
    speaking.record_changes(ledger, source, speaker, changes)


def _click(
    marks: OnBuilding, new: Evidence, click: Click, speaker: Speaker
) -> tuple[Change, Click]:
    """Decide whether a click gives a mark or takes one away. Also returns its reversal."""
    own = next(iter(speaking.own_marks(marks, new.mark, speaker).values()), None)
    if click.undoes and click.undoes != (own.status if own else "removal"):
        raise InputError("The mark", "was changed elsewhere since", "Click it to change it")
    removable = speaking.removable_marks(marks, new.mark, speaker)
    shown = own or next(iter(removable.values()), None)
    is_repeat = shown and shown.version == new.mark.version and speaking.repeats(shown, new.mark)
    if click.status is None or (click.toggle and is_repeat):
        change, before, undoes = Change([], list(removable)), shown, "removal"
    else:
        change, before, undoes = speaking.give(marks, new, speaker), own, click.status
    status, grade = (before.status, Grade(before.grade).key) if before else (None, None)
    return change, Click(new.mark.lon, new.mark.lat, status, grade, click.source, undoes=undoes)


def _as_mark(
    assessment: Assessment,
    row: int,
    status: Answer | None,
    grade_key: str | None,
    source: Origin,
    imagery_version: int | None = None,
) -> Mark:
    """Make a mark on a building, stamped with the imagery that the person saw it on."""
    grade = Grade.of(grade_key)
    if status != ("damaged" if grade >= Grade.DAMAGED else "intact"):
        grade = Grade.UNKNOWN
    lon, lat, latest = 0.0, 0.0, assessment.record.imagery_version
    if row >= 0:
        lon, lat = assessment.buildings.lonlat[row].tolist()
        latest = int(assessment.findings.imagery_version[row])
    version = min(imagery_version or latest, latest)
    observed = assessment.observed(row, version) if row >= 0 else assessment.record.date_of(version)
    return Mark(lon, lat, status or "unsure", source, grade, observed, version=version)


def _loose_marks_near(ledger: Ledger, assessment: Assessment, new: Mark) -> dict[int, Mark]:
    """Return the marks on no building that lie so near that they mean the same one."""
    loose, grid = ledger.on_row(-1), assessment.buildings.grid
    here, *others = grid.to_pixels(points_of([new, *loose.values()]), LONLAT)
    distances_m = shapely.distance(here, others) * grid.resolution_m if others else ()
    return {
        number: mark
        for (number, mark), distance_m in zip(loose.items(), distances_m, strict=True)
        if distance_m <= 2 * MARK_TOLERANCE_M
    }
