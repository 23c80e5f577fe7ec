"""Both dates on one metric grid, read by window."""

import threading
from collections import OrderedDict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import shapely

from tiles.alignment import Shift, consensus, patch_shifts
from tiles.decoded_cells import DecodedCellCache
from tiles.errors import InputError
from tiles.grid import CELL_PX, LONLAT, Array, Cell, Grid, Window, metric_crs
from tiles.masks import Quality, judge_sky
from tiles.mosaic import Canvas, Mosaic
from tiles.parameters import ImageryParameters
from tiles.scene import Scene

MAX_AREA_KM2 = 20_000
MAX_SPAN_KM = 500
LEARNED_AROUND_DEGREES = 0.6
CACHED_CELLS = 96
CONTEXT_PX = 32


class Image(NamedTuple):
    rgb: Array
    quality: Array

    @property
    def visible(self) -> Array:
        return self.quality <= np.uint8(Quality.HAZY)  # a bare enum would widen each pixel


@dataclass(frozen=True)
class ScenePair:
    pre: Scene | None
    post: Scene
    grid: Grid
    region: Any  # where both dates lie, in pixels
    parameters: ImageryParameters
    area_of_interest: Any = None  # in pixels

    @cached_property
    def mapped(self) -> Any:
        """The part of the region that the result covers."""
        area = self.area_of_interest
        return self.region if area is None else self.region.intersection(area)

    @cached_property
    def cells(self) -> frozenset[Cell]:
        return cells_touching(self.region)

    @cached_property
    def mapped_cells(self) -> frozenset[Cell]:
        return cells_touching(self.mapped)

    def within(self, area: Any, name: str) -> "ScenePair":
        """Limited further, to a polygon in longitude and latitude."""
        inside = shapely.make_valid(self.grid.to_pixels(area, LONLAT))
        if self.area_of_interest is not None:
            inside = inside.intersection(self.area_of_interest)
        if not self.region.intersection(inside).area:
            raise InputError(name, "does not overlap the imagery", "Choose an area on it")
        return replace(self, area_of_interest=inside)

    @property
    def area_km2(self) -> float:
        return float(self.mapped.area * self.grid.resolution_m**2 / 1e6)

    @property
    def extent(self) -> Any:
        """All that either date shows, in longitude and latitude."""
        return self.post.outline.union(self.pre.outline) if self.pre else self.post.outline


def cells_touching(region: Any) -> frozenset[Cell]:
    found: set[Cell] = set()
    for part in shapely.get_parts(region):
        near = list(Window.covering(part.bounds).cells())
        left, top = np.array(near).T * CELL_PX
        shapely.prepare(part)
        touched = shapely.intersects(part, shapely.box(left, top, left + CELL_PX, top + CELL_PX))
        found.update(cell for cell, hit in zip(near, touched, strict=True) if hit)
    return frozenset(found)


def pair_scenes(
    pre: Scene | None,
    post: Scene,
    resolution_m: float,
    area_of_interest: Any = None,
    grid: Grid | None = None,
) -> ScenePair:
    """`area_of_interest` is a polygon in longitude and latitude."""
    shared = post.outline
    if pre:
        if {s.path for s in pre.sources} & {s.path for s in post.sources}:
            cause = "is given as both the pre and the post scene"
            raise InputError(post.name, cause, "Give a scene from before the event as --pre")
        shared = shared.intersection(pre.outline)
        if shared.area == 0:
            cause = f"does not overlap the pre scene {pre.name}"
            raise InputError(post.name, cause, "Give two scenes of one place, or leave out --pre")
    if area_of_interest is not None:
        if not shared.intersection(area_of_interest).area:
            fix = "Give an area on the imagery; a box is WEST,SOUTH,EAST,NORTH in degrees"
            raise InputError("--aoi", f"does not overlap {post.name}", fix)
        # The scene around the area is learned from too, but not a whole country's.
        near = area_of_interest.envelope.buffer(LEARNED_AROUND_DEGREES, join_style="mitre")
        if not near.covers(shared):
            shared = shared.intersection(near)
    centre = shared.representative_point()
    grid = grid or Grid(metric_crs(post.sources[0].crs, centre.x, centre.y), resolution_m)
    area = None if area_of_interest is None else grid.to_pixels(area_of_interest, LONLAT)
    region = shapely.make_valid(grid.to_pixels(shared, LONLAT))
    pair = ScenePair(pre, post, grid, region, ImageryParameters(), area)
    left, top, right, bottom = pair.mapped.bounds
    span_km = max(right - left, bottom - top) * resolution_m / 1000
    if not (pair.area_km2 <= MAX_AREA_KM2 and span_km <= MAX_SPAN_KM):
        cause = (
            f"covers {pair.area_km2:,.0f} km² over {span_km:,.0f} km; "
            f"the limits are {MAX_AREA_KM2:,} km² and {MAX_SPAN_KM} km"
        )
        raise InputError(post.name, cause, "Narrow it with --aoi, or split it into a batch")
    return pair


