"""Before and after pictures of a building, for the report and the viewer."""

import cv2
import numpy as np
import shapely
from affine import Affine

from tiles.grid import Array, Grid, Window
from tiles.mosaic import Canvas, Mosaic

SMALLEST_VIEW_M = 44
ANSWERING_VIEW_M = 72  # a flood is seen round a house
DIM_RANGE, MOST_GAIN = 90, 8  # in grey levels, and as a factor


def encode_image(pixels: Array, suffix: str, quality: int = 95) -> bytes:
    """Encode RGB or RGBA pixels as a .jpg or .png file."""
    options = [cv2.IMWRITE_JPEG_QUALITY, quality] if suffix == ".jpg" else []
    order = [2, 1, 0, 3][: pixels.shape[2]]
    return cv2.imencode(suffix, pixels[..., order], options)[1].tobytes()


def view_of(mosaic: Mosaic, grid: Grid, window: Window, size_px: int) -> Array:
    transform = grid.transform(window) * Affine.scale(window.width / size_px)
    rgb, valid = mosaic.warp(
        Canvas(grid.crs, transform, (size_px * window.height // window.width, size_px))
    )
    darkest, brightest = np.percentile(rgb[valid], (0.5, 99.5)) if valid.any() else (0, 255)
    if brightest - darkest < DIM_RANGE:  # a veil hides less from a person once it is stretched
        gain = min(2 * DIM_RANGE / max(brightest - darkest, 1), MOST_GAIN)
        rgb = (128 + gain * (rgb - (darkest + brightest) / 2)).clip(0, 255).astype(np.uint8)
    rgb[~valid] = 128
    return rgb


def draw_outline(
    rgb: Array, outline: shapely.Geometry, window: Window, colour: tuple[int, ...], width: int = 1
) -> None:
    scale = 16 * rgb.shape[1] / window.width
    rings = [
        shapely.get_coordinates(ring) - window[:2]
        for ring in shapely.get_rings(shapely.get_parts(outline))
    ]
    lines = [np.round(ring * scale).astype(np.int32) for ring in rings]
    cv2.polylines(rgb, lines, True, colour, width, cv2.LINE_AA, 4)


def building_picture(
    mosaic: Mosaic,
    grid: Grid,
    outline: shapely.Geometry,
    size_px: int,
    view_m: float = SMALLEST_VIEW_M,
    quality: int = 95,
) -> bytes:
    """Return a JPEG, with a thin line a little outside the building, where it hides nothing."""
    left, top, right, bottom = outline.bounds
    side = round(max(view_m / grid.resolution_m, 1.4 * max(right - left, bottom - top)))
    window = Window.around((left + right) / 2, (top + bottom) / 2, side)
    rgb = view_of(mosaic, grid, window, size_px)
    around = outline.buffer(2 / grid.resolution_m, join_style="mitre")
    draw_outline(rgb, around, window, (255, 255, 255), 1 + size_px // 400)
    return encode_image(rgb, ".jpg", quality)
