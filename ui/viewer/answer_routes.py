"""The routes for what people say: marks, review, audit and undo."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body
from pydantic import BaseModel, Field

from damagemap import InputError
from damagemap.session import Click, Reply, edits, ground, hand_out, history, serializers
from ui.viewer.registry import ServedRun
from ui.viewer.requests import Latitude, Longitude, Name, Served, Signed

router = APIRouter()
MOST_AT_ONCE = 2000
Answer = Literal["damaged", "intact", "unsure", "no_building"]
Share = Annotated[float, Field(ge=0, le=1)]
Queue = Literal["review", "audit"]


class Said(BaseModel):
    status: Answer | None  # None takes the mark away
    grade: Literal["destroyed", "damaged", "possibly_damaged", "no_visible_damage"] | None = None


class MarkChange(Signed, Said):
    lon: Longitude
    lat: Latitude
    source: Literal["mark", "review"] = "mark"
    toggle: bool = False
    undoes: Answer | Literal["removal"] | None = None


class BuildingReply(Said):
    id: int
    look: Annotated[int, Field(ge=0)] = 0
    imagery_version: Annotated[int, Field(ge=1)] | None = None


class Replies(Signed):
    replies: Annotated[list[BuildingReply], Field(max_length=MOST_AT_ONCE)]


class EditedRow(BaseModel):
    building_id: int
    grade: str | None
    status: str | None
    published_grade: str | None
    published_status: str | None


class EditedRows(Signed):
    rows: list[EditedRow]


class MissedBuildings(Signed):
    spots: Annotated[list[tuple[Share, Share]], Field(max_length=MOST_AT_ONCE)]


class Undo(Signed):
    of_token: Name | None = None  # that of the action; by default, the person's last action


def _mark(served: ServedRun, changes: list[MarkChange]) -> list[dict[str, Any]]:
    """Record one person's clicks. Returns the changes that would reverse them."""
    if not changes:
        return []
    clicks = [Click(**change.model_dump(include=set(Click._fields))) for change in changes]
    reversals = served.opened.mark(changes[0].speaker, clicks)
    if served.opened.view.is_mapped:  # the first map waits until it is asked for
        served.update_if_due()
    signature = changes[0].model_dump(include={"person", "by"})
    return [reversal._asdict() | signature for reversal in reversals]


@router.post("/marks")
def change_mark(served: Served, change: MarkChange) -> dict[str, Any]:
    return {"undo": next(iter(_mark(served, [change])), None)}


@router.post("/many-marks")
def change_many_marks(
    served: Served, changes: Annotated[list[MarkChange], Body(embed=True, max_length=MOST_AT_ONCE)]
) -> dict[str, Any]:
    return {"undo": _mark(served, changes)}


@router.post("/undo")
def undo(served: Served, asked: Undo) -> dict[str, Any] | None:
    """Take back this person's action. Returns its kind and its buildings."""
    action = served.opened.undo(asked.speaker, asked.of_token)
    if action is None:
        return None
    view = served.opened.view
    buildings = [
        serializers.blind_building(view, row) | {"look": mark.look}
        for row, mark in action.adds
        if mark.is_answer and row >= 0
    ]
    return {"kind": action.kind, "buildings": buildings}


@router.post("/person")
def set_person_name(served: Served, signed: Signed) -> None:
    served.opened.set_person_name(signed.speaker)


@router.get("/selection")
def selection(
    served: Served, west: Longitude, south: Latitude, east: Longitude, north: Latitude
) -> list[dict[str, float]]:
    places = serializers.places_in(served.opened.view, (west, south, east, north))
    if len(places) > MOST_AT_ONCE:
        raise InputError("The box", f"holds over {MOST_AT_ONCE:,} buildings", "Draw a smaller one")
    return places


@router.get("/next/{queue}")
def next_building(served: Served, queue: Queue) -> dict[str, Any] | None:
    """Describe the next building, without reserving it."""
    view = served.opened.view
    describe = serializers.describe_building if queue == "review" else serializers.blind_building
    rows = hand_out(served.opened.folder, view, queue, None, 1)
    return describe(view, rows[0]) if rows else None


@router.post("/handouts/{queue}")
def hand_out_buildings(
    served: Served,
    queue: Queue,
    by: Annotated[Name, Body()],
    count: Annotated[int, Body(ge=1, le=12)],
    person: Annotated[Name | None, Body()] = None,
) -> list[dict[str, Any]]:
    """Reserve the next buildings for one person."""
    view = served.opened.view
    rows = hand_out(served.opened.folder, view, queue, person or by, count)
    return [serializers.blind_building(view, row) for row in rows]


@router.post("/answers/{queue}")
def answer(served: Served, queue: Literal["review", "audit", "mark"], given: Replies) -> None:
    """Record answers by the buildings' ids. Sent twice, it is the same answer."""
    replies = [Reply(r.id, r.status, r.grade, r.look, r.imagery_version) for r in given.replies]
    served.opened.answer(given.speaker, queue, replies)
    served.update_if_due()


@router.post("/edited-grades")
def take_edited_grades(served: Served, given: EditedRows) -> None:
    """Record rows of the buildings layer that were edited in QGIS, and write the outputs."""
    replies = edits.replies_of((row.model_dump() for row in given.rows), "The buildings layer")
    served.opened.answer(given.speaker, "mark", replies)
    served.opened.save()
    served.update_if_due()


@router.get("/history")
def answer_history(served: Served, text: str = "") -> dict[str, Any]:
    view = served.opened.view
    return {"version": view.version, "answers": history.answer_history(view, text)}


@router.post("/audit")
def start_audit(served: Served, again: bool = False) -> None:
    served.opened.start_audit(again=again)


@router.get("/squares")
def waiting_squares(served: Served) -> list[int]:
    """List the audit's squares of ground that nobody has looked at."""
    check = served.opened.view.ground
    return check.waiting if check else []


@router.post("/squares/{square}")
def answer_square(served: Served, square: int, given: MissedBuildings) -> None:
    ground.answer_square(served.opened, given.speaker, square, given.spots)


@router.post("/audit/{number}")
def answer_audit(
    served: Served,
    number: int,
    status: Annotated[Answer | None, Body(embed=True, alias="answer")] = None,
) -> None:
    answer(served, "audit", Replies(replies=[BuildingReply(id=number, status=status)]))
