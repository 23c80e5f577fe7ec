"""The lines and names on a printed map, as plain shapes that the sheet and the report both draw."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import shapely

from damagemap.outputs.colours import COLOURS, SHARE_CLASSES, ZONE_COLOUR, ZONE_OPACITY
from damagemap.outputs.maps.frames import holds
from damagemap.results.summary import Summary
from tiles.grid import LONLAT, Array, Window

LONGEST_NAME = 28
MOST_NAMED_FACILITIES = 20  # on one panel; the damaged come first
HALF_OPAQUE = "80"
LETTER_ASPECT = 0.6
NAMED_FROM = 0.012  # an area's share of the panel


class Label(NamedTuple):
    x: float
    y: float
    text: str
    kind: str  # area, place or tag


class Overlay(NamedTuple):
    """All is in the grid's pixels."""

    fills: list[tuple[Any, str]]  # polygons, with their colours
    context: list[Array]  # lines
    borders: list[Array]
    boxes: list[Window]
    places: Array
    facilities: list[tuple[float, float, str]]  # each with its symbol
    labels: list[Label]
    route: Array | None = None


def share_colour(share: float) -> str:
    """Return an area's colour on the map of damaged shares."""
    if pd.isna(share):
        return COLOURS["not_assessed"]
    return [colour for low, _, colour in SHARE_CLASSES if share >= low][-1]


def overlay(
    summary: Summary,
    window: Window,
    letter_share: float,
    tagged: Iterable[tuple[Window, str]] = (),
    *,
    choropleth: bool = False,
) -> Overlay:
    """Gather what lies in a window.

    Args:
        summary: The run.
        window: The ground that is shown.
        letter_share: A letter's height, as a share of the window's width.
        tagged: Boxes to draw, each with its letter or number.
        choropleth: Whether areas are filled by their damaged share.
    """
    geography, frame = summary.geography, shapely.box(*window.bounds)
    tolerance = window.width / 1500
    boxes = [(box, tag) for box, tag in tagged if window.intersection(box)]
    wanted = [Label(box.col + box.width, box.row, tag, "tag") for box, tag in boxes]
    fills, borders = [], []
    if not choropleth and len(near := geography.zone_index.query(frame)):
        zones = shapely.multipolygons(geography.zone_index.geometries[near]).intersection(frame)
        fills.append((zones.simplify(tolerance), f"{ZONE_COLOUR}{ZONE_OPACITY:02x}"))
    for index, area in summary.areas.iterrows() if choropleth or summary.own_areas else ():
        shape = geography.area_outlines[index]
        if shape is None or not shape.intersects(frame):
            continue
        part = shape.intersection(frame)
        if choropleth:
            colour = share_colour(area["estimate_share"])
            if summary.own_areas:  # off the imagery, the hatching shows through
                fills.append((part.simplify(tolerance), colour + HALF_OPAQUE))
            fills.append((part.intersection(geography.coverage_px).simplify(tolerance), colour))
        if summary.own_areas:
            borders += _lines(shape.buffer(0).boundary, frame, tolerance)
            if part.area > NAMED_FROM * frame.area:
                centre = part.representative_point()
                wanted.append(Label(centre.x, centre.y, _short(area["area"]), "area"))

    facilities = [] if choropleth else _facilities(summary, window)
    named = [Label(x, y, _short(name), "place") for x, y, _, name in facilities[::-1] if name]
    wanted += named[:MOST_NAMED_FACILITIES]
    context, places = [], []
    for shape, name in geography.context_outlines:
        if not shape.intersects(frame):
            continue
        if shape.geom_type != "Point":
            context += _lines(shape.boundary if shape.area else shape, frame, tolerance)
            continue
        places.append((shape.x, shape.y))
        if name:
            wanted.append(Label(shape.x, shape.y, _short(name), "place"))
    return Overlay(
        fills,
        context,
        borders,
        [box for box, _ in boxes],
        np.reshape(places, (-1, 2)),
        [(x, y, grade) for x, y, grade, _ in facilities],
        placed(wanted, window, letter_share * window.width),
    )


def _short(name: str) -> str:
    return name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 1]}…"


def _lines(shape: Any, frame: Any, tolerance: float) -> list[Array]:
    parts = shapely.get_parts(shape.intersection(frame).simplify(tolerance))
    return [shapely.get_coordinates(part) for part in parts if part.length]


def _facilities(summary: Summary, window: Window) -> list[tuple[float, float, str, str]]:
    """Return the place, the symbol and the name of each facility in the window."""
    table = summary.facilities[::-1]  # the damaged are drawn last
    points = summary.shown.buildings.grid.to_pixels(table.geometry.to_numpy(), LONLAT)
    xy = shapely.get_coordinates(points)
    inside = holds(window, xy)
    grades = table["grade"].fillna(table["status"])[inside]
    return list(zip(*xy[inside].T, grades, table["name"].fillna("")[inside], strict=True))


def placed(labels: list[Label], window: Window, letter_px: float) -> list[Label]:
    """Move each label until it lies in the window and covers no other; or else drop it."""
    frame, taken, placed = shapely.box(*window.bounds), shapely.Polygon(), []
    steps = sorted(np.argwhere(np.ones((5, 5))) - 2, key=lambda step: np.abs(step).sum())
    for label in labels:
        half = np.array([LETTER_ASPECT * len(label.text) + 0.3, 1.2]) * letter_px / 2
        beside = {"area": (0, 0), "place": (0, -1.4), "tag": (1.2, -0.8)}[label.kind]
        for step in steps:
            centre = (label.x, label.y) + (beside + 1.4 * step) * np.minimum(half, letter_px)
            centre = centre.clip(window.bounds[:2] + half + 1, window.bounds[2:] - half - 1)
            box = shapely.box(*(centre - half), *(centre + half))
            if frame.contains(box) and not taken.intersects(box):
                taken = taken.union(box)
                placed.append(label._replace(x=centre[0], y=centre[1]))
                break
    return placed
