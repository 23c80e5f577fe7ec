"""Where a map's labels go: on the map, on no other label, and on no damaged building."""

import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import shapely

from tiles.grid import Array, Window

LONGEST_NAME = 28
LETTER_WIDTH, LINE_HEIGHT = 0.62, 1.4  # in a letter's height
# From a label's place to its middle, in half its size.
BESIDE = {"area": (0, 0), "edge": (0, 0), "place": (0, -1.6), "tag": (1.2, -1)}
STEPS = sorted(np.argwhere(np.ones((7, 7))) - 3, key=lambda step: np.abs(step).sum())


class Label(NamedTuple):
    x: float
    y: float
    text: str
    kind: str  # one of BESIDE. A tag must be shown, and one at the edge must not move


def placed(
    labels: Sequence[Label], window: Window, letter: float, damaged: Array
) -> list[dict[str, Any]]:
    """Move each label to a free place nearby, or else drop it. Returns places in shares of the map.

    `letter` is a letter's height, as a share of the window's width.
    """
    frame, letter_px = shapely.box(*window.bounds), letter * window.width
    damage, taken, found = shapely.STRtree(shapely.points(damaged)), list[Any](), []
    for x, y, text, kind in labels:
        short = text if len(text) <= LONGEST_NAME else f"{text[: LONGEST_NAME - 1]}…"
        widths = (
            1 if unicodedata.east_asian_width(each) in "WF" else LETTER_WIDTH for each in short
        )
        half = np.array([sum(widths) + 0.6, LINE_HEIGHT]) * letter_px / 2
        steps = np.array(STEPS[:1] if kind == "edge" else STEPS) * 1.4 * np.minimum(half, letter_px)
        middles = (x, y) + BESIDE[kind] * half + steps
        middles = middles.clip(window.bounds[:2] + half * 1.05, window.bounds[2:] - half * 1.05)
        boxes = shapely.box(*(middles - half).T, *(middles + half).T)
        is_free = shapely.contains(frame, boxes) & ~shapely.intersects(
            shapely.GeometryCollection(taken), boxes
        )
        covers = np.bincount(damage.query(boxes)[0], minlength=len(boxes))
        best = np.where(is_free, covers, np.inf).argmin()
        if is_free[best] and (kind in ("tag", "edge") or not covers[best]):
            taken.append(boxes[best])
            across, down = ((middles[best] - window[:2]) / window[2:]).tolist()
            width = float(2 * half[0] / window.width)
            found.append({"x": across, "y": down, "width": width, "text": short, "kind": kind})
    return found
