"""One panel of a printed map, as pixels. The sheet and the report add their own lettering."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
import scipy
import shapely
from affine import Affine

from damagemap.core.status import Symbol
from damagemap.outputs.colours import COLOURS, DENSITY_CLASSES, rgb
from damagemap.outputs.maps.frames import CLOUD_MARGIN_M, holds
from damagemap.outputs.maps.pictures import draw_outline
from damagemap.results.damage_map import DamageMap
from tiles.drawing import fill_outline
from tiles.grid import LONLAT, Array, Window
from tiles.mosaic import Canvas, Mosaic

OUTLINES_UP_TO_M, DOTS_UP_TO_M = 0.75, 6.0  # for one pixel
PAPER = (247, 247, 245)
GROUND = (222, 219, 208)
HATCH = (196, 196, 196)
INK = (25, 25, 25)
OUTLINE_GAP_M = 1.5
DENSE_BELOW_M2 = 250  # of ground for each building
DENSITY_SQUARE_PX = 14
# Each with its share of a full dot's size, and the colour of its rim.
SMALL_DOTS = {
    Symbol.NO_VISIBLE_DAMAGE: (0.5, (20, 80, 120)),
    Symbol.UNCERTAIN: (0.75, (90, 30, 125)),
}


class Panel(NamedTuple):
    pixels: Array
    window: Window
    density_square_m: int | None  # None where single buildings are drawn


def round_length(most_m: float) -> int:
    """Return the largest length up to this that starts with 1, 2 or 5, followed by zeros."""
    lengths = (digit * 10**power for power in range(7) for digit in (1, 2, 5))
    return max((length for length in lengths if length <= most_m), default=1)


def length_text(metres: int) -> str:
    return f"{metres // 1000} km" if metres >= 1000 else f"{metres} m"


class PanelPainter:
    """Draws panels of one map."""

    def __init__(self, shown: DamageMap) -> None:
        self.shown, self.grid = shown, shown.buildings.grid
        self.coverage = shapely.make_valid(self.grid.to_pixels(shown.coverage, LONLAT))
        self._symbols = shown.symbols

    def draw(
        self,
        window: Window,
        width_px: int,
        imagery: Mapping[int, Mosaic],
        *,
        buildings: bool = True,
    ) -> Panel:
        """Draw the ground and its buildings. `imagery` has the scenes by their versions."""
        pixel_m = window.width * self.grid.resolution_m / width_px
        pixels = self._ground(window, width_px, imagery, muted=pixel_m > OUTLINES_UP_TO_M)
        square_m = None
        if buildings and pixel_m <= OUTLINES_UP_TO_M:
            self._outlines(pixels, window)
        elif buildings and pixel_m <= DOTS_UP_TO_M:
            self._dots(pixels, window, list(Symbol), float(np.clip(5 / pixel_m, 2.2, 5)))
        elif buildings:
            square_m = round_length(2 * DENSITY_SQUARE_PX * pixel_m)
            self._dots(pixels, window, [Symbol.NOT_ASSESSED, Symbol.UNCERTAIN], 1.5)
            self._density(pixels, window, square_m)
        return Panel(pixels, window, square_m)

    def _ground(
        self, window: Window, width_px: int, imagery: Mapping[int, Mosaic], *, muted: bool
    ) -> Array:
        """Draw the imagery where it was analysed, and hatching everywhere else."""
        shape = (max(round(width_px * window.height / window.width), 1), width_px)
        scale = width_px / window.width
        pixels: Array = np.full((*shape, 3), GROUND, np.uint8)
        near = shapely.clip_by_rect(self.coverage, *window.padded(window.width // 50 + 4).bounds)
        outline = shapely.transform(near.buffer(0), lambda xy: (xy - window[:2]) * scale)
        analysed = (
            fill_outline(np.zeros(shape, np.uint8), outline, Window(0, 0, *shape[::-1]), 1) > 0
        )
        imaged = np.zeros(shape, bool) | (not imagery)
        clear_on = (
            self._clear_versions(window, shape) if len(imagery) > 1 and len(self.shown) else 0
        )
        for version, mosaic in sorted(imagery.items()):
            transform = self.grid.transform(window) * Affine.scale(1 / scale)
            colours, valid = mosaic.warp(Canvas(self.grid.crs, transform, shape))
            if muted:  # so that the symbols stand out, in grey too
                grey = cv2.cvtColor(cv2.cvtColor(colours, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
                colours = cv2.addWeighted(colours, 0.4, grey, 0.1, 132)
            is_wanted = valid & (~imaged | (clear_on >= version))
            pixels = cv2.copyTo(colours, is_wanted.view(np.uint8), pixels)
            imaged |= valid
        analysed &= imaged
        blank = np.full_like(pixels, PAPER)
        for start in range(0, sum(shape), 12):
            cv2.line(blank, (start, 0), (start - shape[0], shape[0]), HATCH, 1)
        pixels = cv2.copyTo(pixels, analysed.view(np.uint8), blank)
        draw_outline(pixels, outline, Window(0, 0, *shape[::-1]), (70, 70, 70))
        return pixels

    def _clear_versions(self, window: Window, shape: tuple[int, int]) -> Array:
        """Return, for each pixel, the imagery version that the nearest building rests on."""
        coarse = np.indices((shape[0] // 4 + 1, shape[1] // 4 + 1)).transpose(1, 2, 0)
        places = coarse[..., ::-1] * 4 * window.width / shape[1] + window[:2]
        versions = self.shown.imagery_version[self._nearest.query(places)[1]]
        # Cloud reaches a little beyond the buildings that it hides.
        reach = 1 + 2 * round(CLOUD_MARGIN_M / self.grid.resolution_m * shape[1] / window.width / 4)
        versions = cv2.erode(versions.astype(np.uint8), np.ones((reach, reach), np.uint8))
        return np.asarray(versions.repeat(4, 0).repeat(4, 1)[: shape[0], : shape[1]])

    @cached_property
    def _nearest(self) -> scipy.spatial.KDTree:
        return scipy.spatial.KDTree(self.shown.buildings.anchors)

    def _outlines(self, pixels: Array, window: Window) -> None:
        buildings = self.shown.buildings
        rows = buildings.index.query(shapely.box(*window.bounds))
        rows = rows[self.shown.is_building[rows]]
        is_dense = (
            len(rows) * DENSE_BELOW_M2 > window.width * window.height * self.grid.resolution_m**2
        )
        gap_px = 0 if is_dense else OUTLINE_GAP_M / self.grid.resolution_m
        for symbol in Symbol:
            for outline in buildings.outlines[rows[self._symbols[rows] == symbol]]:
                # A thin line a little outside the building leaves its roof to be seen.
                around = outline.buffer(gap_px, join_style="mitre")
                is_bold = symbol >= Symbol.DAMAGED and not is_dense
                draw_outline(pixels, around, window, _colour(symbol), 1 + is_bold)
                if symbol is Symbol.NOT_ASSESSED:
                    centre = shapely.get_coordinates(outline.centroid)[0] - window[:2]
                    centre *= pixels.shape[1] / window.width
                    cv2.drawMarker(
                        pixels, centre.astype(int).tolist(), INK, cv2.MARKER_TILTED_CROSS, 7
                    )

    def _dots(
        self, pixels: Array, window: Window, symbols: Sequence[Symbol], radius_px: float
    ) -> None:
        """Draw buildings as dots. Size and shape tell the grades apart too, for a print in grey."""
        anchors = self.shown.buildings.anchors
        near = holds(window, anchors) & self.shown.is_building
        for symbol in symbols:
            spots = anchors[near & (self._symbols == symbol)] - window[:2]
            spots = spots * pixels.shape[1] / window.width
            for spot in np.unique(spots.round().astype(int), axis=0).tolist():
                if symbol is Symbol.NOT_ASSESSED:
                    cv2.drawMarker(
                        pixels, spot, (70, 70, 70), cv2.MARKER_TILTED_CROSS, round(2 * radius_px)
                    )
                    continue
                share, rim = SMALL_DOTS.get(symbol, (1, INK))
                size = share * radius_px
                for colour, radius in ((rim, size + 0.6), (_colour(symbol), 0.8 * size - 0.2)):
                    middle = [16 * at for at in spot]
                    cv2.circle(pixels, middle, round(16 * radius), colour, -1, cv2.LINE_AA, 4)

    def _density(self, pixels: Array, window: Window, square_m: int) -> None:
        side, scale = square_m / self.grid.resolution_m, pixels.shape[1] / window.width
        anchors = self.shown.buildings.anchors
        damaged = anchors[holds(window, anchors) & (self._symbols >= Symbol.DAMAGED)]
        squares, counts = np.unique(damaged // side, axis=0, return_counts=True)
        for square, count in zip(squares, counts, strict=True):
            colour = [colour for least, colour in DENSITY_CLASSES if count >= least][-1]
            start = (square * side - window[:2]) * scale
            end = ((square + 1) * side - window[:2]) * scale
            for paint, width in ((rgb(colour), -1), ((90, 40, 20), 1)):
                first, last = (corner.round().astype(int).tolist() for corner in (start, end))
                cv2.rectangle(pixels, first, last, paint, width)


def _colour(symbol: Symbol) -> tuple[int, ...]:
    return rgb(COLOURS[symbol.key])
