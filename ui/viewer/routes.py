"""What the map's script asks of the server. These routes are internal, and may change."""

import shutil
import tempfile
from pathlib import Path
from typing import Annotated, Any, Literal

import shapely
from fastapi import APIRouter, Body, Depends, HTTPException, Request, Response
from fastapi import Path as InPath
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field
from starlette.background import BackgroundTask

from damagemap import InputError
from damagemap.learning import FEWEST_MARKS
from damagemap.outputs.pictures import building_picture
from damagemap.outputs.styles import COLOURS, RAMP
from damagemap.vectors.coordinates import parse_lat_lon
from damagemap.workbench import downloads, uploads
from damagemap.workbench.map_tiles import Tile, probability_tile, status_tile
from damagemap.workbench.mark_book import Answer, Mark, Origin
from ui.viewer.library import Desk

PICTURE_PX = 400
MOST_OUTLINE_POINTS = 20_000
Longitude = Annotated[float, Field(ge=-180, le=180)]
Latitude = Annotated[float, Field(ge=-90, le=90)]


def _desk(run: str, request: Request) -> Desk:
    desk: Desk | None = request.app.state.library.desk(run)
    if desk is None:
        raise HTTPException(404, "There is no such run here.")
    return desk


AtDesk = Annotated[Desk, Depends(_desk)]
router = APIRouter(prefix="/runs/{run}")


def _image(content: bytes) -> Response:
    kind = "image/png" if content.startswith(b"\x89PNG") else "image/jpeg"
    return Response(content, media_type=kind, headers={"Cache-Control": "private, max-age=600"})


@router.get("/about")
def about(desk: AtDesk) -> dict[str, Any]:
    project, coverage = desk.project, desk.project.view.base.coverage
    imaged = desk.scenes["after"].outline if desk.scenes else coverage
    if shapely.get_num_coordinates(imaged) > MOST_OUTLINE_POINTS:
        imaged = imaged.envelope
    return {
        "name": project.folder.name,
        "imaged": shapely.geometry.mapping(imaged),
        "scenes": {
            name: {"date": scene.acquired, "key": scene.fingerprint}
            for name, scene in desk.scenes.items()
        },
        "missing_imagery": project.missing_imagery and str(project.missing_imagery),
        "learner": project.settings.learner,
        "fewest_marks": FEWEST_MARKS,
        "colours": COLOURS,
        "ramp": RAMP,
    }


@router.get("/state")
def state(desk: AtDesk) -> dict[str, Any]:
    project = desk.project
    progress = desk.progress  # read first: once it is None, the view is the new one
    return project.view.summary | {
        "progress": progress,
        "failure": desk.failure or project.saver.error,
        "saving": project.saver.is_behind,
        "area": project.area,
    }


@router.get("/tiles/{layer}/{zoom}/{x}/{y}")
def tile(
    desk: AtDesk, layer: str, zoom: Annotated[int, InPath(ge=6, le=22)], x: int, y: int
) -> Response:
    drawn = {"status": status_tile, "probability": probability_tile}
    if not (0 <= x < 2**zoom and 0 <= y < 2**zoom) or layer not in (*drawn, *desk.imagery):
        raise HTTPException(404, "There is no such tile.")
    if layer in drawn:
        return _image(drawn[layer](desk.project.view, Tile(zoom, x, y)))
    return _image(desk.imagery[layer].tile(Tile(zoom, x, y)))


@router.get("/building")
def building_at(desk: AtDesk, lon: Longitude, lat: Latitude) -> dict[str, Any] | None:
    view = desk.project.view
    row = int(view.rows_at(shapely.points([[lon, lat]]))[0])
    return view.describe(row) if row >= 0 else None


@router.get("/pictures/{date}/{number}")
def picture(desk: AtDesk, date: str, number: int) -> Response:
    buildings = desk.project.view.base.buildings
    if date not in desk.imagery or not 1 <= number <= len(buildings):
        raise HTTPException(404, "There is no such picture.")
    with desk.imagery[date].mosaic() as mosaic:
        return _image(
            building_picture(mosaic, buildings.grid, buildings.outlines[number - 1], PICTURE_PX)
        )


