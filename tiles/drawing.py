"""Polygons, given in the grid's pixels, drawn onto a window."""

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
