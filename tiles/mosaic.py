"""Warp a scene's files onto any grid, reading only the pixels that the window needs."""

import math
from collections import OrderedDict
from functools import lru_cache, partial
from typing import Any, NamedTuple
from weakref import WeakSet

import cv2
import numpy as np
import rasterio.features
import shapely
from affine import Affine

from tiles import masks
from tiles.grid import LONLAT, Array, Window, reproject_xy
from tiles.radiometry import read_values
from tiles.scene import Scene
from tiles.source import Source, apply_affine, open_raster, reading

OPEN_FILES = 96  # over all mosaics: macOS allows a process 256
ORIGIN = Window(0, 0, 0, 0)
_OPEN: WeakSet[Any] = WeakSet()
_UNIT_CORNERS = np.array([[0, 0], [1, 0], [0, 1], [1, 1]])
COLLAR_OVERVIEW_PX = 1024


class Canvas(NamedTuple):
    """A grid of pixels to draw on."""

    crs: str
    transform: Affine
    shape: tuple[int, int]

    def outline(self) -> Any:
        """Return its outline in longitude and latitude."""
        corners = _UNIT_CORNERS[[0, 1, 3, 2]] * self.shape[::-1]
        return shapely.polygons(
            reproject_xy(apply_affine(self.transform, corners), self.crs, LONLAT)
        )

    def to_pixels(self, lonlat: Array) -> Array:
        return apply_affine(~self.transform, reproject_xy(lonlat, LONLAT, self.crs))