@router.get("/place")
def typed_place(desk: AtDesk, text: str) -> dict[str, float]:
    try:
        lat, lon = parse_lat_lon(text)
    except ValueError as error:
        raise InputError(text, "is not a position", "Type latitude, longitude") from error
    near = desk.project.view.base.coverage.envelope.buffer(0.05)
    for place in ({"lon": lon, "lat": lat}, {"lon": lat, "lat": lon}):
        if shapely.contains_xy(near, *place.values()):
            return place
    raise InputError(text, "is far from this map", "Type latitude, longitude, with their signs")


class MarkChange(BaseModel):
    lon: Longitude
    lat: Latitude
    status: Answer | None
    source: Origin = "mark"
    toggle: bool = False  # a second click of the same kind takes the mark away
    undoes: Answer | Literal["removal"] | None = None  # what the building must still show


@router.post("/marks")
def change_mark(desk: AtDesk, change: MarkChange) -> dict[str, Any]:
    def decide(old: Mark | None, new: Mark) -> Mark | None:
        if change.undoes and change.undoes != (old.status if old else "removal"):
            raise InputError("The mark", "was changed elsewhere since", "Click it to change it")
        repeats = change.toggle and old is not None and old.status == new.status
        return None if change.status is None or repeats else new

    wanted = Mark(change.lon, change.lat, change.status or "unsure", change.source)
    before, after = desk.project.change_mark(wanted, decide)
    place = before or after or wanted
    undo = {
        "lon": place.lon,
        "lat": place.lat,
        "status": before and before.status,
        "source": place.source,
        "undoes": after.status if after else "removal",
    }
    return {"undo": undo}


@router.post("/update")
def update(
    desk: AtDesk,
    learner: Annotated[Literal["ncpu", "nsu", "nnpu"], Body()],
    find_again: Annotated[bool, Body()] = False,
) -> None:
    desk.start_update(learner, find_again=find_again)


@router.post("/cancel")
def cancel(desk: AtDesk) -> None:
    desk.cancel()


@router.post("/threshold")
def set_threshold(desk: AtDesk, threshold: Annotated[float, Body(embed=True, gt=0, lt=1)]) -> None:
    desk.project.set_threshold(threshold)


@router.post("/area")
def set_area(
    desk: AtDesk,
    corners: Annotated[
        list[tuple[Longitude, Latitude]] | None, Body(embed=True, min_length=3)
    ] = None,
) -> None:
    desk.project.set_area([list(corner) for corner in corners] if corners else None)


@router.get("/next/{queue}")
def next_building(desk: AtDesk, queue: Literal["review", "audit"]) -> dict[str, Any] | None:
    view = desk.project.view
    row = view.next_to_review() if queue == "review" else view.next_to_audit()
    if row is None:
        return None
    described = view.describe(row)
    # An auditor is not told what the model thinks.
    return described if queue == "review" else {key: described[key] for key in ("id", "lon", "lat")}


@router.post("/audit")
def start_audit(desk: AtDesk) -> None:
    desk.project.start_audit()


@router.post("/audit/{number}")
def answer_audit(
    desk: AtDesk, number: int, answer: Annotated[Answer | None, Body(embed=True)] = None
) -> None:
    desk.project.answer_audit(number - 1, answer)


@router.put("/areas")
async def total_by_areas(desk: AtDesk, name: str, request: Request) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        received = Path(scratch) / uploads.safe_name(name)
        with received.open("wb") as file:
            async for chunk in request.stream():
                file.write(chunk)
        layer = await run_in_threadpool(uploads.take_layer, [received], Path(scratch) / ".checked")
        await run_in_threadpool(desk.project.total_by, layer)


@router.get("/download/{kind}")
def download(desk: AtDesk, kind: str) -> FileResponse:
    if kind not in downloads.KINDS:
        raise HTTPException(404, "There is no such download.")
    scratch = Path(tempfile.mkdtemp())
    try:
        file = downloads.prepare_download(desk.project, kind, scratch)
    except BaseException:
        shutil.rmtree(scratch)
        raise
    return FileResponse(
        file,
        filename=file.name,
        headers={"Cache-Control": "no-store"},
        background=BackgroundTask(shutil.rmtree, scratch),
    )
