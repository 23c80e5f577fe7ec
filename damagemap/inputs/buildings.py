"""The buildings of an event: the user's footprints, or the outlines that the finder traced."""

import copy
import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from damagemap.core.columns import BUILDING_COLUMNS
from damagemap.core.notices import Notice, notice
from damagemap.inputs.vectors.layers import Layer, valid_lonlat
from damagemap.inputs.vectors.tables import plain
from tiles.grid import LONLAT, Array, Grid, crs_name, reproject_xy, wrapped

POINT_RADIUS_M = 6


LARGEST_MARKED_M2 = 2000  # a larger outline around one click is a field or a street block
MOST_PARTS = 10
# Neighbours overlap by a sliver at most; two drawings of one house, by about half or more.
LEAST_OVERLAP, SMALLEST_PART = 1 / 3, 0.1
RESERVED_COLUMNS = ("fid", "geom", "geometry")
OUTLINE_SOURCE = "outline_source"  # a column, once damagemap has drawn any outline


class OutlineSource(StrEnum):
    FOOTPRINTS = "footprints"
    FOUND = "found"
    MARKED = "marked"  # drawn around a person's mark
    DRAWN = "drawn"  # by a person, who split, joined or redrew others


@dataclass(frozen=True)
class Buildings:
    """All buildings of a run. A building's id is its row plus 1."""

    frame: gpd.GeoDataFrame  # as the user gave them
    outlines: Array  # valid polygons, in the grid's pixels
    grid: Grid

    def __len__(self) -> int:
        return len(self.outlines)

    @cached_property
    def anchors(self) -> Array:
        """A point on each building, as (column, row)."""
        return np.asarray(shapely.get_coordinates(shapely.point_on_surface(self.outlines)))

    @cached_property
    def lonlat(self) -> Array:
        """The anchors, as (longitude, latitude)."""
        metres = self.anchors * (self.grid.resolution_m, -self.grid.resolution_m)
        return wrapped(reproject_xy(metres, self.grid.crs, LONLAT))

    @cached_property
    def index(self) -> shapely.STRtree:
        return shapely.STRtree(self.outlines)

    def without(self, rows: Sequence[int]) -> "Buildings":
        """Return the same buildings, but so that no place is matched to these."""
        if not rows:
            return self
        twin, outlines = copy.copy(self), self.outlines.copy()
        outlines[list(rows)] = None
        vars(twin)["index"] = shapely.STRtree(outlines)
        return twin

    @cached_property
    def is_marked(self) -> Array:
        return np.asarray(self.sources == OutlineSource.MARKED)

    @cached_property
    def sources(self) -> Array:
        """Where each outline comes from, as an OutlineSource."""
        stated = self.frame.get(OUTLINE_SOURCE, pd.Series(index=self.frame.index, dtype=object))
        return np.asarray(stated.fillna(OutlineSource.FOOTPRINTS.value), object)

    @cached_property
    def is_given(self) -> Array:
        return np.asarray(self.sources == OutlineSource.FOOTPRINTS)

    @property
    def area_m2(self) -> Array:
        return np.asarray(shapely.area(self.outlines) * self.grid.resolution_m**2)


def no_buildings(grid: Grid) -> Buildings:
    return Buildings(gpd.GeoDataFrame(geometry=[], crs=grid.crs), np.empty(0, object), grid)


def with_outlines(known: Buildings, outlines: Array, source: OutlineSource) -> Buildings:
    """Append outlines that damagemap drew, in the grid's pixels."""
    if not len(outlines):
        return known
    grid, crs = known.grid, known.frame.crs
    more = gpd.GeoDataFrame(geometry=grid.from_pixels(outlines, grid.crs), crs=grid.crs)
    parts = [
        with_gaps_allowed(known.frame).assign(**{OUTLINE_SOURCE: known.sources}),
        more.to_crs(crs).assign(**{OUTLINE_SOURCE: source.value}),
    ]
    frame = pd.concat([part for part in parts if len(part)], ignore_index=True)
    return Buildings(frame, np.r_[known.outlines, outlines], grid)


