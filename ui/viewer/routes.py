"""The routes for a run's map and state."""

from typing import Annotated, Any, Literal

import shapely
from fastapi import APIRouter, Body, HTTPException, Request, Response
from fastapi import Path as InPath
from pydantic import Field

from damagemap import InputError
from damagemap.session import (
    COLOURS,
    FEWEST_MARKS,
    GRADE_COLOURS,
    NOT_RULED_OUT,
    PUBLICATION_KEYS,
    RAMP,
    USUAL_ANSWERS,
    describe_building,
    name_of,
    package_bytes,
    parse_lat_lon,
    patches_of,
    summary_of,
)
from ui.viewer import answer_routes, file_routes
from ui.viewer.map_tiles import Tile, imagery_tile, probability_tile, status_tile
from ui.viewer.requests import Latitude, Longitude, Name, Served
from ui.viewer.wording import for_page

PICTURE_PX = 480
MOST_OUTLINE_POINTS = 20_000


router = APIRouter(prefix="/runs/{run}")
router.include_router(answer_routes.router)
router.include_router(file_routes.router)


def _image(content: bytes) -> Response:
    kind = "image/png" if content.startswith(b"\x89PNG") else "image/jpeg"
    return Response(content, media_type=kind, headers={"Cache-Control": "private, max-age=600"})


@router.get("/about")
def about(served: Served) -> dict[str, Any]:
    project, view = served.project, served.project.view
    scenes = {name: imagery.scene for name, imagery in served.imagery.items()}
    imaged = scenes["after"].outline if scenes else view.base.coverage
    is_simple = shapely.get_num_coordinates(imaged) <= MOST_OUTLINE_POINTS
    return {
        "name": name_of(project.folder),
        "imaged": shapely.geometry.mapping(imaged if is_simple else imaged.envelope),
        "patches": patches_of(view, imaged),
        "scenes": {
            name: {"date": scene.acquired, "key": scene.fingerprint}
            for name, scene in scenes.items()
        },
        "missing_imagery": project.missing_imagery and for_page(project.missing_imagery),
        "zip_bytes": project.event and package_bytes(project.folder, view.base, project.event.pair),
        "learner": view.base.record.settings.learner,
        "fewest_marks": FEWEST_MARKS,
        "usual_answers": USUAL_ANSWERS,
        "colours": COLOURS | GRADE_COLOURS,
        "ramp": RAMP,
        "not_ruled_out": NOT_RULED_OUT,
    }


@router.get("/state")
def state(served: Served) -> dict[str, Any]:
    project = served.project
    progress = served.progress  # read first: once it is None, the view is the new one
    summary = summary_of(project.view)
    failure = served.failure or project.saver.error
    return summary | {
        "name": name_of(project.folder),
        "warnings": list(map(for_page, summary["warnings"])),
        "progress": progress,
        "failure": failure and for_page(failure),
        "cancellations": served.cancellations,
        "saving": project.saver.is_behind,
        "area": project.area,
        "area_is_new": project.area != project.view.base.record.drawn_area,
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
    return describe_building(view, row) if row >= 0 else None


@router.get("/pictures/{date}/{number}")
def picture(served: Served, date: str, number: int) -> Response:
    buildings = served.project.view.base.buildings
    if date not in served.imagery or not 1 <= number <= len(buildings):
        raise HTTPException(404, "There is no such picture.")
    return _image(served.imagery_of(date, number - 1).picture(buildings, number - 1, PICTURE_PX))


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


@router.post("/publication")
def set_publication(
    served: Served,
    texts: Annotated[dict[str, Annotated[str, Field(max_length=300)]], Body(embed=True)],
) -> None:
    served.project.set_publication({key: texts.get(key) for key in PUBLICATION_KEYS})


@router.post("/name")
def rename(served: Served, name: Annotated[Name, Body(embed=True)]) -> None:
    served.project.rename(name)


@router.post("/delete")
def delete(served: Served, request: Request) -> None:
    request.app.state.registry.delete(served)
