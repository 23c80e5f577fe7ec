"""The tiles of a web map."""

from typing import NamedTuple

import numpy as np
from affine import Affine

from tiles.grid import Array, Window
from tiles.mosaic import Canvas

TILE_PX = 256
MERCATOR, WORLD_M = "EPSG:3857", 40_075_016.685578488
WHOLE_TILE = Window(0, 0, TILE_PX, TILE_PX)


class Tile(NamedTuple):
    zoom: int
    x: int
    y: int

    def canvas(self, window: Window = WHOLE_TILE) -> Canvas:
        step = WORLD_M / 2**self.zoom / TILE_PX
        left, top = self.x * TILE_PX + window.col, self.y * TILE_PX + window.row
        transform = Affine(step, 0, left * step - WORLD_M / 2, 0, -step, WORLD_M / 2 - top * step)
        return Canvas(MERCATOR, transform, window.shape)


def world_shares(lonlat: Array) -> Array:
    """Convert places to web Mercator, from 0 to 1 across the world and down it."""
    lon, lat = np.radians(lonlat).T
    radians = np.column_stack([np.pi + lon, np.pi - np.arcsinh(np.tan(lat))])
    return np.asarray(radians / (2 * np.pi))
