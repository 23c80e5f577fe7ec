"""The routes for what people say: marks, review and audit."""

import time
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body
from pydantic import BaseModel, Field

from damagemap import InputError
from damagemap.session import (
    Answer,
    Grade,
    Mark,
    Queue,
    Speaker,
    answer_history,
    blind_building,
    describe_building,
    give,
    own_mark,
    withdraw,
)
from ui.viewer.registry import ServedRun
from ui.viewer.requests import Latitude, Longitude, Name, Served

router = APIRouter()
MOST_AT_ONCE = 2000
GradeKey = Literal["destroyed", "damaged", "possibly_damaged", "no_visible_damage"]


class Signed(BaseModel):
    by: Name | None = None
    seen: int | None = None  # the version of the map on this person's screen

    @property
    def speaker(self) -> Speaker:
        """A program that gives no name is taken to know the map as it is."""
        return Speaker(self.by, self.seen if self.by else time.time_ns() // 1000)


class Said(BaseModel):
    status: Answer | None  # None takes the mark away
    grade: GradeKey | None = None

    @property
    def known_grade(self) -> Grade:
        grade = Grade.of(self.grade)
        return (
            grade
            if self.status == ("damaged" if grade >= Grade.DAMAGED else "intact")
            else Grade.UNKNOWN
        )


class MarkChange(Signed, Said):
    lon: Longitude
    lat: Latitude
    source: Literal["mark", "review"] = "mark"
    toggle: bool = False  # a second click of the same kind takes the mark away
    undoes: Answer | Literal["removal"] | None = None  # what this person's mark must still be


def _change_marks(served: ServedRun, changes: list[MarkChange]) -> list[dict[str, Any]]:
    """Returns the changes that undo these."""
    undos, waiting = [], iter(changes)

    def edit(marks: list[Mark], new: Mark) -> list[Mark]:
        change = next(waiting)
        speaker = change.speaker
        old = own_mark(marks, change.speaker, new.version)
        if change.undoes and change.undoes != (old.status if old else "removal"):
            raise InputError("The mark", "was changed elsewhere since", "Click it to change it")
        shown = old or next(
            (mark for mark in marks if mark.used and not mark.by and mark.source != "field"), None
        )
        repeats = (
            change.toggle
            and shown
            and shown.status == new.status
            and new.grade in (shown.grade, Grade.UNKNOWN)
        )
        removes = change.status is None or repeats
        before = shown if removes else old
        undos.append(
            {
                "lon": new.lon,
                "lat": new.lat,
                "by": change.by,
                "status": before and before.status,
                "grade": before and Grade(before.grade).key,
                "source": "review" if (before or new).source == "review" else "mark",
                "undoes": "removal" if removes else new.status,
            }
        )
        return withdraw(marks, speaker, new.version) if removes else give(marks, new, speaker)

    served.project.change_marks(
        [Mark(c.lon, c.lat, c.status or "unsure", c.source, c.known_grade) for c in changes], edit
    )
    if any(change.source == "review" for change in changes):
        served.update_if_due()
    return undos


@router.post("/marks")
def change_mark(served: Served, change: MarkChange) -> dict[str, Any]:
    return {"undo": _change_marks(served, [change])[0]}


@router.post("/many-marks")
def change_many_marks(
    served: Served, changes: Annotated[list[MarkChange], Body(embed=True, max_length=MOST_AT_ONCE)]
) -> dict[str, Any]:
    return {"undo": _change_marks(served, changes)}


@router.get("/selection")
def selection(
    served: Served, west: Longitude, south: Latitude, east: Longitude, north: Latitude
) -> list[dict[str, float]]:
    """The buildings in a box, and the marks there that lie on none."""
    view = served.project.view
    places = view.base.buildings.lonlat[view.rows_in((west, south, east, north))].tolist()
    places += [
        mark[:2]
        for row, mark in view.result.labels.evidence
        if row < 0 and mark.used and west <= mark.lon <= east and south <= mark.lat <= north
    ]
    if len(places) > MOST_AT_ONCE:
        raise InputError("The box", f"holds over {MOST_AT_ONCE:,} buildings", "Draw a smaller one")
    return [{"lon": lon, "lat": lat} for lon, lat in places]


@router.get("/next/{queue}")
def next_building(served: Served, queue: Queue) -> dict[str, Any] | None:
    describe = describe_building if queue == "review" else blind_building
    return next(
        (describe(served.project.view, row) for row in served.project.hand_out(queue, None, 1)),
        None,
    )


@router.post("/handouts/{queue}")
def hand_out_buildings(
    served: Served,
    queue: Queue,
    by: Annotated[Name, Body()],
    count: Annotated[int, Body(ge=1, le=12)],
) -> list[dict[str, Any]]:
    return [
        blind_building(served.project.view, row)
        for row in served.project.hand_out(queue, by, count)
    ]


class Reply(Said):
    id: int


class Replies(Signed):
    replies: Annotated[list[Reply], Field(max_length=MOST_AT_ONCE)]


@router.post("/answers/{queue}")
def answer(served: Served, queue: Literal["review", "audit", "mark"], given: Replies) -> None:
    """By the buildings' numbers. Sent twice, it is the same answer."""
    view = served.project.view
    speaker = given.speaker
    waiting = iter(given.replies)
    marks = {
        r.id - 1: view.mark_on(r.id - 1, r.status or "unsure", queue, r.known_grade)
        for r in given.replies
    }
    if len(marks) < len(given.replies):
        raise InputError("The answers", "name a building twice", "Give one for each")

    def edit(old: list[Mark], new: Mark) -> list[Mark]:
        return (
            give(old, new, speaker) if next(waiting).status else withdraw(old, speaker, new.version)
        )

    if queue == "audit":
        served.project.change_audit(marks, edit)
    else:
        served.project.change_marks(list(marks.values()), edit)
    if queue == "review":
        served.update_if_due()


@router.get("/history")
def history(served: Served, text: str = "") -> dict[str, Any]:
    view = served.project.view
    return {"version": view.version, "answers": answer_history(view, text)}


@router.post("/audit")
def start_audit(served: Served) -> None:
    served.project.start_audit()


@router.post("/audit/{number}")
def answer_audit(
    served: Served,
    number: int,
    status: Annotated[Answer | None, Body(embed=True, alias="answer")] = None,
) -> None:
    answer(served, "audit", Replies(replies=[Reply(id=number, status=status)]))
