"""The sheet's lettering and map furniture. Sizes are points on A4, and grow with the paper."""

import io
import math
import textwrap
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import shapely
from matplotlib import font_manager, patheffects, rcParams
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.image import imread
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch, Rectangle
from matplotlib.path import Path
from matplotlib.textpath import text_to_path

from damagemap.core.notices import warn
from damagemap.outputs.colours import COLOURS
from damagemap.outputs.maps.overlays import Overlay
from damagemap.outputs.maps.panels import Panel, length_text, round_length
from tiles.grid import LONLAT, Grid, Window

A4_WIDTH_IN = 11.69
USUAL_FONT = "DejaVu Sans"
SIGNS = {
    "no_visible_damage": "•",
    "not_assessed": "×",
    "cloud": "☁",
    **dict.fromkeys(("smoke", "shadow", "snow", "blur", "no_imagery"), ""),
    "hatch": "▨",
    "zone": "■",
    "facility": "✚",
    "border": "╌",
    "context": "─",
}
Box = tuple[float, float, float, float]


def fonts_for(texts: Iterable[str]) -> list[str]:
    """Return font families that have these texts' letters. Warn of letters that none has."""
    missing = {letter for text in texts for letter in text if letter.isprintable()}
    families = []
    usual = font_manager.findfont(FontProperties(family=[USUAL_FONT]))
    others = [
        (font.name, font.fname)
        for font in font_manager.fontManager.ttflist
        if "Last Resort" not in font.name
    ]
    for family, file in [(USUAL_FONT, usual), *others]:
        with suppress(OSError, RuntimeError):
            if held := {
                letter
                for letter in missing
                if font_manager.get_font(file).get_char_index(ord(letter))
            }:
                families.append(family)
                missing -= held
    if missing:
        said = (
            f"No font on this machine has the letters {''.join(sorted(missing)[:12])}, so the "
            f"sheet shows boxes for them. Install one, such as Noto Sans."
        )
        warn(said)
    return families


@cache
def _advance(letter: str, weight: Any, families: tuple[str, ...]) -> float:
    """Return the room that a letter takes at size 1. Measuring whole texts is slow."""
    font = FontProperties(family=families, size=1, weight=weight)
    framed, frame = (
        text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]
        for text in (f"|{letter}|", "||")
    )
    return float(framed - frame)


def _halo(width: float = 2) -> list[Any]:
    return [patheffects.withStroke(linewidth=width, foreground="white")]


