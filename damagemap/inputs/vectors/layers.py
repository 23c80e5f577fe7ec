"""Choose a file's layer and put it on the scene, repairing only what has one possible reading."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import shapely

from damagemap.core.notices import Notice, notice
from damagemap.core.text import is_legacy_text
from damagemap.inputs.vectors.coordinates import LINE
from damagemap.inputs.vectors.formats import Box, RawLayer, open_layers
from tiles.errors import InputError
from tiles.grid import LONLAT, Array, metric_crs, reproject, reproject_xy, wrapped
from tiles.source import parse_crs

ON_BUILDING = "is on its building"  # a column: the place is a building's own, and not a GPS's
MOST_VERTICES, MOST_VERTICES_EACH = 50_000_000, 2_000_000


class ElsewhereError(InputError):
    """A layer has no feature on the scene."""


class UnlocatedError(InputError):
    """A layer's coordinates are no degrees, and there is no scene to try other systems on."""


@dataclass(frozen=True)
class LocationHint:
    """Where a layer should lie, and the coordinate systems that it may be in if it names none."""

    outline: Any  # in longitude and latitude
    likely_crs: Sequence[str] = ()


@dataclass
class Layer:
    """The features of a user's file that have a position."""

    path: Path
    frame: gpd.GeoDataFrame  # the user's own geometry and attributes
    lonlat: Array  # the same geometry, flat and valid
    notices: list[Notice] = field(default_factory=list)
    unplaced: pd.DataFrame = field(default_factory=pd.DataFrame)  # the rows that have none
    left_out: Counter[str] = field(default_factory=Counter)  # rows of the file, by the reason
    # Each row's line in a table, or else its number in the layer.
    lines: Array = field(default_factory=lambda: np.empty(0, int))
    is_pack: bool = False  # it is one of a field pack's files

    def only(self, rows: Array, reason: str | None = None) -> "Layer":
        """Return the layer with only the rows that are true. The others go for this reason."""
        left_out = self.left_out + Counter({reason: int((~rows).sum())} if reason else {})
        frame, kept = self.frame[rows].reset_index(drop=True), self.lines[rows]
        return replace(self, frame=frame, lonlat=self.lonlat[rows], lines=kept, left_out=left_out)


class _Axes(NamedTuple):
    crs: str
    swapped: bool


def read_layer(
    path: str | Path,
    place: LocationHint | None = None,
    *,
    name: str | None = None,
    flag: str | None = None,
    position: str | None = None,
    crs: str | None = None,
    polygons: bool = False,
    clip: bool = False,
) -> Layer:
    """Read one layer of a file, and check that it lies at `place`.

    `polygons` prefers a layer of polygons; `clip` reads only the scene's bounding box.

    `flag` is the one that gives `name` in the running command, if there is one. `position`
    chooses among a table's columns of positions.
    """
    path, crs = Path(path), crs and parse_crs(crs)
    with open_layers(path, name, position) as layers:
        raw = _choose(path, layers, name, flag, polygons=polygons)
        frame, axes = _locate(path, raw, place, crs, clip=clip)
    notices = [notice("encoding_assumed", file=path.name)] if is_legacy_text(path) else []
    if axes.swapped:
        notices.append(notice("axes_swapped", file=path.name))
    if axes.crs not in (raw.crs, crs) and (axes.crs != LONLAT or path.suffix.lower() == ".shp"):
        notices.append(notice("crs_guessed", file=path.name, crs=axes.crs))
    geometry = _ordered(frame.geometry.to_numpy(), axes)
    frame = frame.set_geometry(gpd.GeoSeries(geometry, frame.index, name=frame.geometry.name))
    frame = frame.set_crs(axes.crs, allow_override=True)
    lonlat = valid_lonlat(geometry, axes.crs)
    present = ~shapely.is_missing(lonlat)
    if len(unplaced := frame[~present]):
        notices.append(notice("rows_without_position", file=path.name, count=len(unplaced)))
    if clip and place:
        present &= shapely.intersects(shapely.envelope(lonlat), place.outline.envelope)
    lines = frame.index if frame.index.name == LINE else np.arange(1, len(frame) + 1)
    return Layer(path, frame, lonlat, notices, unplaced, lines=np.asarray(lines)).only(
        present, "without a position"
    )


def every_layer(
    path: str, place: LocationHint, choose: Callable[[list[str]], list[str]] = list, **options: Any
) -> Iterator[Layer]:
    """Yield those of a file's layers that lie at the place. `choose` may sort or drop names."""
    with open_layers(Path(path), position=options.get("position")) as layers:
        names = choose([layer.name for layer in layers]) if len(layers) > 1 else []
    faults = []
    for name in [*names] if names else [None]:
        try:
            yield read_layer(path, place, name=name, clip=True, **options)
        except ElsewhereError as error:
            faults.append(error)
    if len(faults) == max(len(names), 1):
        raise faults[0]


def read_layers(paths: Sequence[str], place: LocationHint | None = None, **options: Any) -> Layer:
    """Read several files as one layer. The options are `read_layer`'s."""
    return joined([read_layer(path, place, **options) for path in paths])


def joined(layers: list[Layer]) -> Layer:
    """Join layers, in the first one's CRS."""
    first, *others = layers
    if not others:
        return first
    frames = [layer.frame.to_crs(first.frame.crs) for layer in layers]
    lonlat = np.concatenate([layer.lonlat for layer in layers])
    notices = [each for layer in layers for each in layer.notices]
    lines = np.concatenate([layer.lines for layer in layers])
    return Layer(first.path, pd.concat(frames, ignore_index=True), lonlat, notices, lines=lines)


