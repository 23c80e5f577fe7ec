"""The lines and names on a printed map."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import shapely

from damagemap.outputs.colours import COLOURS, SHARE_CLASSES, ZONE_COLOUR, ZONE_OPACITY
from damagemap.outputs.maps.frames import Frame, holds
from damagemap.outputs.maps.labels import Label
from damagemap.outputs.maps.panels import length_text, round_length
from damagemap.results.summary import Summary
from tiles.grid import LONLAT, Array, Grid, Window

MOST_NAMED = 20  # facilities on one panel, from the damaged ones; and as many places
NAMED_FROM = 0.012  # an area's share of the panel


@dataclass
class Overlay:
    """All is in the grid's pixels."""

    fills: list[tuple[Any, str, float]] = field(default_factory=list)  # shape, colour and rim
    graticule: list[Array] = field(default_factory=list)
    context: list[Array] = field(default_factory=list)
    borders: list[Array] = field(default_factory=list)
    lines: list[Array] = field(default_factory=list)  # a route, boxes and the scale bar
    places: list[tuple[float, float]] = field(default_factory=list)
    facilities: list[tuple[float, float, str]] = field(default_factory=list)  # with their symbols
    labels: list[Label] = field(default_factory=list)  # from the most wanted


def share_colour(share: float) -> str:
    """Return an area's colour on the map of damaged shares."""
    if pd.isna(share):
        return COLOURS["not_assessed"]
    return [colour for low, _, colour in SHARE_CLASSES if share >= low][-1]


def overlay(summary: Summary, window: Window, *, choropleth: bool = False) -> Overlay:
    """Gather what lies in a window. In a `choropleth`, areas are filled by their damaged share."""
    geography, frame, drawn = summary.geography, shapely.box(*window.bounds), Overlay()
    tolerance = window.width / 1500
    if not choropleth and len(near := geography.zone_index.query(frame)):
        zones = shapely.multipolygons(geography.zone_index.geometries[near]).intersection(frame)
        drawn.fills.append((zones.simplify(tolerance), f"{ZONE_COLOUR}{ZONE_OPACITY:02x}", 0))
    for index, area in summary.areas.iterrows() if choropleth or summary.own_areas else ():
        shape = geography.area_outlines[index]
        if shape is None or not shape.intersects(frame):
            continue
        part = shape.intersection(frame)
        if choropleth:  # the rim lets a small patch be seen
            imaged = part.intersection(geography.coverage_px).simplify(tolerance)
            rim = 9 * (imaged.area < 0.1 * part.area)
            drawn.fills.append((imaged, share_colour(area["estimate_share"]), rim))
        if summary.own_areas:
            drawn.borders += _lines(shape.buffer(0).boundary, frame, tolerance)
            if part.area > NAMED_FROM * frame.area:
                middle = part.representative_point()
                drawn.labels.append(Label(middle.x, middle.y, area["area"], "area"))
    facilities = [] if choropleth else _facilities(summary, window)
    drawn.facilities = [each[:3] for each in facilities]
    named = [Label(x, y, name, "place") for x, y, _, name in facilities[::-1] if name]
    drawn.labels += named[:MOST_NAMED]
    for shape, name in geography.context_outlines:
        if shape.intersects(frame) and shape.geom_type != "Point":
            drawn.context += _lines(shape.boundary if shape.area else shape, frame, tolerance)
        elif shape.intersects(frame):
            drawn.places.append((shape.x, shape.y))
            is_named = name and len(drawn.places) <= MOST_NAMED
            drawn.labels += [Label(shape.x, shape.y, name or "", "place")] * bool(is_named)
    return drawn


def box_line(window: Window) -> Array:
    return np.asarray(shapely.get_coordinates(shapely.box(*window.bounds)))


def with_scale(drawn: Overlay, window: Window, grid: Grid, letter_px: float) -> Overlay:
    """Add a scale bar. Its label comes first, so that no other takes its place."""
    length_m = round_length(window.width * grid.resolution_m / 4)
    left, low = window.col + letter_px, window.bounds[3] - 2.2 * letter_px
    right, high = left + length_m / grid.resolution_m, low - letter_px / 3
    drawn.lines.append(np.array([(left, high), (left, low), (right, low), (right, high)]))
    drawn.labels.insert(
        0, Label((left + right) / 2, low - letter_px, length_text(length_m), "edge")
    )
    return drawn


def with_graticule(drawn: Overlay, frame: Frame, grid: Grid) -> Overlay:
    """Add meridians and parallels, with their degrees at the bottom and at the left edge."""
    window = frame.window
    bounds = np.reshape(grid.from_pixels(shapely.box(*window.bounds), LONLAT).bounds, (2, 2))
    for axis, letters in enumerate(("EW", "NS")):
        low, high = bounds[:, axis]
        step = round_length((high - low) / (1 + 2.5 * frame.box[2]) * 1.6e5) / 1e5
        for degrees in np.arange(math.ceil(low / step), high / step) * step:
            ends = bounds.copy()
            ends[:, axis] = degrees
            line = shapely.get_coordinates(grid.to_pixels(shapely.linestrings(ends), LONLAT))
            drawn.graticule.append(line)
            value, digits = degrees - 360 * (degrees > 180), max(0, -math.floor(math.log10(step)))
            if 0.1 < (line[0, axis] - window[axis]) / window[2 + axis] < 0.8:
                text = f"{abs(value):.{digits}f}°{letters[int(value < 0)]}"
                drawn.labels.append(Label(line[0, 0], line[0, 1], text, "edge"))
    return drawn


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
