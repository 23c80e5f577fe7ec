"""OpenStreetMap's buildings in an area, through Overpass: one query at a time."""

import itertools
import json
import math
import threading
from collections.abc import Sequence
from datetime import date, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import geopandas as gpd
import numpy as np
import shapely
from urllib3 import Retry

from damagemap.core.fingerprints import fingerprint
from damagemap.core.progress import Progress
from damagemap.inputs.open_data.services import address, ask_json, asking, boxes_of
from tiles.atomic import write_text
from tiles.grid import LONLAT
from tiles.remote import RETRIES

LARGEST_SIDE_DEGREES = 0.1
MOST_SPLITS = 3
QUERY_TIMEOUT_S = 120
BUSY_PAUSE_S = 30
KEPT_TAGS = ("name", "building", "amenity", "healthcare")
_ONE_AT_A_TIME = threading.Lock()


class PatientRetry(Retry):
    """Waits half a minute or more before each new try, as Overpass asks."""

    def get_backoff_time(self) -> float:
        return max(BUSY_PAUSE_S, super().get_backoff_time())


# A busy server answers 429 or 504 for minutes. This waits for about eight.
PATIENT = PatientRetry(**vars(RETRIES)).new(status=8, backoff_factor=10, backoff_max=90)


def osm_buildings(
    area: Any, event_day: str | None, arrived: Path, progress: Progress
) -> tuple[gpd.GeoDataFrame, str]:
    """Return the buildings, and their credit. Each box's answer is kept in the folder `arrived`.

    Volunteers draw many buildings after an event, and retag or delete ruins. So today's map is
    joined with that of the day before the event.
    """
    url = address("DAMAGEMAP_OVERPASS_URL")
    before = event_day and str(date.fromisoformat(event_day) - timedelta(1))
    boxes = [piece for box in boxes_of(area) for piece in _pieces(box, LARGEST_SIDE_DEGREES)]
    rows = {}
    tags: dict[str, dict[str, str]] = {}
    with _ONE_AT_A_TIME, asking(url):
        for done, box in enumerate(boxes):
            stage = "Fetching OpenStreetMap's footprints (a busy server is waited for)"
            progress(stage, done, len(boxes))
            for day in dict.fromkeys([before, None]):
                kept = arrived / f"{fingerprint(box, day)}.json"
                if not kept.exists():
                    write_text(kept, json.dumps(_elements(url, box, day, MOST_SPLITS)))
                for each in json.loads(kept.read_bytes()):
                    name = f"{each['type']}/{each['id']}"
                    tags[name] = each.get("tags", {}) | tags.get(name, {})  # as it was in use
                    rows[name] = [name, *map(tags[name].get, KEPT_TAGS), _outline(each)]
    frame = gpd.GeoDataFrame(
        list(rows.values()), columns=["osm_id", *KEPT_TAGS, "geometry"], crs=LONLAT
    )
    frame = frame[shapely.area(frame.geometry.to_numpy()) > 0].dropna(axis=1, how="all")
    days = " and ".join(filter(None, [before, str(date.today())]))
    return frame, f"OpenStreetMap contributors, as of {days}, ODbL"


def _pieces(box: Sequence[float], side: float) -> list[tuple[float, ...]]:
    xs, ys = (
        np.linspace(box[i], box[i + 2], math.ceil((box[i + 2] - box[i]) / side) + 1).tolist()
        for i in (0, 1)
    )
    return [(w, s, e, n) for w, e in itertools.pairwise(xs) for s, n in itertools.pairwise(ys)]


def ask_overpass(url: str, box: Sequence[float], day: str | None, retries: Retry) -> dict[str, Any]:
    """Ask for the buildings in one box."""
    west, south, east, north = box
    kinds = (
        f'{kind}["{key}"]["{key}"!="no"]({south},{west},{north},{east});'
        for kind in ("way", "relation")
        for key in ("building", "destroyed:building")
    )
    when = f'[date:"{day}T00:00:00Z"]' if day else ""
    query = f"[out:json][timeout:{QUERY_TIMEOUT_S}]{when};({''.join(kinds)});out geom;"
    body = urlencode({"data": query}).encode()
    return ask_json(url, body=body, timeout_s=QUERY_TIMEOUT_S + 30, retries=retries)


def _elements(url: str, box: Sequence[float], day: str | None, splits: int) -> list[dict[str, Any]]:
    """Return a box's buildings. If its query times out, its halves are asked for."""
    west, south, east, north = box
    answer = ask_overpass(url, box, day, PATIENT)
    if "remark" not in answer:  # a time-out is valid JSON too, with some elements or none
        return list(answer["elements"])
    if not splits:
        raise OSError(answer["remark"])
    halves = _pieces(box, 0.51 * max(east - west, north - south))
    return [each for half in halves for each in _elements(url, half, day, splits - 1)]


def _outline(element: dict[str, Any]) -> Any:
    members = (each for each in element.get("members", [element]) if each["type"] == "way")
    ways = [way for way in members if way.get("role", "outer") in ("outer", "inner", "outline", "")]
    corners = ([(node["lon"], node["lat"]) for node in way["geometry"]] for way in ways)
    lines = [shapely.LineString(each) for each in corners if len(each) > 1]
    return shapely.build_area(shapely.union_all(lines))
