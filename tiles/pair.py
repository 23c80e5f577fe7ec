"""Both dates on one metric grid, read by window."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import shapely

from tiles.alignment import Shift, consensus, patch_shifts
from tiles.date_reader import DateReader, Image
from tiles.decoded_cells import DecodedCellCache
from tiles.errors import InputError
from tiles.grid import CELL_PX, LONLAT, Array, Cell, Grid, Window, metric_crs
from tiles.parameters import ImageryParameters
from tiles.scene import Scene

MAX_AREA_KM2 = 20_000
MAX_SPAN_KM = 500
LEARNED_AROUND_DEGREES = 0.6


@dataclass(frozen=True)
class ScenePair:
    """The scenes from before and after, and the ground that they map."""

    pre: Scene | None
    post: Scene
    grid: Grid
    region: Any  # the ground that can be assessed, in pixels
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
        """Limit the pair further, to a polygon in longitude and latitude."""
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
    """Return the cells that a region touches. It is given in pixels."""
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
    *,
    needs_pre: bool = True,
) -> ScenePair:
    """Put two scenes on one grid.

    `area_of_interest` is a polygon in longitude and latitude. Unless `needs_pre`, the region also
    takes in the ground that only the post scene shows.
    """
    shared = post.outline
    if pre:
        if {s.path for s in pre.sources} & {s.path for s in post.sources}:
            cause = "is given as both the pre and the post scene"
            raise InputError(post.name, cause, "Give a scene from before the event as --pre")
        overlap = shared.intersection(pre.outline)
        if overlap.area == 0:
            cause = f"does not overlap the pre scene {pre.name}"
            raise InputError(post.name, cause, "Give two scenes of one place, or leave out --pre")
        if needs_pre:
            shared = overlap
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
        raise InputError(
            post.name, cause, "Narrow it with --aoi, or split it into a batch", "too_large"
        )
    return pair


class PairReader:
    """Reads both dates, from any number of threads."""

    def __init__(self, pair: ScenePair, decoded: DecodedCellCache | None = None) -> None:
        self.pair = pair
        self.post = DateReader(pair.post, pair.grid, pair.parameters, "post", decoded)
        self.pre = (
            DateReader(pair.pre, pair.grid, pair.parameters, "pre", decoded) if pair.pre else None
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for reader in (self.post, self.pre):
            if reader:
                reader.close()

    def read(self, window: Window, pre_shift: Shift) -> tuple[Image | None, Image]:
        """Return the pre and post images of a window, with pre moved into line."""
        pre = self.pre.read(window.shifted(*pre_shift)) if self.pre else None
        return pre, self.post.read(window)

    def quality(self, window: Window, pre_shift: Shift) -> Array:
        """Return each pixel's worse Quality of the two dates."""
        post = self.post.quality(window)
        return np.maximum(self.pre.quality(window.shifted(*pre_shift)), post) if self.pre else post

    def patch_shifts(self, cell: Cell) -> Array:
        """Measure the shift between the dates, in each patch of a cell."""
        if self.pre is None:
            return np.empty((0, 2))
        tuned = self.pair.parameters
        largest_px = tuned.largest_shift_m / self.pair.grid.resolution_m
        return patch_shifts(
            self.post.survey(cell)[0], self.pre.survey(cell)[0], largest_px, tuned.weakest_response
        )

    def agreed_shift(self, shifts: Array, fallback: Shift) -> Shift:
        """Return the shift that the patches agree on, or else `fallback`."""
        agreement_px = self.pair.parameters.shift_agreement_m / self.pair.grid.resolution_m
        return consensus(shifts, agreement_px) or fallback

    def pre_shift(self, cell: Cell, fallback: Shift) -> Shift:
        """Return how far the pre image lies from the post image in a cell."""
        return self.agreed_shift(self.patch_shifts(cell), fallback)
