"""The routes for a run's map and state."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, HTTPException, Request, Response
from fastapi import Path as InPath
from pydantic import Field

from damagemap import InputError
from damagemap.commands.viewer import history, map_tiles, places, run_list, serializers
from ui.viewer import answer_routes, file_routes
from ui.viewer.requests import Latitude, Longitude, Name, Served, Signed
from ui.viewer.wording import error_text, failure_text, notice_text

router = APIRouter(prefix="/runs/{run}")
router.include_router(answer_routes.router)
router.include_router(file_routes.router)


class DrawnArea(Signed):
    corners: Annotated[list[tuple[Longitude, Latitude]], Field(min_length=3)] | None = None


class Publication(Signed):
    texts: dict[str, Annotated[str, Field(max_length=300)]]  # only those that change


def _image(content: bytes) -> Response:
    kind = "image/png" if content.startswith(b"\x89PNG") else "image/jpeg"
    return Response(content, media_type=kind, headers={"Cache-Control": "private, max-age=600"})


@router.get("/about")
def about(served: Served) -> dict[str, Any]:
    missing = None
    try:
        served.require_scenes()
    except InputError as error:
        missing = error_text(error)
    return serializers.about(served) | {
        "missing_imagery": missing,
        "is_earlier_version": served.latest is not None,
    }


@router.get("/state")
def state(served: Served, person: str | None = None) -> dict[str, Any]:
    job = served.job
    progress = job.progress  # read first: once it is None, the view is the new one
    view, failures = served.view, [failure_text(job.failure)] if job.failure else []
    if served.is_behind and served.autosave and served.autosave.error:
        reason = error_text(served.autosave.error)
        failures.append(f"The output files are out of date; your marks are safe. {reason}")
    notices = serializers.notices_of(served, view)
    return serializers.state(view, person) | {
        "name": (served.latest or served).view.state.name,
        "notices": [
            {"code": n.code, "severity": n.severity, "text": notice_text(n)} for n in notices
        ],
        "progress": progress,
        "failure": " ".join(failures) or None,
        "failures": failures,
        "cancellations": job.cancellations,
        "saving": view.is_assessed and bool(served.autosave) and served.is_behind,
    }


@router.get("/tiles/{layer}/{zoom}/{x}/{y}")
def tile(
    served: Served, layer: str, zoom: Annotated[int, InPath(ge=6, le=22)], x: int, y: int
) -> Response:
    drawn = {
        "status": map_tiles.status_tile,
        "changes": map_tiles.changes_tile,
        "probability": map_tiles.probability_tile,
    }
    imagery = served.imagery.layers
    if not (0 <= x < 2**zoom and 0 <= y < 2**zoom) or layer not in (*drawn, *imagery, "clear"):
        raise HTTPException(404, "There is no such tile.")
    if layer == "clear":
        return _image(map_tiles.clear_tile(served.view, imagery, map_tiles.Tile(zoom, x, y)))
    if layer in drawn:
        served.looked_at = map_tiles.Tile(zoom, x, y).canvas().outline().centroid.coords[0]
        return _image(drawn[layer](served.view, map_tiles.Tile(zoom, x, y)))
    return _image(map_tiles.imagery_tile(imagery[layer], map_tiles.Tile(zoom, x, y)))


@router.get("/building")
def building_at(served: Served, lon: Longitude, lat: Latitude) -> dict[str, Any] | None:
    building = serializers.building_at(served.view, lon, lat)
    if building:
        building["history"] = history.building_history(served, building["id"])
    return building


@router.get("/places")
def areas_and_facilities(served: Served) -> dict[str, Any]:
    return places.places(served.view.require_mapped())


@router.get("/versions")
def versions(served: Served) -> list[dict[str, Any]]:
    return history.list_versions(served.latest or served)


@router.get("/changes")
def changes(served: Served) -> list[dict[str, Any]]:
    return history.changed_buildings(served.view)


@router.get("/pictures/{date}/{number}")
def picture(served: Served, date: str, number: int) -> Response:
    assessment = served.view.assessment
    if date == "photo" and (photo := served.photo(number - 1)):
        return _image(photo)
    if date not in served.imagery.layers or not 1 <= number <= len(assessment):
        raise HTTPException(404, "There is no such picture.")
    return _image(served.imagery.picture(assessment, date, number - 1))


@router.get("/squares/{square}/{date}")
def square_picture(served: Served, square: int, date: str) -> Response:
    if date not in served.imagery.layers:
        raise HTTPException(404, "There is no such picture.")
    return _image(served.imagery.square_picture(served.view, date, square))


@router.get("/place")
def typed_place(served: Served, text: str) -> dict[str, float]:
    return serializers.typed_place(served.view, text)


@router.post("/update")
def update(
    served: Served,
    learner: Annotated[Literal["ncpu", "nsu", "nnpu"] | None, Body()] = None,
    find_again: Annotated[bool, Body()] = False,
) -> None:
    served.start_update(learner, find_again=find_again)


@router.post("/swap-dates")
def swap_dates(served: Served) -> None:
    served.swap_dates()


@router.post("/cancel")
def cancel(served: Served) -> None:
    served.job.cancel()


@router.post("/report")
def set_dates_or_threshold(served: Served, options: dict[str, Any]) -> None:
    served.set_dates_or_threshold(**options)


@router.get("/plan")
def plan(served: Served) -> dict[str, Any]:
    """Apart from the state, so that an answer never waits for it."""
    return {goal: each.model_dump() for goal, each in served.view.summary.plan.items()}


@router.post("/area")
def set_area(served: Served, area: DrawnArea = DrawnArea()) -> None:  # noqa: B008
    corners = [list(corner) for corner in area.corners] if area.corners else None
    served.set_area(area.speaker, corners)


@router.post("/publication")
def set_publication(served: Served, given: Publication) -> None:
    served.set_texts(given.speaker, given.texts)


@router.post("/name")
def rename(served: Served, name: Annotated[Name, Body(embed=True)], request: Request) -> None:
    others = set(request.app.state.registry.folders().values()) - {served.folder.resolve()}
    if run_list.is_taken(name, others):
        raise InputError(name, "is the name of another run", "Choose another name")
    served.rename(name)


@router.post("/delete")
def delete(served: Served, request: Request) -> None:
    request.app.state.registry.delete(served)
