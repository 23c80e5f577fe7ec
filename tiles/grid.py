"""One metric grid for both dates, and the windows, cells and blocks on it.

Pixel (0, 0) lies at the origin of the CRS, so a place keeps its pixel whatever the scene's extent.
All image work is done per cell of a fixed lattice. A block only groups cells, which is why its
size cannot change a result.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyproj
import shapely
from affine import Affine
from numpy.typing import NDArray

CELL_PX = 512
LONLAT = "EPSG:4326"
# Longitudes run on past 180°, and start again at this meridian, which crosses no town. So a scene
# of Fiji is one polygon. Files for people get `wrapped` longitudes.
SEAM_LONGITUDE = -169.2
METRES_A_DEGREE = 111_000
MAX_SCALE_ERROR = 0.005

Array = NDArray[Any]
Cell = tuple[int, int]
Block = tuple[Cell, ...]


class Window(NamedTuple):
    """A rectangle of whole pixels."""

    col: int
    row: int
    width: int
    height: int

    @classmethod
    def of_cell(cls, cell: Cell) -> "Window":
        return cls(cell[0] * CELL_PX, cell[1] * CELL_PX, CELL_PX, CELL_PX)

    @classmethod
    def around(cls, col: float, row: float, size_px: int) -> "Window":
        """Return the square that is centred on a point."""
        left = math.floor(col - size_px / 2 + 0.5)
        top = math.floor(row - size_px / 2 + 0.5)
        return cls(left, top, size_px, size_px)

    @classmethod
    def covering(cls, bounds_px: Iterable[float]) -> "Window":
        """Return the smallest window that holds left, top, right and bottom."""
        left, top, right, bottom = bounds_px
        col, row = math.floor(left), math.floor(top)
        return cls(col, row, max(1, math.ceil(right) - col), max(1, math.ceil(bottom) - row))

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def bounds(self) -> tuple[int, int, int, int]:
        return self.col, self.row, self.col + self.width, self.row + self.height

    def padded(self, margin_px: int) -> "Window":
        col, row, width, height = self
        grown = 2 * margin_px
        return Window(col - margin_px, row - margin_px, width + grown, height + grown)

    def shifted(self, cols: int, rows: int) -> "Window":
        return Window(self.col + cols, self.row + rows, self.width, self.height)

    def intersection(self, other: "Window") -> "Window | None":
        col, row = max(self.col, other.col), max(self.row, other.row)
        width = min(self.col + self.width, other.col + other.width) - col
        height = min(self.row + self.height, other.row + other.height) - row
        return Window(col, row, width, height) if width > 0 and height > 0 else None

    def within(self, outer: "Window") -> tuple[slice, slice]:
        """Return the slices that cut this window out of an array that covers `outer`."""
        row, col = self.row - outer.row, self.col - outer.col
        return slice(row, row + self.height), slice(col, col + self.width)

    def cells(self) -> Iterator[Cell]:
        """Yield the cells that the window touches."""
        left, top, right, bottom = self.bounds
        for row in range(top // CELL_PX, (bottom - 1) // CELL_PX + 1):
            for col in range(left // CELL_PX, (right - 1) // CELL_PX + 1):
                yield col, row


def cell_at(col: float, row: float) -> Cell:
    """Return the cell that holds a pixel."""
    return math.floor(col / CELL_PX), math.floor(row / CELL_PX)


def group_into_blocks(cells: Iterable[Cell], block_px: int) -> list[Block]:
    """Group the cells into squares, row by row, so that a striped file is read in order."""
    side = max(1, block_px // CELL_PX)
    blocks: dict[Cell, list[Cell]] = {}
    for col, row in sorted(set(cells), key=lambda cell: cell[::-1]):
        blocks.setdefault((row // side, col // side), []).append((col, row))
    return [tuple(blocks[key]) for key in sorted(blocks)]


@dataclass(frozen=True)
class Grid:
    """Square pixels in a CRS whose units are true metres."""

    crs: str
    resolution_m: float

    def transform(self, window: Window) -> Affine:
        """Return the transform from a window's pixels to the grid's CRS."""
        size = self.resolution_m
        return Affine(size, 0, window.col * size, 0, -size, -window.row * size)

    def to_pixels(self, geometry: Any, crs: str) -> Any:
        """Convert geometry from `crs` to the grid's pixels."""
        scale = np.array([1, -1]) / self.resolution_m
        return shapely.transform(reproject(geometry, crs, self.crs), lambda xy: xy * scale)

    def from_pixels(self, geometry: Any, crs: str) -> Any:
        """Convert geometry from the grid's pixels to `crs`."""
        scale = np.array([1, -1]) * self.resolution_m
        return reproject(shapely.transform(geometry, lambda xy: xy * scale), self.crs, crs)


@lru_cache(maxsize=64)
def transformer(source_crs: str, target_crs: str) -> pyproj.Transformer:
    return pyproj.Transformer.from_crs(source_crs, target_crs, always_xy=True)


def reproject_xy(xy: Array, source_crs: str, target_crs: str) -> Array:
    """Convert (points, 2) coordinates. Longitudes come out continuous across 180°."""
    if source_crs != target_crs:
        columns = xy.T.tolist() if len(xy) == 1 else xy.T  # pyproj takes such an array for a number
        xy = np.column_stack(transformer(source_crs, target_crs).transform(columns[0], columns[1]))
    if target_crs == LONLAT:
        xy = xy + np.where(xy[:, :1] < SEAM_LONGITUDE, (360, 0), 0)
    return xy


def wrapped(lonlat: Array) -> Array:
    """Return the coordinates with longitudes from -180 to 180."""
    return np.asarray(lonlat - np.where(lonlat[..., :1] > 180, (360, 0), 0))


def reproject(geometry: Any, source_crs: str, target_crs: str) -> Any:
    """Convert geometry from one CRS to another."""
    return shapely.transform(geometry, lambda xy: reproject_xy(xy, source_crs, target_crs))


def crs_name(crs: Any) -> str:
    """Return the authority code where there is an exact one, and else WKT."""
    parsed = pyproj.CRS.from_user_input(crs)
    code = parsed.to_authority(min_confidence=100)
    return ":".join(code) if code else parsed.to_wkt()


def metric_crs(crs: str, lon: float, lat: float) -> str:
    """Return `crs` if its units are true metres at this place, and else the local UTM zone."""
    parsed = pyproj.CRS.from_user_input(crs)
    if parsed.is_projected:
        lons, lats, _ = pyproj.Geod(ellps="WGS84").fwd([lon] * 2, [lat] * 2, [0, 90], [100] * 2)
        xy = reproject_xy(np.column_stack([[lon, *lons], [lat, *lats]]), LONLAT, crs)
        if np.abs(np.linalg.norm(xy[1:] - xy[0], axis=1) / 100 - 1).max() < MAX_SCALE_ERROR:
            return crs
    zone = int((lon + 180) // 6) % 60 + 1
    return f"EPSG:{(32600 if lat >= 0 else 32700) + zone}"


def area_km2(lonlat: Any) -> float:
    """Return the true area of a polygon in longitude and latitude."""
    return abs(pyproj.Geod(ellps="WGS84").geometry_area_perimeter(lonlat)[0]) / 1e6
