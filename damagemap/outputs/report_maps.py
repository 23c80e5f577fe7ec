"""The report's two maps: the whole event, and its worst-hit streets."""

import cv2
import numpy as np
import shapely

from damagemap.core.status import Status
from damagemap.outputs.pictures import draw_outline, encode_image, view_of
from damagemap.outputs.styles import COLOURS, rgb
from damagemap.run.damage_map import DamageMap
from tiles.drawing import fill_outline
from tiles.grid import LONLAT, Array, Window
from tiles.mosaic import Mosaic

MAP_PX = 900
CLOSE_UP_M = 320
INK = (30, 30, 30)


def close_up_window(damage_map: DamageMap) -> Window | None:
    damaged = damage_map.buildings.anchors[damage_map.verdicts() == Status.DAMAGED]
    if not len(damaged):
        return None
    side = round(CLOSE_UP_M / damage_map.buildings.grid.resolution_m)
    _, square, counts = np.unique(damaged // side, axis=0, return_inverse=True, return_counts=True)
    col, row = damaged[square.ravel() == counts.argmax()].mean(0)
    return Window.around(col, row, side)


def overview_map(damage_map: DamageMap, close_up: Window | None) -> bytes:
    grid = damage_map.buildings.grid
    coverage = grid.to_pixels(damage_map.coverage, LONLAT)
    corners = np.vstack([np.reshape(coverage.bounds, (2, 2)), damage_map.buildings.anchors])
    centre, side = (corners.min(0) + corners.max(0)) / 2, 1.14 * np.ptp(corners, axis=0).max()
    scale, origin = MAP_PX / side, centre - side / 2
    picture = np.full((MAP_PX, MAP_PX, 3), 255, np.uint8)
    imaged = np.zeros((MAP_PX, MAP_PX), np.uint8)
    fill_outline(
        imaged,
        shapely.transform(coverage, lambda xy: (xy - origin) * scale),
        Window(0, 0, MAP_PX, MAP_PX),
        1,
    )
    picture[imaged > 0] = (226, 224, 216)
    spots, verdicts = (
        ((damage_map.buildings.anchors - origin) * scale).round().astype(int),
        damage_map.verdicts(),
    )
    radius = int(np.clip(6 / grid.resolution_m * scale, 2, 7))
    for verdict in (Status.NOT_DAMAGED, Status.NOT_ASSESSED, Status.DAMAGED):
        colour = (90, 90, 90) if verdict == Status.NOT_ASSESSED else rgb(COLOURS[verdict.key])
        for spot in np.unique(spots[verdicts == verdict], axis=0).tolist():
            cv2.circle(picture, spot, radius, colour, -1, cv2.LINE_AA)
    if close_up:
        start, end = ((np.reshape(close_up.bounds, (2, 2)) - origin) * scale).astype(int).tolist()
        cv2.rectangle(picture, start, end, INK, 2)
    _draw_scale(picture, grid.resolution_m / scale)
    return encode_image(picture, ".png")


def close_up_map(damage_map: DamageMap, window: Window, after: Mosaic) -> bytes:
    buildings, verdicts = damage_map.buildings, damage_map.verdicts()
    picture = view_of(after, buildings.grid, window, MAP_PX)
    for row in buildings.index.query(shapely.box(*window.bounds)):
        draw_outline(
            picture, buildings.outlines[row], window, rgb(COLOURS[Status(verdicts[row]).key]), 2
        )
    _draw_scale(picture, buildings.grid.resolution_m * window.width / MAP_PX)
    return encode_image(picture, ".jpg")


def _draw_scale(picture: Array, metres_per_px: float) -> None:
    lengths = (digit * 10**power for power in range(7) for digit in (1, 2, 5))
    metres = max(length for length in lengths if length <= metres_per_px * MAP_PX / 5)
    length_px, bottom = round(metres / metres_per_px), MAP_PX - 20
    label = f"{metres // 1000} km" if metres >= 1000 else f"{metres} m"
    cv2.rectangle(picture, (8, bottom - 26), (length_px + 130, bottom + 12), (255, 255, 255), -1)
    cv2.rectangle(picture, (18, bottom - 10), (18 + length_px, bottom - 4), INK, -1)
    cv2.putText(
        picture,
        label,
        (length_px + 28, bottom + 2),
        cv2.FONT_HERSHEY_SIMPLEX,
        0.8,
        INK,
        2,
        cv2.LINE_AA,
    )
