"""Web-map tiles of imagery and buildings. A tile stays small however many there are."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import cv2
import numpy as np
import shapely

from damagemap.commands.viewer.imagery import Imagery
from damagemap.core.status import Grade, Symbol
from damagemap.inputs.marks import Mark
from damagemap.outputs.colours import (
    COLOURS,
    RAMP,
    UNCERTAIN_SHADES,
    ZONE_COLOUR,
    ZONE_OPACITY,
    rgb,
)
from damagemap.outputs.maps.pictures import encode_image
from damagemap.outputs.web.web_tiles import TILE_PX
from damagemap.outputs.web.web_tiles import Tile as Tile
from damagemap.results.snapshot import Snapshot
from tiles.drawing import fill_outline
from tiles.grid import LONLAT, Array, Window

OUTLINES_FROM_ZOOM = 17  # further out, a building is a dot
MARGIN_PX = 8
CACHED_TILES = 512
INK = (20, 20, 20, 255)
_WINDOW = Window(-MARGIN_PX, -MARGIN_PX, TILE_PX + 2 * MARGIN_PX, TILE_PX + 2 * MARGIN_PX)
_INNER = Window(0, 0, TILE_PX, TILE_PX).within(_WINDOW)
HATCH = (70, 70, 70, 255)
WHITE = (255, 255, 255, 255)
_SYMBOL_COLOURS = np.array([(0, 0, 0, 0), *((*rgb(COLOURS[s.key]), 255) for s in Symbol)], np.uint8)


def _ramp(colours: Sequence[str]) -> Array:
    """Return 256 shades with their opacity. The first is clear, for no building."""
    steps = np.linspace(0, len(colours) - 1, 255)
    bands = [np.interp(steps, range(len(colours)), c) for c in zip(*map(rgb, colours), strict=True)]
    return np.vstack([np.zeros(4), np.column_stack([*bands, np.full(255, 255)])]).astype(np.uint8)


_RAMP, _SHADES = _ramp(RAMP), _ramp(UNCERTAIN_SHADES)


@lru_cache(CACHED_TILES)
def imagery_tile(imagery: Imagery, tile: Tile) -> bytes:
    """Return a JPEG; or a PNG, if part of the tile has no imagery."""
    colours, valid = imagery.warp(tile.canvas())
    if valid.all():
        return encode_image(colours, ".jpg")
    return encode_image(np.dstack([colours, valid.astype(np.uint8) * 255]), ".png")


def clear_tile(view: Snapshot, layers: Mapping[str, Imagery], tile: Tile) -> bytes:
    """Show each place on the scene that its nearest building rests on, or else on the latest."""
    canvas, buildings, latest = tile.canvas(), view.buildings, view.state.spec.imagery_version
    clear_on = np.full((TILE_PX, TILE_PX), latest)
    if len(buildings):
        west, south, east, north = canvas.outline().bounds
        lon, lat = np.meshgrid(np.linspace(west, east, 32), np.linspace(north, south, 32))
        rows = buildings.index.nearest(
            buildings.grid.to_pixels(shapely.points(lon, lat).ravel(), LONLAT)
        )
        clear_on = np.kron(view.shown.imagery_version[rows].reshape(32, 32), np.ones((8, 8)))
    picture = np.zeros((TILE_PX, TILE_PX, 4), np.uint8)
    for version in range(1, latest + 1):
        if imagery := layers.get("after" if version == latest else f"after-{version}"):
            colours, valid = imagery.warp(canvas)
            is_shown = valid & ((picture[..., 3] == 0) | (clear_on >= version))
            picture[is_shown, :3], picture[is_shown, 3] = colours[is_shown], 255
    is_whole = picture[..., 3].all()
    return encode_image(picture[..., :3], ".jpg") if is_whole else encode_image(picture, ".png")


def _drawn(view: Snapshot, tile: Tile, levels: Array, dot_px: int = 3) -> Array:
    """Draw each building as its level, with 0 between them. A higher level covers a lower."""
    buildings, canvas = view.buildings, tile.canvas(_WINDOW)
    drawn = np.zeros(_WINDOW.shape, np.uint8)
    if tile.zoom < OUTLINES_FROM_ZOOM:
        west, south, east, north = canvas.outline().bounds
        lon, lat = buildings.lonlat.T
        west, east = west - 360 * (west >= 180), east - 360 * (west >= 180)
        rows = np.flatnonzero((lon > west) & (lon < east) & (lat > south) & (lat < north))
        rows = rows[view.shown.is_building[rows]]
        xy = canvas.to_pixels(buildings.lonlat[rows]).astype(int).clip(0, len(drawn) - 1)
        np.maximum.at(drawn, (xy[:, 1], xy[:, 0]), levels[rows].astype(np.uint8))
        size = dot_px + 2 * (tile.zoom == OUTLINES_FROM_ZOOM - 1)
        return np.asarray(
            cv2.dilate(drawn, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (size, size)))
        )
    for row, outline in _outlines(view, tile, levels):
        fill_outline(drawn, outline, Window(0, 0, *_WINDOW.shape), int(levels[row]))
    return drawn


def _outlines(view: Snapshot, tile: Tile, levels: Array) -> list[tuple[int, shapely.Geometry]]:
    buildings, canvas = view.buildings, tile.canvas(_WINDOW)
    rows = buildings.index.query(buildings.grid.to_pixels(canvas.outline(), LONLAT))
    rows = rows[(levels[rows] > 0) & view.shown.is_building[rows]]
    rows = rows[np.argsort(levels[rows], kind="stable")]
    lonlat = buildings.grid.from_pixels(buildings.outlines[rows], LONLAT)
    return list(zip(rows, shapely.transform(lonlat, canvas.to_pixels), strict=True))


def probability_tile(view: Snapshot, tile: Tile) -> bytes:
    """Draw each building by its chance of damage; before there is a model, by its change."""
    change = view.shown.change_score
    values = view.probability if view.is_mapped else change / np.nanmax(change, initial=1e-9)
    levels = np.nan_to_num(1 + np.round(values * 254))
    return encode_image(_RAMP[_drawn(view, tile, levels)][_INNER], ".png")


def status_tile(view: Snapshot, tile: Tile) -> bytes:
    """Draw the zones, every building by its grade, and the marks."""
    picture = _graded(view, tile, view.shown.symbols)
    if view.assessment.surface:
        picture[_in_zones(view, tile) & (picture[..., 3] == 0)] = (*rgb(ZONE_COLOUR), ZONE_OPACITY)
    _draw_marks(picture, view, tile)
    return encode_image(picture[_INNER], ".png")


def _in_zones(view: Snapshot, tile: Tile) -> Array:
    index, grid, canvas = view.geography.zone_index, view.buildings.grid, tile.canvas(_WINDOW)
    zones = index.geometries[index.query(grid.to_pixels(canvas.outline(), LONLAT))]
    drawn = np.zeros(_WINDOW.shape, np.uint8)
    for zone in shapely.transform(grid.from_pixels(zones, LONLAT), canvas.to_pixels):
        fill_outline(drawn, zone, Window(0, 0, *_WINDOW.shape), 1)
    return drawn > 0


def changes_tile(view: Snapshot, tile: Tile) -> bytes:
    """Draw only the buildings whose status has changed since the version before."""
    levels = np.where(view.has_changed, view.shown.symbols, 0)
    picture = _graded(view, tile, levels)
    if tile.zoom < OUTLINES_FROM_ZOOM:  # they are few, so each gets a large dot with a rim
        dots = _drawn(view, tile, levels, 9)
        picture[_drawn(view, tile, levels, 13) > 0] = WHITE
        picture[dots > 0] = _SYMBOL_COLOURS[dots[dots > 0]]
    return encode_image(picture[_INNER], ".png")


def _graded(view: Snapshot, tile: Tile, levels: Array) -> Array:
    """Colour the buildings. Close up they are only outlined, boldly if a person judged them."""
    drawn = _drawn(view, tile, levels)
    picture, is_open = _SYMBOL_COLOURS[drawn], levels == Symbol.UNCERTAIN
    shades = is_open * (1 + np.nan_to_num(view.probability * 254).astype(int))
    if (is_shaded := drawn == Symbol.UNCERTAIN).any():
        picture[is_shaded] = _SHADES[_drawn(view, tile, shades)[is_shaded]]
    if tile.zoom >= OUTLINES_FROM_ZOOM:
        picture[..., 3] = np.where(
            (drawn >= Symbol.UNCERTAIN) & (tile.zoom == OUTLINES_FROM_ZOOM), 90, 0
        )
        if view.is_mapped:
            picture[(drawn == Symbol.NOT_ASSESSED) & (np.indices(drawn.shape).sum(0) % 8 < 3)] = (
                HATCH
            )
        known = view.shown.labels.known
        for row, outline in _outlines(view, tile, levels):
            rings = shapely.get_rings(shapely.get_parts(outline.buffer(1.5, join_style="mitre")))
            points = [((shapely.get_coordinates(r) - 0.5) * 16).astype(np.int32) for r in rings]
            if known[row]:
                cv2.polylines(picture, points, True, WHITE, 4, cv2.LINE_8, 4)
            width = 1 + bool(
                known[row] or (levels[row] > Symbol.NOT_ASSESSED and tile.zoom > OUTLINES_FROM_ZOOM)
            )
            colour = _SHADES[shades[row]] if is_open[row] else _SYMBOL_COLOURS[levels[row]]
            cv2.polylines(picture, points, True, colour.tolist(), width, cv2.LINE_8, 4)
    return np.asarray(picture)


def _draw_marks(picture: Array, view: Snapshot, tile: Tile) -> None:
    """Draw the marks as dots, unless the building's outline shows them."""
    labels = view.shown.labels
    radius = int(np.clip(tile.zoom - 12, 3, 5))
    rows = np.flatnonzero(labels.known & view.shown.is_building & (tile.zoom < OUTLINES_FROM_ZOOM))
    loose = labels.loose_marks
    places = np.r_[
        view.buildings.lonlat[rows], np.reshape([(m.lon, m.lat) for m in loose], (-1, 2))
    ]
    symbols = [*view.shown.symbols[rows], *map(_symbol_of, loose)]
    spots = tile.canvas(_WINDOW).to_pixels(places)
    for index in np.flatnonzero(((spots >= 0) & (spots < len(picture))).all(1)):
        colour = _SYMBOL_COLOURS[symbols[index]].tolist()
        for size, paint in ((radius + 1, INK), (radius, WHITE), (radius - 1, colour)):
            cv2.circle(picture, spots[index].astype(int).tolist(), size, paint, -1, cv2.LINE_AA)


def _symbol_of(mark: Mark) -> Symbol:
    if mark.status != "damaged":
        return Symbol.NO_VISIBLE_DAMAGE
    return Symbol.DESTROYED if mark.grade == Grade.DESTROYED else Symbol.DAMAGED