def _choose(
    path: Path, layers: list[RawLayer], name: str | None, flag: str | None, *, polygons: bool
) -> RawLayer:
    """Return the named layer, or the only one that fits."""
    if not layers:
        raise InputError(path, "holds no points or polygons", "Check that it is the right file")
    if name:
        fitting = [layer for layer in layers if layer.name.casefold() == name.casefold()]
    elif len(layers) == 1:
        fitting = layers
    else:
        kinds = ("Polygon", "Unknown") if polygons else ("Polygon", "Point", "Unknown")
        fitting = [layer for layer in layers if any(k in layer.geometry_type for k in kinds)]
        if path.suffix.lower() == ".gpx":
            fitting = [layer for layer in layers if layer.name == "waypoints"]
    if len(fitting) != 1:
        cause = f"has the layers {', '.join(layer.name for layer in layers)}"
        fix = f"Choose one with {flag}" if flag else "Save the one to use as a file of its own"
        raise InputError(path, cause, fix)
    return fitting[0]


def _ordered(geometry: Array, axes: _Axes) -> Array:
    """Swap the coordinates, if the axes are swapped."""
    if axes.swapped:
        return np.asarray(shapely.transform(geometry, lambda xy: xy[:, ::-1]))
    return geometry


def valid_lonlat(geometry: Array, crs: str) -> Array:
    """Return valid geometry in longitude and latitude; None where there is none."""
    lonlat: Array = reproject(geometry, crs, LONLAT)
    bounds = shapely.bounds(lonlat)
    lonlat[~np.isfinite(bounds).all(1) | (np.abs(bounds[:, 1::2]).max(1) > 90)] = None
    broken = ~shapely.is_valid(lonlat) & ~shapely.is_missing(lonlat)
    lonlat[broken] = shapely.make_valid(lonlat[broken], method="structure")
    return lonlat


def _box_in(outline: Any, axes: _Axes) -> Box | None:
    """Return the box round an outline, in these axes."""
    frame = outline.envelope.segmentize(0.01)
    xy = reproject_xy(shapely.get_coordinates(frame), LONLAT, axes.crs)
    if axes.crs == LONLAT:
        xy = wrapped(xy)  # across 180°, the box is a band round the world
        if np.ptp(xy[:, 0]) > 180:
            xy[:2, 0] = -180, 180
    xy = xy[:, ::-1] if axes.swapped else xy
    return (*xy.min(0).tolist(), *xy.max(0).tolist()) if np.isfinite(xy).all() else None


def _locate(
    path: Path, raw: RawLayer, place: LocationHint | None, given_crs: str | None, *, clip: bool
) -> tuple[gpd.GeoDataFrame, _Axes]:
    """Load the features, and find the one reading of their axes that puts them on the scene."""

    def load(box: Box | None) -> gpd.GeoDataFrame:
        frame = raw.load(box)
        vertices = shapely.get_num_coordinates(frame.geometry.to_numpy())
        if vertices.sum() > MOST_VERTICES or vertices.max(initial=0) > MOST_VERTICES_EACH:
            cause = f"has over {MOST_VERTICES:,} vertices, or {MOST_VERTICES_EACH:,} in one feature"
            raise InputError(path, cause, "Simplify it, or clip it to the event")
        return frame

    if place is None:
        frame, crs = load(None), raw.crs or given_crs or LONLAT
        # GeoJSON without a `crs` member is reported as degrees, whatever it holds.
        if crs == LONLAT and (np.abs(frame.bounds).max(axis=1) > 360).mean() > 0.5:
            if not given_crs:
                raise UnlocatedError(path, "does not state its coordinate system", "Give --crs")
            crs = given_crs
        return frame, _Axes(crs, swapped=False)
    whole = None if clip else load(None)
    if whole is not None and whole.geometry.isna().all():
        return whole, _Axes(LONLAT, swapped=False)

    def features_if_on_scene(axes: _Axes) -> gpd.GeoDataFrame | None:
        box = _box_in(place.outline, axes)
        if box is None:
            return None
        frame = load(box) if whole is None else whole
        lonlat = valid_lonlat(_ordered(frame.geometry.to_numpy(), axes), axes.crs)
        return frame if len(shapely.STRtree(lonlat).query(place.outline, "intersects")) else None

    stated = _Axes(raw.crs or given_crs or LONLAT, swapped=False)
    if (frame := features_if_on_scene(stated)) is not None:
        return frame, stated
    systems = [stated.crs]
    if raw.crs in (None, LONLAT):
        centre = place.outline.centroid
        utm = metric_crs(LONLAT, centre.x, centre.y)
        for crs in filter(None, (given_crs, *place.likely_crs, utm, "EPSG:3857")):
            if not any(pyproj.CRS(crs).equals(known, ignore_axis_order=True) for known in systems):
                systems.append(crs)
    readings = [_Axes(crs, swapped) for crs in systems for swapped in (False, True)][1:]
    fitting = {axes: f for axes in readings if (f := features_if_on_scene(axes)) is not None}
    if len(fitting) == 1:
        axes, frame = fitting.popitem()
        return frame, axes
    if fitting:
        cause = f"falls on the scene in several readings ({', '.join(a.crs for a in fitting)})"
        raise InputError(path, cause, "Give its coordinate system with --crs")
    fix = "Check that it belongs to this event"
    fix += "" if raw.crs else "; give --crs if its coordinates are in another system"
    raise ElsewhereError(path, "has no feature on the scene", fix)