class Page:
    """A page. Places on it are shares of its width and height, from the bottom left."""

    def __init__(self, size_in: tuple[float, float]) -> None:
        self.figure = Figure(size_in)
        self.scale = size_in[0] / A4_WIDTH_IN
        self.line_height = (
            1.3 / 72 * self.scale / size_in[1]
        )  # of one point, as a share of the page

    def letter_share(self, size: float, box: Box) -> float:
        """Return a letter's height as a share of the box's width."""
        return size / 72 / A4_WIDTH_IN / box[2]

    def width_of(self, text: str, size: float, weight: Any = "normal") -> float:
        """Return a text's width as a share of the page's."""
        families = tuple(rcParams["font.family"])
        points = size * sum(_advance(letter, weight, families) for letter in text)
        return points / 72 / A4_WIDTH_IN

    def text(
        self,
        x: float,
        top: float,
        text: str,
        size: float,
        width: float = 1,
        lines: int = 12,
        **style: Any,
    ) -> float:
        """Write a text, wrapped to the width. Returns its height."""
        text = " ".join(text.split())
        weight = style.get("weight", "normal")
        while lines == 1 and size > 11 and self.width_of(text, size, weight) > width:
            size -= 1
        letters = math.ceil(len(text) * width / max(self.width_of(text, size, weight), 1e-6)) + 1
        parts = [text]
        while letters > 4 and any(self.width_of(part, size, weight) > width for part in parts):
            letters -= 1
            parts = textwrap.wrap(text, letters, max_lines=lines, placeholder="…")
        for index, part in enumerate(parts):
            self.figure.text(
                x,
                top - (index + 0.75) * size * self.line_height,
                part,
                size=size * self.scale,
                **style,
            )
        return len(parts) * size * self.line_height

    def show(self, box: Box, panel: Panel) -> Axes:
        axes = self.figure.add_axes(box, xticks=[], yticks=[], anchor="NW")
        left, top, right, bottom = panel.window.bounds
        axes.imshow(panel.pixels, extent=(left, right, bottom, top), interpolation="none")
        axes.set_autoscale_on(False)
        for spine in axes.spines.values():
            spine.set_linewidth(0.6)
        return axes

    def tag(self, axes: Axes, text: str, size: float = 9) -> None:
        backing = {"facecolor": "white", "edgecolor": "none", "pad": 1.5}
        axes.annotate(
            text,
            (0, 1),
            (2.5, -2.5),
            "axes fraction",
            "offset points",
            va="top",
            size=size * self.scale,
            weight="bold",
            bbox=backing,
        )

    def overlay(self, axes: Axes, drawn: Overlay, size: float) -> None:
        """Draw areas, context, facilities and names."""
        for shape, colour in drawn.fills:
            oriented = shapely.orient_polygons(shapely.get_parts(shape))
            rings = [Path(ring.coords, closed=True) for ring in shapely.get_rings(oriented)]
            if rings:
                outline = Path.make_compound_path(*rings)
                axes.add_patch(
                    PathPatch(outline, facecolor=colour, edgecolor="#555", linewidth=0.2)
                )
        axes.add_collection(LineCollection(drawn.context, colors="#3d5a6c", linewidths=0.45))
        border: Any = {"linewidths": 0.7, "linestyles": (0, (5, 2)), "path_effects": _halo(1.5)}
        axes.add_collection(LineCollection(drawn.borders, colors="#222222", **border))
        axes.plot(*drawn.places.T, "o", color="#222222", markersize=2 * self.scale)
        for box in drawn.boxes:
            corner = (box.col, box.row)
            axes.add_patch(
                Rectangle(corner, *box[2:], fill=False, linewidth=0.7, path_effects=_halo())
            )
        for x, y, grade in drawn.facilities:
            colours: Any = {"markerfacecolor": COLOURS[grade], "markeredgecolor": "black"}
            axes.plot(x, y, "P", markersize=6.5 * self.scale, markeredgewidth=0.6, **colours)
        styles: dict[str, Any] = {"area": {"color": "#444444"}, "tag": {"weight": "bold"}}
        for x, y, text, kind in drawn.labels:
            style = {"ha": "center", "va": "center", **styles.get(kind, {})}
            axes.text(x, y, text, size=size * self.scale, path_effects=_halo(), **style)

    def picture(self, box: Box, png: bytes) -> None:
        """Show a picture in the top right corner of a box."""
        axes = self.figure.add_axes(box, anchor="NE")
        axes.imshow(imread(io.BytesIO(png)), cmap="gray", vmin=0, vmax=1, interpolation="none")
        axes.set_axis_off()

    def rule(self, left: float, width: float, y: float) -> None:
        self.figure.add_artist(Line2D([left, left + width], [y, y], color="#aaaaaa", linewidth=0.4))

    def scale_bar(self, axes: Axes, window: Window, grid: Grid, ratio: str, *, north: bool) -> None:
        """Draw a scale bar, with the numeric scale `ratio` after its length."""
        length_m = round_length(window.width * grid.resolution_m / 4)
        x, y = window.col + 0.03 * window.width, window.row + 0.96 * window.height
        axes.plot(
            [x, x + length_m / grid.resolution_m],
            [y, y],
            color="black",
            linewidth=2.2,
            solid_capstyle="butt",
            path_effects=_halo(4),
        )
        axes.annotate(
            f"{length_text(length_m)}   {ratio}",
            (x, y),
            (0, 4),
            textcoords="offset points",
            size=6.5 * self.scale,
            path_effects=_halo(),
        )
        if north:
            centre = grid.from_pixels(shapely.box(*window.bounds).centroid, LONLAT)
            start, end = shapely.get_coordinates(
                grid.to_pixels(
                    shapely.linestrings([[centre.x, centre.y], [centre.x, centre.y + 1e-3]]), LONLAT
                )
            )
            turn = math.degrees(math.atan2(start[0] - end[0], start[1] - end[1]))
            axes.annotate(
                "▲\nN",
                (1, 1),
                (-10, -6),
                "axes fraction",
                "offset points",
                ha="center",
                va="top",
                rotation=turn,
                size=9 * self.scale,
                weight="bold",
                path_effects=_halo(2.5),
            )

    def graticule(
        self, axes: Axes, window: Window, grid: Grid, lines: int, *, is_leftmost: bool
    ) -> None:
        """Draw meridians and parallels. Their names stand outside the left and bottom edges."""
        west, south, east, north = grid.from_pixels(shapely.box(*window.bounds), LONLAT).bounds
        for axis, (low, high, letters) in enumerate(((west, east, "EW"), (south, north, "NS"))):
            step = round_length((high - low) / lines * 1.6e5) / 1e5
            ticks, labels = [], []
            for degrees in np.arange(math.ceil(low / step), high / step) * step:
                ends = (
                    [[degrees, south], [degrees, north]]
                    if axis == 0
                    else [[west, degrees], [east, degrees]]
                )
                xy = shapely.get_coordinates(grid.to_pixels(shapely.linestrings(ends), LONLAT))
                axes.plot(*xy.T, color="black", linewidth=0.25, alpha=0.45)
                if 0.06 < (xy[0, axis] - window[axis]) / window[2 + axis] < 0.94:
                    value = degrees - 360 * (degrees > 180)
                    ticks.append(xy[0, axis])
                    labels.append(
                        f"{abs(value):.{max(0, -math.floor(math.log10(step)))}f}"
                        f"°{letters[int(value < 0)]}"
                    )
            if axis and not is_leftmost:
                continue
            (axes.set_yticks if axis else axes.set_xticks)(
                ticks,
                labels,
                size=5.5 * self.scale,
                rotation=90 * axis,
                va="center" if axis else "top",
            )
        axes.tick_params(length=2, pad=1.5, width=0.5)


