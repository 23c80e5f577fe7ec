"""The routes for what people say: marks, review, audit and undo."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body
from pydantic import BaseModel, Field

from damagemap import InputError
from damagemap.commands.viewer import Click, Reply, hand_out, history, replies_of, serializers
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


class BuildingReply(Said):
    id: int
    look: Annotated[int, Field(ge=0)] = 0
    imagery_version: Annotated[int, Field(ge=1)] | None = None
    map_key: Name | None = None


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


@router.post("/many-marks")
def change_many_marks(
    served: Served,
    changes: Annotated[list[MarkChange], Body(embed=True, max_length=MOST_AT_ONCE)],
) -> None:
    """Record one person's clicks, as one action."""
    clicks = [Click(**change.model_dump(include=set(Click._fields))) for change in changes]
    if clicks:
        served.mark(changes[0].speaker, clicks)
    if served.view.is_mapped:  # the first map waits until it is asked for
        served.update_if_due()


@router.post("/undo")
def undo(served: Served, asked: Undo) -> dict[str, Any] | None:
    """Take back this person's action. Returns its kind and its buildings."""
    action = served.undo(asked.speaker, asked.of_token)
    if action is None:
        return None
    served.update_if_due()
    view = served.view
    buildings = [
        serializers.blind_building(view, row)
        | {"look": mark.look}
        | serializers.describe_mark(mark)
        for row, mark in action.adds
        if mark.is_answer and row >= 0
    ]
    return {"kind": action.kind, "buildings": buildings}


@router.post("/person")
def set_person_name(served: Served, signed: Signed) -> None:
    served.set_person_name(signed.speaker)


@router.get("/selection")
def selection(
    served: Served, west: Longitude, south: Latitude, east: Longitude, north: Latitude
) -> dict[str, Any]:
    found = serializers.selection_in(served.view, (west, south, east, north))
    if len(found["places"]) > MOST_AT_ONCE:
        raise InputError("The box", f"holds over {MOST_AT_ONCE:,} buildings", "Draw a smaller one")
    return found


@router.post("/handouts/{queue}")
def hand_out_buildings(
    served: Served,
    queue: Queue,
    by: Annotated[Name, Body()],
    count: Annotated[int, Body(ge=1, le=12)],
    person: Annotated[Name | None, Body()] = None,
) -> list[dict[str, Any]]:
    """Reserve the next buildings for one person."""
    view = served.view
    rows = hand_out(served.folder, view, queue, person or by, count)
    return [serializers.blind_building(view, row) for row in rows]


@router.post("/answers/{queue}")
def answer(served: Served, queue: Literal["review", "audit", "mark"], given: Replies) -> None:
    """Record answers by the buildings' ids. Sent twice, it is the same answer."""
    replies = [Reply(each.id, **each.model_dump(exclude={"id"})) for each in given.replies]
    served.answer(given.speaker, queue, replies)
    served.update_if_due()


@router.post("/edited-grades")
def take_edited_grades(served: Served, given: EditedRows) -> None:
    """Record rows of the buildings layer that were edited in QGIS, and write the outputs."""
    replies = replies_of((row.model_dump() for row in given.rows), "The buildings layer")
    served.answer(given.speaker, "mark", replies)
    served.save()
    served.update_if_due()


@router.get("/history")
def answer_history(served: Served, text: str = "") -> dict[str, Any]:
    view = served.view
    return {"version": view.taken_us, "answers": history.answer_history(view, text)}


@router.post("/audit")
def start_audit(served: Served, again: bool = False, signed: Signed = Signed()) -> None:  # noqa: B008
    served.start_audit(again=again, speaker=signed.speaker if again else None)


@router.get("/squares")
def waiting_squares(served: Served) -> list[int]:
    """List the audit's squares of ground that nobody has looked at."""
    check = served.view.ground
    return check.waiting if check else []


@router.post("/squares/{square}")
def answer_square(served: Served, square: int, given: MissedBuildings) -> None:
    served.answer_square(given.speaker, square, given.spots)
