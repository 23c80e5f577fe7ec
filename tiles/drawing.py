"""Polygons, given in the grid's pixels, drawn onto a window."""

from itertools import pairwise

import cv2
import numpy as np
import shapely

from tiles.grid import Array, Window


def fill_outline(canvas: Array, outline: shapely.Geometry, window: Window, value: int) -> Array:
    """Fill a polygon with `value`, on a canvas that covers `window`."""
    is_one_ring = outline.geom_type == "Polygon" and not shapely.get_num_interior_rings(outline)
    rings = [outline] if is_one_ring else shapely.get_rings(shapely.get_parts(outline))
    origin = (window.col + 0.5, window.row + 0.5)
    points = [
        np.round((shapely.get_coordinates(ring) - origin) * 16).astype(np.int32) for ring in rings
    ]
    return cv2.fillPoly(canvas, points, (value,), shift=4) if any(map(len, points)) else canvas


def disc(radius_px: int) -> Array:
    """Return a round kernel, to grow or shrink a mask by."""
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius_px + 1,) * 2)


class Polygons:
    """Many polygons, taken apart once, so that each is quickly drawn."""

    def __init__(self, outlines: Array) -> None:
        parts, of_part = shapely.get_parts(outlines, return_index=True)
        rings, of_ring = shapely.get_rings(parts, return_index=True)
        self._corners = np.round((shapely.get_coordinates(rings) - 0.5) * 16).astype(np.int64)
        self._starts = np.r_[0, shapely.get_num_coordinates(rings).cumsum()].tolist()
        self._first_ring = np.searchsorted(of_part[of_ring], np.arange(len(outlines) + 1)).tolist()

    def fill(self, canvas: Array, window: Window, rows: Array, values: Array) -> Array:
        """Fill these polygons with their values, one after another."""
        origin = 16 * np.array(window[:2])
        for row, value in zip(rows.tolist(), values.tolist(), strict=True):
            starts = self._starts[self._first_ring[row] : self._first_ring[row + 1] + 1]
            if rings := [
                (self._corners[a:b] - origin).astype(np.int32) for a, b in pairwise(starts)
            ]:
                cv2.fillPoly(canvas, rings, (value,), shift=4)
        return canvas