class DateReader:
    """One date on the grid. Each cell is decoded once, and kept while it is near."""

    def __init__(
        self, scene: Scene, pair: ScenePair, date: str, decoded: DecodedCellCache | None
    ) -> None:
        self._scene, self._grid, self._parameters = scene, pair.grid, pair.parameters
        self._date, self._decoded = date, decoded
        self._mosaics: dict[int, Mosaic] = {}  # a file handle belongs to one thread
        self._lock = threading.Lock()
        self._cells: OrderedDict[Cell, Image] = OrderedDict()

    def read(self, window: Window) -> Image:
        rgb = np.empty((*window.shape, 3), np.uint8)
        quality = np.empty(window.shape, np.uint8)
        for cell in window.cells():
            whole = Window.of_cell(cell)
            if part := whole.intersection(window):
                image = self._cell(cell)
                rgb[part.within(window)] = image.rgb[part.within(whole)]
                quality[part.within(window)] = image.quality[part.within(whole)]
        return Image(rgb, quality)

    def close(self) -> None:
        while self._mosaics:
            self._mosaics.popitem()[1].close()

    def _cell(self, cell: Cell) -> Image:
        image = self._cells.get(cell) or self._fetch(cell)
        with self._lock:
            self._cells[cell] = image
            self._cells.move_to_end(cell)
            if len(self._cells) > CACHED_CELLS:
                self._cells.popitem(last=False)
        return image

    def _fetch(self, cell: Cell) -> Image:
        if self._decoded and (kept := self._decoded.take(self._date, cell)):
            return Image(*kept)
        image = self._decode(Window.of_cell(cell))
        if self._decoded:
            self._decoded.keep(self._date, cell, *image)
        return image

    def _decode(self, cell: Window) -> Image:
        grid, window = self._grid, cell.padded(CONTEXT_PX)
        canvas = Canvas(grid.crs, grid.transform(window), window.shape)
        if threading.get_ident() not in self._mosaics:
            self._mosaics[threading.get_ident()] = Mosaic(self._scene)
        mosaic = self._mosaics[threading.get_ident()]
        rgb, valid = mosaic.warp(canvas)
        if valid.any():
            has_mask = all(source.cloud_mask for source in self._scene.sources)
            quality = judge_sky(
                rgb, valid, grid.resolution_m, self._parameters, detect_cloud=not has_mask
            )
            quality[valid & mosaic.given_cloud(canvas)] = Quality.CLOUD
        else:
            quality = np.full(window.shape, Quality.NO_IMAGERY, np.uint8)
        return Image(rgb[cell.within(window)], quality[cell.within(window)])


class PairReader:
    """Reads both dates, from any number of threads."""

    def __init__(self, pair: ScenePair, decoded: DecodedCellCache | None = None) -> None:
        self.pair = pair
        self.post = DateReader(pair.post, pair, "post", decoded)
        self.pre = DateReader(pair.pre, pair, "pre", decoded) if pair.pre else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for reader in (self.post, self.pre):
            if reader:
                reader.close()

    def read(self, window: Window, pre_shift: Shift) -> tuple[Image | None, Image]:
        """The pre and post images of a window, with pre moved into line."""
        pre = self.pre.read(window.shifted(*pre_shift)) if self.pre else None
        return pre, self.post.read(window)

    def quality(self, window: Window, pre_shift: Shift) -> Array:
        """The worse of the two dates, for each pixel."""
        pre, post = self.read(window, pre_shift)
        return np.maximum(pre.quality, post.quality) if pre else post.quality

    def patch_shifts(self, cell: Cell) -> Array:
        pre, post = self.read(Window.of_cell(cell), (0, 0))
        if pre is None:
            return np.empty((0, 2))
        tuned = self.pair.parameters
        largest_px = tuned.largest_shift_m / self.pair.grid.resolution_m
        return patch_shifts(
            post.rgb, post.visible, pre.rgb, pre.visible, largest_px, tuned.weakest_response
        )

    def agreed_shift(self, shifts: Array, fallback: Shift) -> Shift:
        agreement_px = self.pair.parameters.shift_agreement_m / self.pair.grid.resolution_m
        return consensus(shifts, agreement_px) or fallback

    def pre_shift(self, cell: Cell, fallback: Shift) -> Shift:
        return self.agreed_shift(self.patch_shifts(cell), fallback)
