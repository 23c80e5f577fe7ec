"""What a person says in the viewer, and the rules that turn it into an action in the log."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import shapely

from damagemap.core.status import Answer, Grade
from damagemap.inputs.labels import (
    MARK_TOLERANCE_M,
    Evidence,
    rows_at,
    snap_distance_m,
)
from damagemap.inputs.marks import Mark, Origin, points_of
from damagemap.results.looks.contact_sheets import was_looked_at
from damagemap.results.store.state import RunState
from damagemap.run.evidence import conflicts
from damagemap.run.evidence.conflicts import Change, OnBuilding, Speaker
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


class Reply(NamedTuple):
    """An answer about a building, by its id."""

    building_id: int
    status: Answer | None  # None takes the answer back
    grade: str | None = None
    look: int = 0  # as it was handed out
    imagery_version: int | None = None  # of the picture that was shown
    map_key: str | None = None  # of its id; the run may have been mapped again since
    chance: float | None = None  # these two as in its Question
    expected: Answer | None = None


def building_rows(
    state: RunState, lonlat: Sequence[Sequence[float]], *, dismissed: bool = False
) -> list[int]:
    """Return the building at each place, or -1. With `dismissed`, also one that is none."""
    reach_m = snap_distance_m(has_footprints=state.spec.has_footprints)
    buildings = state.assessment.buildings
    buildings = buildings.without(state.retired) if dismissed else state.present(buildings)
    return list(rows_at(lonlat, buildings, reach_m).tolist())


def record_clicks(state: RunState, imaged: Any, speaker: Speaker, clicks: Sequence[Click]) -> None:
    """Record the clicks as one action.

    A mark may lie on no building, because footprints are often incomplete; but it must lie within
    `imaged`, the imagery's outline.
    """
    changes: dict[object, Change] = {}
    takes_back = all(click.status in (None, "no_building") for click in clicks)
    rows = building_rows(state, [(click.lon, click.lat) for click in clicks], dismissed=takes_back)
    for click, row in zip(clicks, rows, strict=True):
        new = _as_mark(state, row, click.status, click.grade, click.source)
        if row < 0 or not state.assessment.buildings.is_given[row]:
            new = new._replace(lon=click.lon, lat=click.lat)
        marks = state.on_row(row) if row >= 0 else _loose_marks_near(state, new)
        is_imaged = imaged.intersects(reproject(shapely.Point(new.lon, new.lat), LONLAT, LONLAT))
        if row < 0 and not marks and not is_imaged:
            raise InputError("The mark", "lies off the imagery", "Click on a building")
        changes[row if row >= 0 else click] = _click(marks, Evidence(row, new), click, speaker)
    kind = "review" if any(click.source == "review" for click in clicks) else "mark"
    conflicts.record_changes(state, kind, speaker, list(changes.values()))


def record_replies(
    state: RunState, speaker: Speaker, source: Origin, replies: Sequence[Reply]
) -> bool:
    """Record the replies as one action. False if they are set aside, as given without a look."""
    if len({reply.building_id for reply in replies}) < len(replies):
        raise InputError("The answers", "name a building twice", "Give one for each")
    sampled, ids, changes = state.audit, state.building_ids, []
    is_used = was_looked_at([(reply.expected, reply.status) for reply in replies])
    for reply in (each for each in replies if not each.expected):
        name, row = f"Building {reply.building_id}", reply.building_id - 1
        if 0 <= row < len(ids.places.get(reply.map_key or "", ())):
            row = int(ids.rows([row], reply.map_key)[0])
        elif reply.map_key:
            row = -1
        if not 0 <= row < len(state.assessment):
            raise InputError(name, "is not in this map", "Reload the page")
        marks = state.on_row(row)
        was_audited = any(mark.source == "audit" for mark in marks.values())
        if source == "audit" and row not in sampled and not was_audited:
            fix = "Answer only those that the audit asks about"
            raise InputError(name, "is not in the sample", fix)
        new = _as_mark(state, row, reply.status, reply.grade, source, reply.imagery_version)
        chance = sampled.get(row) if source == "audit" else reply.chance
        new = new._replace(look=reply.look, chance=chance, used=is_used)
        if reply.status:
            changes.append(conflicts.add_mark(marks, Evidence(row, new), speaker))
        else:
            changes.append(Change([], list(conflicts.removable_marks(marks, new, speaker))))
    conflicts.record_changes(state, source, speaker, changes)
    return is_used


def replies_as_changes(
    state: RunState, speaker: Speaker, said: Mapping[int, Answer]
) -> list[Change]:
    """Turn plain answers of a review, by row, into changes."""
    marks = (Evidence(row, _as_mark(state, row, said[row], None, "review")) for row in said)
    return [conflicts.add_mark(state.on_row(each.row), each, speaker) for each in marks]


def _click(marks: OnBuilding, new: Evidence, click: Click, speaker: Speaker) -> Change:
    """Decide whether a click gives a mark or takes one away."""
    own = conflicts.own_marks(marks, new.mark, speaker)
    removable = conflicts.removable_marks(marks, new.mark, speaker)
    shown = next(iter((own or removable).values()), None)
    is_repeat = shown and shown.version == new.mark.version and conflicts.repeats(shown, new.mark)
    if click.status is None or (click.toggle and is_repeat):
        return Change([], list(removable))
    return conflicts.add_mark(marks, new, speaker)


def _as_mark(
    state: RunState,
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
    lon, lat, latest = 0.0, 0.0, state.spec.imagery_version
    if row >= 0:
        lon, lat = state.assessment.buildings.lonlat[row].tolist()
        latest = int(state.assessment.findings.imagery_version[row])
    version = min(imagery_version or latest, latest)
    observed = state.observed(row, version)
    return Mark(lon, lat, status or "unsure", source, grade, observed, version=version)


def _loose_marks_near(state: RunState, new: Mark) -> dict[int, Mark]:
    """Return the marks on no building that lie so near that they mean the same one."""
    loose, grid = state.on_row(-1), state.assessment.buildings.grid
    here, *others = grid.to_pixels(points_of([new, *loose.values()]), LONLAT)
    distances_m = shapely.distance(here, others) * grid.resolution_m if others else ()
    away_m = dict(zip(loose, distances_m, strict=True))
    return {n: mark for n, mark in loose.items() if away_m[n] <= 2 * MARK_TOLERANCE_M}
