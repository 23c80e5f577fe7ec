"""OpenStreetMap's buildings in an area, through Overpass: one query at a time."""

import itertools
import math
import threading
from collections.abc import Sequence
from datetime import date, timedelta
from typing import Any
from urllib.parse import urlencode

import geopandas as gpd
import numpy as np
import shapely

from damagemap.core.progress import Progress
from damagemap.inputs.open_data.services import address, ask_json, asking, boxes_of
from tiles.grid import LONLAT

LARGEST_SIDE_DEGREES = 0.1
MOST_SPLITS = 3
QUERY_TIMEOUT_S = 120
_ONE_AT_A_TIME = threading.Lock()


def osm_buildings(
    area: Any, event_day: str | None, progress: Progress
) -> tuple[gpd.GeoDataFrame, str]:
    """The buildings, and their credit. Mappers retag ruins, so the day before the event is best."""
    url = address("DAMAGEMAP_OVERPASS_URL")
    shapes: dict[str, Any] = {}
    before = event_day and str(date.fromisoformat(event_day) - timedelta(1))
    boxes = [piece for box in boxes_of(area) for piece in _pieces(box, LARGEST_SIDE_DEGREES)]
    with _ONE_AT_A_TIME, asking(url):
        for done, box in enumerate(boxes):
            progress("Fetching OpenStreetMap's footprints", done, len(boxes))
            shapes |= {
                f"{each['type']}/{each['id']}": _outline(each)
                for each in _elements(url, box, before, MOST_SPLITS)
            }
    frame = gpd.GeoDataFrame({"osm_id": list(shapes)}, geometry=list(shapes.values()), crs=LONLAT)
    return frame[
        shapely.area(frame.geometry.to_numpy()) > 0
    ], f"OpenStreetMap contributors, as of {before or date.today()}, ODbL"


def _pieces(box: Sequence[float], side: float) -> list[tuple[float, ...]]:
    xs, ys = (
        np.linspace(box[i], box[i + 2], math.ceil((box[i + 2] - box[i]) / side) + 1).tolist()
        for i in (0, 1)
    )
    return [(w, s, e, n) for w, e in itertools.pairwise(xs) for s, n in itertools.pairwise(ys)]


def _elements(url: str, box: Sequence[float], day: str | None, splits: int) -> list[dict[str, Any]]:
    west, south, east, north = box
    kinds = (
        f'{kind}["{key}"]["{key}"!="no"]({south},{west},{north},{east});'
        for kind in ("way", "relation")
        for key in ("building", "destroyed:building")
    )
    when = f'[date:"{day}T00:00:00Z"]' if day else ""
    query = f"[out:json][timeout:{QUERY_TIMEOUT_S}]{when};({''.join(kinds)});out geom;"
    answer = ask_json(url, body=urlencode({"data": query}).encode(), timeout_s=QUERY_TIMEOUT_S + 30)
    if "remark" not in answer:  # a time-out is valid JSON too, with some elements or none
        return list(answer["elements"])
    if not splits:
        raise OSError(answer["remark"])
    halves = _pieces(box, 0.51 * max(east - west, north - south))
    return [each for half in halves for each in _elements(url, half, day, splits - 1)]


def _outline(element: dict[str, Any]) -> Any:
    ways = [
        member
        for member in element.get("members", [element])
        if member["type"] == "way"
        and member.get("role", "outer") in ("outer", "inner", "outline", "")
    ]
    lines = [
        shapely.LineString([(node["lon"], node["lat"]) for node in way["geometry"]])
        for way in ways
        if len(way["geometry"]) > 1
    ]
    return shapely.build_area(shapely.union_all(lines))