class Placement(NamedTuple):
    """Which pixels of a file land on which part of a canvas."""

    part: Window
    window: Window
    read_shape: tuple[int, int]
    matrix: Array  # from the part's pixels to those read

    def warp(
        self,
        image: Array,
        interpolation: int,
        border: int = cv2.BORDER_CONSTANT,
        part: Window | None = None,
    ) -> Array:
        """Warp the pixels that were read onto the canvas; or onto only `part` of it."""
        part, matrix = part or self.part, self.matrix.copy()
        matrix[:, 2] += matrix[:, :2] @ (part.col - self.part.col, part.row - self.part.row)
        flags = interpolation | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(
            image, matrix, (part.width, part.height), flags=flags, borderMode=border
        )

    def halved(self, image: Array, shape: tuple[int, int]) -> Array:
        """Warp onto the whole canvas at half its resolution, for a fraction of the work."""
        height, width = (max(side // 2, 1) for side in image.shape[:2])
        small = cv2.resize(
            image[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA
        )
        matrix = self.matrix.copy()
        matrix[:, 2] = (matrix @ (0.5 - self.part.col, 0.5 - self.part.row, 1) - 0.5) / 2
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        size = shape[1] // 2, shape[0] // 2
        return cv2.warpAffine(small, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)


class FilePixels(NamedTuple):
    """What one file adds to a canvas."""

    placement: Placement
    colours: Array  # as they were read
    shows: Array  # on the canvas: where no earlier file does


class Gathered(NamedTuple):
    """The files' pixels under a canvas. They are warped only where they are asked for."""

    layers: list[FilePixels]
    valid: Array

    def colours(self, window: Window) -> Array:
        """Return the colours of a window, which is given in the canvas's pixels."""
        rgb: Array = np.zeros((*window.shape, 3), np.uint8)
        for placement, colours, shows in self.layers:
            if part := placement.part.intersection(window):
                warped = placement.warp(colours, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE, part)
                cv2.copyTo(warped, shows[part.within(ORIGIN)], rgb[part.within(window)])
        return rgb

    def halved(self) -> Array:
        """Return all colours at half resolution."""
        rgb: Array = np.zeros((*self.valid[::2, ::2].shape, 3), np.uint8)
        for placement, colours, shows in self.layers:
            cv2.copyTo(
                placement.halved(colours, shows.shape), np.ascontiguousarray(shows[::2, ::2]), rgb
            )
        return rgb


@lru_cache(maxsize=4096)
def _outline_in(outline: Any, crs: str) -> Array:
    return reproject_xy(shapely.get_coordinates(outline), LONLAT, crs)


def place(source: Source, canvas: Canvas) -> Placement | None:
    """Work out which of a file's pixels a canvas needs; None if they do not overlap.

    Over one canvas, any map projection is affine to a small fraction of a pixel.
    """
    corners = apply_affine(~canvas.transform, _outline_in(source.outline, canvas.crs))
    reach = Window.covering([*corners.min(0), *corners.max(0)])
    part = reach.intersection(Window(0, 0, canvas.shape[1], canvas.shape[0]))
    if part is None:
        return None
    local = _UNIT_CORNERS * (part.width, part.height)
    world = apply_affine(canvas.transform, local + np.array([part.col, part.row]))
    in_file = apply_affine(~source.transform, reproject_xy(world, canvas.crs, source.crs))
    a, b, c, d = in_file  # the least-squares fit to four corners
    slopes = np.column_stack(
        [(b - a + d - c) / (2 * part.width), (c - a + d - b) / (2 * part.height)]
    )
    matrix = np.column_stack([slopes, (3 * a + b + c - d) / 4])
    file_pixels_in_one = abs(slopes[0, 0] * slopes[1, 1] - slopes[0, 1] * slopes[1, 0])
    step = max(1, math.floor(math.sqrt(file_pixels_in_one) + 0.4))
    wanted = Window.covering([*in_file.min(0), *in_file.max(0)]).padded(3 * step)
    window = wanted.intersection(Window(0, 0, source.width, source.height))
    if window is None:
        return None
    read_shape = (-(-window.height // step), -(-window.width // step))
    matrix[:, 2] -= (window.col, window.row)
    matrix *= np.array([[read_shape[1] / window.width], [read_shape[0] / window.height]])
    matrix[:, 2] += matrix[:, :2].sum(1) / 2 - 0.5  # OpenCV counts from pixel centres
    return Placement(part, window, read_shape, matrix)


def _close(dataset: Any) -> None:
    _OPEN.discard(dataset)
    dataset.close()


class Mosaic:
    """Reads one scene. It holds open files, so it belongs to one thread at a time."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self._index = shapely.STRtree([source.outline for source in scene.sources])
        self._cloud_index = shapely.STRtree([mask.source.outline for mask in scene.cloud_rasters])
        self._datasets: OrderedDict[str, Any] = OrderedDict()
        self._collars: dict[str, dict[int, Array]] = {}

    def close(self) -> None:
        while self._datasets:
            _close(self._datasets.popitem()[1])

    def warp(self, canvas: Canvas) -> tuple[Array, Array]:
        """Return the canvas's colours, and where they are valid."""
        gathered = self.gather(canvas)
        return gathered.colours(Window(0, 0, *canvas.shape[::-1])), gathered.valid

    def gather(self, canvas: Canvas) -> Gathered:
        """Read the files' pixels under a canvas. Where files overlap, the first wins."""
        layers, valid = [], np.zeros(canvas.shape, bool)
        for index in np.sort(self._index.query(canvas.outline())):
            source = self.scene.sources[index]
            placement = place(source, canvas)
            if placement is None or valid[part := placement.part.within(ORIGIN)].all():
                continue
            colours, has_data = self._read(source, placement)
            shows = np.zeros(canvas.shape, np.uint8)
            shows[part] = placement.warp(has_data.view(np.uint8), cv2.INTER_NEAREST) & ~valid[part]
            valid |= shows.view(bool)
            layers.append(FilePixels(placement, colours, shows))
        return Gathered(layers, valid)

    def given_cloud(self, canvas: Canvas) -> Array:
        """Return where the scene's cloud masks hide the canvas."""
        cloud = np.zeros(canvas.shape, bool)
        polygons = self.scene.cloud_polygons
        if not self.scene.cloud_rasters and polygons is None:
            return cloud  # spares projecting the outline
        outline = canvas.outline()
        for index in self._cloud_index.query(outline):
            mask = self.scene.cloud_rasters[index]
            source = mask.source
            if placement := place(source, canvas):
                left, top, right, bottom = placement.window.bounds
                with reading(source.path):
                    area = ((top, bottom), (left, right))
                    read = partial(self._dataset(source).read, mask.bands, window=area, masked=True)
                    classes = read(out_shape=placement.read_shape).filled(0)
                drawn = placement.warp(mask.hides(classes).view(np.uint8), cv2.INTER_NEAREST)
                cloud[placement.part.within(ORIGIN)] |= drawn > 0
        if polygons is not None and not (near := polygons.intersection(outline)).is_empty:
            drawn = shapely.transform(near, canvas.to_pixels)
            cloud |= rasterio.features.rasterize([drawn], out_shape=canvas.shape) > 0
        return cloud

    def _dataset(self, source: Source) -> Any:
        """Return an open file. The least recently used are closed."""
        if source.path not in self._datasets:
            self._datasets[source.path] = open_raster(source.path)
            _OPEN.add(self._datasets[source.path])
            while len(_OPEN) > OPEN_FILES and len(self._datasets) > 1:
                path, oldest = self._datasets.popitem(last=False)
                _close(oldest)
                self._collars.pop(path, None)
        self._datasets.move_to_end(source.path)
        return self._datasets[source.path]

    def _read(self, source: Source, placement: Placement) -> tuple[Array, Array]:
        """Return a file's 8-bit colours, and where they are valid."""
        with reading(source.path):
            dataset = self._dataset(source)
            values, valid = read_values(dataset, source, placement.window, placement.read_shape)
            if not source.is_8_bit and self.scene.stretch:
                return self.scene.stretch.apply(values), valid
            if masks.may_hold_collar(values, valid):
                valid &= ~masks.collar_pixels(values, self._collars_in(source, placement))
        return values, valid

    def _collars_in(self, source: Source, placement: Placement) -> dict[int, Array]:
        """Return the file's collars, at the size of what is being read."""
        if source.path not in self._collars:
            step = -(-max(source.width, source.height) // COLLAR_OVERVIEW_PX)
            shape = (-(-source.height // step), -(-source.width // step))
            whole = Window(0, 0, source.width, source.height)
            overview, _ = read_values(self._dataset(source), source, whole, shape)
            self._collars[source.path] = masks.find_collars(overview)
        left, top, right, bottom = placement.window.bounds
        rows = np.linspace(top + 0.5, bottom - 0.5, placement.read_shape[0]) / source.height
        cols = np.linspace(left + 0.5, right - 0.5, placement.read_shape[1]) / source.width
        return {
            level: mask[np.ix_((rows * len(mask)).astype(int), (cols * mask.shape[1]).astype(int))]
            for level, mask in self._collars[source.path].items()
        }