def with_gaps_allowed(frame: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """Give whole numbers and booleans types that can be empty, so that they stay what they are."""
    exact = frame.select_dtypes(["integer", "bool"])
    return frame.astype(exact.convert_dtypes().dtypes.to_dict())


def stored_buildings(frame: gpd.GeoDataFrame, grid: Grid) -> Buildings:
    """Put the buildings that a run has stored back on its grid."""
    lonlat = valid_lonlat(frame.geometry.to_numpy(), crs_name(frame.crs))
    return Buildings(frame, as_outlines(lonlat, grid), grid)


def footprint_buildings(layer: Layer, grid: Grid) -> tuple[Buildings, list[Notice]]:
    """Make buildings of a user's layer. The notices tell what was dropped or renamed."""
    layer = _with_dissolved_parts(layer)
    repeated = pd.Series(shapely.to_wkb(shapely.normalize(layer.lonlat))).duplicated().to_numpy()
    layer = layer.only(~repeated)
    outlines = as_outlines(layer.lonlat, grid)
    merged = _counted_twice(layer, outlines)
    frame, renamed = with_storable_columns(layer.only(~merged).frame, BUILDING_COLUMNS)
    file = layer.path.name
    notices = [
        notice("column_renamed", file=file, old=str(old), new=new) for old, new in renamed.items()
    ]
    for code, dropped in (("footprints_repeated", repeated), ("footprints_merged", merged)):
        if dropped.any():
            notices.append(notice(code, file=file, count=int(dropped.sum())))
    return Buildings(frame, outlines[~merged], grid), notices


def _with_dissolved_parts(layer: Layer) -> Layer:
    """Split each feature that has more parts than a building can have."""
    is_dissolved = shapely.get_num_geometries(layer.lonlat) > MOST_PARTS
    if not is_dissolved.any():
        return layer
    parts = [layer.frame[~is_dissolved], layer.frame[is_dissolved].explode()]
    frame = pd.concat(parts, ignore_index=True)
    lonlat = valid_lonlat(frame.geometry.to_numpy(), crs_name(frame.crs))
    return replace(layer, frame=frame, lonlat=lonlat, lines=np.arange(len(frame)))


def _counted_twice(layer: Layer, outlines: Array) -> Array:
    """Return which outlines are parts of a larger one, or another source's drawing of it."""
    areas = np.where(shapely.area(layer.lonlat) > 0, shapely.area(outlines), np.inf)  # no points
    order = np.argsort(np.argsort(-areas, kind="stable"))
    larger, smaller = shapely.STRtree(outlines).query(outlines)
    is_pair = (order[larger] < order[smaller]) & np.isfinite(areas[larger])
    larger, smaller = larger[is_pair], smaller[is_pair]
    is_near = shapely.intersects(outlines[larger], outlines[smaller])
    larger, smaller = larger[is_near], smaller[is_near]
    shared = shapely.area(shapely.intersection(outlines[larger], outlines[smaller]))

    tags = layer.frame[[name for name in layer.frame if plain(name) == "building part"]]
    is_part = (tags.astype("string").fillna("no") != "no").any(axis=1).to_numpy(bool)
    # A shed within the outline of a whole compound is a building of its own.
    is_same = (shared > LEAST_OVERLAP * areas[smaller]) & (
        is_part[smaller] | (shared > SMALLEST_PART * areas[larger])
    )
    merged = np.zeros(len(outlines), bool)
    pairs = zip(larger[is_same], smaller[is_same], strict=True)
    for kept, other in sorted(pairs, key=lambda pair: order[pair[0]]):
        merged[other] |= not merged[kept]
    return merged


def as_outlines(lonlat: Array, grid: Grid) -> Array:
    """Turn any geometry into valid polygons in pixels. A point becomes a small disc."""
    outlines: Array = grid.to_pixels(lonlat, LONLAT)
    kinds = (shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON)
    odd = ~np.isin(shapely.get_type_id(outlines), kinds) | ~shapely.is_valid(outlines)
    outlines[odd] = [
        _as_polygon(shape, POINT_RADIUS_M / grid.resolution_m) for shape in outlines[odd]
    ]
    # GeoPackage may store a polygon as a multipolygon; it must stay the same outline.
    single = shapely.get_num_geometries(outlines) == 1
    outlines[single] = shapely.get_geometry(outlines[single], 0)
    return outlines


def _as_polygon(shape: shapely.Geometry, radius_px: float) -> shapely.Geometry:
    hull = shapely.make_valid(shape).buffer(0) if shape.area else shape.convex_hull
    return hull if hull.area else shape.centroid.buffer(radius_px, quad_segs=4)


def with_storable_columns(
    frame: gpd.GeoDataFrame, ours: Collection[str]
) -> tuple[gpd.GeoDataFrame, dict[str, str]]:
    """Rename and convert columns, so that a GeoPackage loses none. Also returns the new names.

    GeoPackage ignores letter case in names, and has no nested values. `ours` are the names to keep
    free.
    """
    taken, renamed, columns = {*ours, *RESERVED_COLUMNS}, {}, {}
    for name in frame.columns.drop(frame.geometry.name):
        free, values = str(name), frame[name]
        while free.lower() in taken:
            free += "_user"
        taken.add(free.lower())
        if free != name:
            renamed[name] = free
        if values.dtype == object:
            values = values.map(_as_scalar)
        if pd.api.types.infer_dtype(values) in ("mixed", "mixed-integer"):
            values = values.astype("string")
        columns[free] = values
    return gpd.GeoDataFrame(columns, geometry=frame.geometry.to_numpy(), crs=frame.crs), renamed


def _as_scalar(value: object) -> object:
    """Turn a list or a dict into JSON text."""
    if isinstance(value, dict | list | np.ndarray):
        return json.dumps(
            value,
            ensure_ascii=False,
            default=lambda v: v.tolist() if hasattr(v, "tolist") else str(v),
        )
    return value


def extended(known: Buildings, more: Buildings | None) -> Buildings:
    """Append those of `more` that are new. The known buildings keep their numbers."""
    if more is None:
        return known
    is_new = np.ones(len(more), bool)
    is_new[known.index.query(shapely.points(more.anchors), "intersects")[0]] = False
    if not is_new.any():
        return known
    frame = pd.concat([known.frame, more.frame[is_new].to_crs(known.frame.crs)], ignore_index=True)
    frame, _ = with_storable_columns(frame, ())
    return Buildings(frame, np.r_[known.outlines, more.outlines[is_new]], known.grid)
