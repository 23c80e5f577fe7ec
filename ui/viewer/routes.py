"""What the map's script asks of the server."""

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
from damagemap.session import COLOURS, FEWEST_MARKS, RAMP, Answer, Mark, Origin, parse_lat_lon
from ui.viewer import downloads, uploads
from ui.viewer.map_tiles import Tile, imagery_tile, probability_tile, status_tile
from ui.viewer.registry import ServedRun

PICTURE_PX = 400
MOST_OUTLINE_POINTS = 20_000
Longitude = Annotated[float, Field(ge=-180, le=180)]
Latitude = Annotated[float, Field(ge=-90, le=90)]


def _served(run: str, request: Request) -> ServedRun:
    served: ServedRun | None = request.app.state.registry.served(run)
    if served is None:
        raise HTTPException(404, "There is no such run here.")
    return served


Served = Annotated[ServedRun, Depends(_served)]
router = APIRouter(prefix="/runs/{run}")


def _image(content: bytes) -> Response:
    kind = "image/png" if content.startswith(b"\x89PNG") else "image/jpeg"
    return Response(content, media_type=kind, headers={"Cache-Control": "private, max-age=600"})


@router.get("/about")
def about(served: Served) -> dict[str, Any]:
    project, coverage = served.project, served.project.view.base.coverage
    imaged = served.scenes["after"].outline if served.scenes else coverage
    if shapely.get_num_coordinates(imaged) > MOST_OUTLINE_POINTS:
        imaged = imaged.envelope
    return {
        "name": project.folder.name,
        "imaged": shapely.geometry.mapping(imaged),
        "scenes": {
            name: {"date": scene.acquired, "key": scene.fingerprint}
            for name, scene in served.scenes.items()
        },
        "missing_imagery": project.missing_imagery and str(project.missing_imagery),
        "learner": project.settings.learner,
        "fewest_marks": FEWEST_MARKS,
        "colours": COLOURS,
        "ramp": RAMP,
    }


@router.get("/state")
def state(served: Served) -> dict[str, Any]:
    project = served.project
    progress = served.progress  # read first: once it is None, the view is the new one
    return project.view.summary | {
        "progress": progress,
        "failure": served.failure or project.saver.error,
        "saving": project.saver.is_behind,
        "area": project.area,
    }


@router.get("/tiles/{layer}/{zoom}/{x}/{y}")
def tile(
    served: Served, layer: str, zoom: Annotated[int, InPath(ge=6, le=22)], x: int, y: int
) -> Response:
    drawn = {"status": status_tile, "probability": probability_tile}
    if not (0 <= x < 2**zoom and 0 <= y < 2**zoom) or layer not in (*drawn, *served.imagery):
        raise HTTPException(404, "There is no such tile.")
    if layer in drawn:
        return _image(drawn[layer](served.project.view, Tile(zoom, x, y)))
    return _image(imagery_tile(served.imagery[layer], Tile(zoom, x, y)))


@router.get("/building")
def building_at(served: Served, lon: Longitude, lat: Latitude) -> dict[str, Any] | None:
    view = served.project.view
    row = int(view.rows_at(shapely.points([[lon, lat]]))[0])
    return view.describe(row) if row >= 0 else None


@router.get("/pictures/{date}/{number}")
def picture(served: Served, date: str, number: int) -> Response:
    buildings = served.project.view.base.buildings
    if date not in served.imagery or not 1 <= number <= len(buildings):
        raise HTTPException(404, "There is no such picture.")
    return _image(served.imagery[date].picture(buildings, number - 1, PICTURE_PX))


@router.get("/place")
def typed_place(served: Served, text: str) -> dict[str, float]:
    try:
        lat, lon = parse_lat_lon(text)
    except ValueError as error:
        raise InputError(text, "is not a position", "Type latitude, longitude") from error
    near = served.project.view.base.coverage.envelope.buffer(0.05)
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
def change_mark(served: Served, change: MarkChange) -> dict[str, Any]:
    def decide(old: Mark | None, new: Mark) -> Mark | None:
        if change.undoes and change.undoes != (old.status if old else "removal"):
            raise InputError("The mark", "was changed elsewhere since", "Click it to change it")
        repeats = change.toggle and old is not None and old.status == new.status
        return None if change.status is None or repeats else new

    wanted = Mark(change.lon, change.lat, change.status or "unsure", change.source)
    before, after = served.project.change_mark(wanted, decide)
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
    served: Served,
    learner: Annotated[Literal["ncpu", "nsu", "nnpu"], Body()],
    find_again: Annotated[bool, Body()] = False,
) -> None:
    served.start_update(learner, find_again=find_again)


@router.post("/cancel")
def cancel(served: Served) -> None:
    served.cancel()


@router.post("/threshold")
def set_threshold(
    served: Served, threshold: Annotated[float, Body(embed=True, gt=0, lt=1)]
) -> None:
    served.project.set_threshold(threshold)


@router.post("/area")
def set_area(
    served: Served,
    corners: Annotated[
        list[tuple[Longitude, Latitude]] | None, Body(embed=True, min_length=3)
    ] = None,
) -> None:
    served.project.set_area([list(corner) for corner in corners] if corners else None)


@router.get("/next/{queue}")
def next_building(served: Served, queue: Literal["review", "audit"]) -> dict[str, Any] | None:
    view = served.project.view
    row = view.next_to_review() if queue == "review" else view.next_to_audit()
    if row is None:
        return None
    described = view.describe(row)
    # An auditor is not told what the model thinks.
    return described if queue == "review" else {key: described[key] for key in ("id", "lon", "lat")}


@router.post("/audit")
def start_audit(served: Served) -> None:
    served.project.start_audit()


@router.post("/audit/{number}")
def answer_audit(
    served: Served, number: int, answer: Annotated[Answer | None, Body(embed=True)] = None
) -> None:
    served.project.answer_audit(number - 1, answer)


@router.put("/areas")
async def total_by_areas(served: Served, name: str, request: Request) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        received = Path(scratch) / uploads.safe_name(name)
        with received.open("wb") as file:
            async for chunk in request.stream():
                file.write(chunk)
        layer = await run_in_threadpool(uploads.take_layer, [received], Path(scratch) / ".checked")
        await run_in_threadpool(served.project.total_by, layer)


@router.get("/download/{kind}")
def download(served: Served, kind: str) -> FileResponse:
    if kind not in downloads.KINDS:
        raise HTTPException(404, "There is no such download.")
    scratch = Path(tempfile.mkdtemp())
    try:
        file = downloads.prepare_download(served.project, kind, scratch)
    except BaseException:
        shutil.rmtree(scratch)
        raise
    return FileResponse(
        file,
        filename=file.name,
        headers={"Cache-Control": "no-store"},
        background=BackgroundTask(shutil.rmtree, scratch),
    )
