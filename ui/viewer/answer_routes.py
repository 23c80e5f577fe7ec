"""The routes for what people say: marks, review, audit and undo."""

import secrets
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body
from pydantic import BaseModel, Field

from damagemap import InputError
from damagemap.commands.requests import Toward
from damagemap.commands.viewer import (
    Asking,
    Click,
    Reply,
    hand_out,
    history,
    replies_of,
    serializers,
)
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
    chance: Annotated[float, Field(gt=0, le=1)] | None = None
    expected: Answer | None = None


class Wish(Toward):
    """What a person wants to be asked."""

    by: Name
    person: Name | None = None
    count: Annotated[int, Field(ge=1, le=48)]
    squares: bool = False  # whether their page can show a square of ground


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


class Redrawing(Signed):
    edit: Literal["split", "join", "redraw"]
    id: int
    corners: Annotated[list[tuple[Longitude, Latitude]], Field(min_length=1, max_length=200)]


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
        | {"look": mark.look, "chance": mark.chance}
        | serializers.describe_mark(mark)
        for row, mark in action.adds
        if mark.is_answer and row >= 0 and action.kind in ("review", "audit")
    ]
    return {"kind": action.kind, "buildings": buildings}


@router.post("/outline")
def redraw(served: Served, given: Redrawing) -> None:
    served.redraw(given.speaker, given.edit, given.id - 1, given.corners)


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
def hand_out_questions(served: Served, queue: Queue, wish: Wish) -> list[dict[str, Any]]:
    """Reserve one person's next buildings; or give them a square of ground."""
    if wish.squares:
        served.draw_squares()
    view, asking = served.view, Asking(wish.goal, wish.area, wish.alike)
    questions = []
    if not wish.squares or not view.is_square_due:
        questions = hand_out(served.folder, view, queue, asking, wish.person or wish.by, wish.count)
    if not questions and wish.squares and view.ground and view.ground.waiting:
        # A random one, so that a team seldom looks at the same.
        return [{"square": secrets.choice(view.ground.waiting)}]
    return [serializers.blind_building(view, each.row) | each._asdict() for each in questions]


@router.post("/answers/{queue}")
def answer(served: Served, queue: Literal["review", "audit", "mark"], given: Replies) -> bool:
    """Record answers by the buildings' ids. Sent twice, it is the same answer.

    Returns False if they were set aside, because a building that should differ went unnoticed.
    """
    replies = [Reply(each.id, **each.model_dump(exclude={"id"})) for each in given.replies]
    is_used = served.answer(given.speaker, queue, replies)
    served.update_if_due()
    return is_used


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


@router.post("/squares/{square}")
def answer_square(served: Served, square: int, given: MissedBuildings) -> None:
    served.answer_square(given.speaker, square, given.spots)