@dataclass
class Column:
    """Text that runs down the page."""

    page: Page
    left: float
    width: float
    top: float

    def paragraph(self, text: str, size: float, after: float = 0.004, **style: Any) -> None:
        self.top -= self.page.text(self.left, self.top, text, size, self.width, **style) + after

    def heading(self, text: str) -> None:
        self.top -= 0.007
        self.paragraph(text, 7, after=0.002, weight="bold")
        self.page.rule(self.left, self.width, self.top + 0.001)

    def cells(self, texts: Sequence[str], widths: Sequence[float], **style: Any) -> None:
        """Write a table's row. `widths` are shares, for all cells but the first, which wraps."""
        right = self.left + self.width
        for text, share in zip(texts[:0:-1], widths[::-1], strict=True):
            self.page.text(right, self.top, text, 6, ha="right", **style)
            right -= share * self.width
        height = self.page.text(
            self.left, self.top, texts[0], 6, right - self.left, lines=2, **style
        )
        self.top -= height + 0.0015

    def row(self, name: str, figure: str, indent: float = 0) -> None:
        self.page.text(self.left + self.width, self.top, figure, 6.8, ha="right")
        room = self.width - indent - self.page.width_of(figure, 6.8) - 0.004
        self.top -= self.page.text(self.left + indent, self.top, name, 6.8, room, lines=2) + 0.002

    def key(self, kind: str, colour: str, label: str, figure: str = "") -> None:
        """Write a line of the legend."""
        sign = SIGNS.get(kind, "●")
        rim = (
            [patheffects.withStroke(linewidth=0.7, foreground="#222222")]
            if sign in ("●", "•", "☁", "✚")
            else []
        )
        self.page.text(
            self.left + 0.005,
            self.top + 0.002,
            sign,
            8,
            ha="center",
            color="#444444" if sign == "×" else colour,
            path_effects=rim,
        )
        self.row(label, figure, 0.014)

    def ramp(self, colours: Sequence[str], labels: Sequence[str]) -> None:
        for index, (colour, label) in enumerate(zip(colours, labels, strict=True)):
            left = self.left + index * self.width / len(colours)
            self.page.text(left, self.top + 0.002, "■", 8, color=colour)
            self.page.text(left + 0.011, self.top, label, 6)
        self.top -= 0.016

    def space(self, height: float) -> Box:
        self.top -= height
        return self.left, self.top, self.width, height
