"""What a person says in the viewer, and the rules that turn it into an action in the log."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import shapely

from damagemap.core.status import Answer, Grade
from damagemap.inputs.labels import (
    MARK_TOLERANCE_M,
    Evidence,
    means_another_building,
    rows_at,
    snap_distance_m,
)
from damagemap.inputs.marks import Mark, Origin, points_of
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


def building_rows(state: RunState, lonlat: Sequence[Sequence[float]]) -> list[int]:
    """Return the building at each place, or -1."""
    reach_m = snap_distance_m(has_footprints=state.spec.has_footprints)
    return list(rows_at(lonlat, state.assessment.buildings, reach_m).tolist())


def record_clicks(state: RunState, imaged: Any, speaker: Speaker, clicks: Sequence[Click]) -> None:
    """Record the clicks as one action.

    A mark may lie on no building, because footprints are often incomplete; but it must lie within
    `imaged`, the imagery's outline.
    """
    changes: dict[object, Change] = {}
    rows = building_rows(state, [(click.lon, click.lat) for click in clicks])
    for click, row in zip(clicks, rows, strict=True):
        new = _as_mark(state, row, click.status, click.grade, click.source)
        if row < 0 or not state.assessment.buildings.is_given[row]:
            new = new._replace(lon=click.lon, lat=click.lat)
        marks = _marks_meant(state, row, new) if row >= 0 else _loose_marks_near(state, new)
        is_imaged = imaged.intersects(reproject(shapely.Point(new.lon, new.lat), LONLAT, LONLAT))
        if row < 0 and not marks and not is_imaged:
            raise InputError("The mark", "lies off the imagery", "Click on a building")
        changes[row if row >= 0 else click] = _click(marks, Evidence(row, new), click, speaker)
    kind = "review" if any(click.source == "review" for click in clicks) else "mark"
    conflicts.record_changes(state, kind, speaker, list(changes.values()))


def record_replies(
    state: RunState, speaker: Speaker, source: Origin, replies: Sequence[Reply]
) -> None:
    """Record the replies as one action."""
    if len({reply.building_id for reply in replies}) < len(replies):
        raise InputError("The answers", "name a building twice", "Give one for each")
    sampled, ids = state.audited_rows, state.building_ids
    changes = []
    for reply in replies:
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
            raise InputError(
                name, "is not in the sample", "Answer only those that the audit asks about"
            )
        new = _as_mark(state, row, reply.status, reply.grade, source, reply.imagery_version)
        new = new._replace(look=reply.look)
        if reply.status:
            changes.append(conflicts.add_mark(marks, Evidence(row, new), speaker))
        else:
            changes.append(Change([], list(conflicts.removable_marks(marks, new, speaker))))
    conflicts.record_changes(state, source, speaker, changes)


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


def _marks_meant(state: RunState, row: int, new: Mark) -> dict[int, Mark]:
    """Return a building's marks, but for those on a neighbour that shares its outline."""
    marks, buildings = state.on_row(row), state.assessment.buildings
    here, *others = buildings.grid.to_pixels(points_of([new, *marks.values()]), LONLAT)
    return {
        number: mark
        for (number, mark), other in zip(marks.items(), others, strict=True)
        if mark.source != "mark" or not means_another_building(buildings, row, here, other)
    }


def _loose_marks_near(state: RunState, new: Mark) -> dict[int, Mark]:
    """Return the marks on no building that lie so near that they mean the same one."""
    loose, grid = state.on_row(-1), state.assessment.buildings.grid
    here, *others = grid.to_pixels(points_of([new, *loose.values()]), LONLAT)
    distances_m = shapely.distance(here, others) * grid.resolution_m if others else ()
    return {
        number: mark
        for (number, mark), distance_m in zip(loose.items(), distances_m, strict=True)
        if distance_m <= 2 * MARK_TOLERANCE_M
    }
