"""Made-up houses and roads, painted onto the event's own ground.

Marks show a few large houses of a few colours. These show the finder that a building is any crisp,
closed shape with a shadow, whether white or dark, large or small; and that a road is none.
"""

from typing import Any, NamedTuple

import cv2
import numpy as np
import shapely

from tiles.grid import Array

SPACING_M = 30
WIDTHS_M = (5, 17)
FINER = 2  # they are drawn at this many points a pixel


class Painted(NamedTuple):
    image: Array
    centres: Array  # (houses, 2): rows and columns
    radii_px: Array  # half of each one's width


def paint(ground: Array, resolution_m: float, rng: np.random.Generator) -> Painted:
    """Paint made-up houses onto real ground."""
    size, metre = len(ground), FINER / resolution_m
    canvas = np.zeros((FINER * size, FINER * size, 4), np.uint8)
    spacing, shadow = SPACING_M * metre, rng.normal(0, 1, 2) * metre
    road = _road(canvas, metre, rng)
    places, radii = [], []
    for place in (np.argwhere(np.ones((int(len(canvas) / spacing),) * 2)) + 0.5) * spacing:
        place += rng.uniform(-0.15, 0.15, 2) * spacing
        width = np.exp(rng.uniform(*np.log(WIDTHS_M))) * metre
        if road.distance(shapely.Point(place)) > 0.7 * width and rng.random() < 0.8:
            _house(canvas, place, width, shadow, rng)
            places.append(place[::-1] / FINER)
            radii.append(width / 2 / FINER)
    soft = cv2.GaussianBlur(
        cv2.resize(canvas, (size, size), interpolation=cv2.INTER_AREA).astype(np.float32),
        (0, 0),
        rng.uniform(0.5, 0.9),
    )
    cover = soft[..., 3:] / 255
    # A trace of the ground's own grain keeps the paint from being smoother than any roof.
    grain = ground - cv2.GaussianBlur(ground.astype(np.float32), (0, 0), 1.5)
    image = ground * (1 - cover) + soft[..., :3] + 0.35 * cover * grain
    return Painted(
        image.clip(0, 255).astype(np.uint8), np.reshape(places, (-1, 2)), np.array(radii)
    )


def _fill(canvas: Array, shape: Any, colour: Array, opacity: float = 1) -> None:
    points = np.round(shapely.get_coordinates(shape)).astype(np.int32)
    cv2.fillPoly(canvas, [points], [*(opacity * np.clip(colour, 0, 255)).tolist(), 255 * opacity])


def _road(canvas: Array, metre: float, rng: np.random.Generator) -> Any:
    middle = rng.uniform(0.3, 0.7, 2) * len(canvas)
    turn = rng.uniform(0, np.pi)
    ends = [
        middle + len(canvas) * np.array([np.cos(angle), np.sin(angle)])
        for angle in (turn, turn + np.pi + rng.normal(0, 0.5))
    ]
    road = shapely.LineString([ends[0], middle, ends[1]]).buffer(rng.uniform(2, 6) * metre)
    _fill(canvas, road, rng.uniform(80, 170) + np.array([4, 2, -2]))
    return road


def _house(
    canvas: Array, centre: Array, width: float, shadow: Array, rng: np.random.Generator
) -> None:
    """Draw one made-up house."""
    turn = rng.uniform(0, np.pi)
    length = width * rng.uniform(1, 1.9)
    axes = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])

    def part(left: float, top: float, right: float, bottom: float, moved: Array | float = 0) -> Any:
        return shapely.transform(
            shapely.box(left, top, right, bottom),
            lambda xy: (xy * (length, width)) @ axes + centre + moved,
        )

    warmth = rng.choice([0, 0, 0.08, 0.22, -0.06]) * np.array([1, 0, -1])
    colour = rng.uniform(60, 245) * (1 + warmth)
    slope = rng.uniform(0, 0.2)
    parts = [(-0.5, -0.5, 0.5, 0.5)] + [(0.05, 0, 0.5, rng.uniform(0.6, 0.9))] * (
        rng.random() < 0.4
    )
    for box in parts:
        _fill(canvas, part(*box, shadow), np.array([22, 28, 30]), 0.75)
    for left, top, right, bottom in reversed(parts):
        _fill(canvas, part(left, top, right, bottom), colour * rng.uniform(0.93, 1.07))
        _fill(canvas, part(left, top, right, (top + bottom) / 2), colour * (1 - slope))
