"""The map sheet: one landscape page as PDF or PNG, and optionally one more for each area."""

import io
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
from matplotlib import rc_context
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from damagemap.core.status import Status
from damagemap.outputs.captions import Captions, metadata_of
from damagemap.outputs.colours import COLOURS, SHARE_CLASSES
from damagemap.outputs.maps.frames import Frame, Hotspot, fitted, holds, hotspots, panel_frames
from damagemap.outputs.maps.overlays import overlay
from damagemap.outputs.maps.panels import Panel, PanelPainter
from damagemap.outputs.sheet.sheet_column import QUIET, facility_pages, write_column
from damagemap.outputs.sheet.sheet_lettering import Box, Column, Page, fonts_for
from damagemap.results.store.scenes import Scenes
from tiles.grid import Array, Window
from tiles.mosaic import Mosaic
from tiles.scene import Scene

PAPERS_IN = {"a4": (11.69, 8.27), "a3": (16.54, 11.69)}
PNG_DPI = 200
MAP_PX, CLOSE_UP_PX, OVERVIEW_PX = 1640, 400, 500  # which keeps a page under 10 MB
CLOSE_UPS, CLOSE_UP_M = 6, 120
NAME_SIZE = 7
# Places are shares of the page, from its bottom left corner.
LEFT, MAP_WIDTH, TOP = 0.04, 0.645, 0.895
COLUMN_LEFT, COLUMN_WIDTH = 0.7, 0.275
FOOTER_TOP, CLOSE_UPS_TOP = 0.105, 0.28

warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")  # fonts_for says it better


def write_sheet(
    path: Path, captions: Captions, scenes: Scenes | None, paper: str, *, per_area: bool
) -> None:
    """Write the sheet. `path` ends in .pdf or .png; only a PDF has more than one page.

    Without `scenes`, it shows no imagery.
    """
    summary = captions.summary
    names = [name for _, name in summary.geography.context_outlines]
    names += [*summary.areas["area"], *summary.facilities[["name", "kind"]].stack().dropna()]
    texts = [*metadata_of(summary).values(), captions.people_method(), captions.note()]
    texts += [*captions.source_lines(), *filter(None, names)]
    style: Any = {"pdf.fonttype": 42, "text.parse_math": False, "font.family": fonts_for(texts)}
    with rc_context(style), ExitStack() as stack:

        def opened(scene: Scene) -> Mosaic:
            return stack.enter_context(closing(Mosaic(scene)))

        afters = {}
        if scenes:
            afters = {version: opened(scene) for version, scene in sorted(scenes.earlier.items())}
            afters[summary.spec.imagery_version] = opened(scenes.pair.post)
        before = opened(scenes.pair.pre) if scenes and scenes.pair.pre else None
        sheet = _Sheet(captions, PanelPainter(summary.shown), before, afters, PAPERS_IN[paper])
        if path.suffix == ".png":
            next(sheet.pages(None)).savefig(path, dpi=PNG_DPI, metadata=metadata_of(summary))
            return
        author = summary.state.texts["organisation"] or ""
        described = {"Title": summary.title, "Author": author, "Subject": captions.headline()}
        areas = summary.areas.index[summary.areas["imaged_share"] > 0] if per_area else ()
        # Matplotlib hides a full disk behind an error of its own, so it writes to memory.
        content = io.BytesIO()
        with PdfPages(content, metadata=described) as pdf:
            for area in (None, *areas):
                for page in sheet.pages(area):
                    pdf.savefig(page)
        path.write_bytes(content.getvalue())


@dataclass(frozen=True)
class _Sheet:
    captions: Captions
    painter: PanelPainter
    before: Mosaic | None
    afters: dict[int, Mosaic]  # by imagery version, from the first
    size_in: tuple[float, float]

    def pages(self, area: int | None) -> Iterator[Figure]:
        """Yield the page of the event or of an area; then its facilities, if they do not fit."""
        summary, page = self.captions.summary, self._titled(area)
        coverage, among = self.painter.coverage, summary.among(area)
        count = CLOSE_UPS // 2 if self.before else CLOSE_UPS
        spots = hotspots(summary.shown, count, among, CLOSE_UP_M, clear_within=coverage)
        spots = spots if self.afters else []
        if area is not None:
            coverage = coverage.intersection(summary.geography.area_outlines[area])
        bottom = (CLOSE_UPS_TOP if spots else FOOTER_TOP) + 0.025
        map_box = (LEFT, bottom, MAP_WIDTH, TOP - bottom)
        frames = panel_frames(summary.shown, coverage, self._aspect(map_box))
        panels = self._maps(page, map_box, frames, spots)
        self._close_ups(page, spots)
        self._footer(page, area)

        column = Column(page, COLUMN_LEFT, COLUMN_WIDTH, TOP)
        squares_m = {panel.density_square_m for panel in panels if panel.density_square_m}
        has_more_facilities = write_column(column, self.captions, area, sorted(squares_m))
        self._overview(column, frames, among)
        yield page.figure
        if has_more_facilities:
            yield from facility_pages(lambda: self._titled(area), self.captions, area)

    def _aspect(self, box: Box) -> float:
        return box[2] * self.size_in[0] / (box[3] * self.size_in[1])

    def _titled(self, area: int | None) -> Page:
        page, summary = Page(self.size_in), self.captions.summary
        title = summary.title if area is None else f"{summary.title}: {summary.areas['area'][area]}"
        width = 0.935
        if logo := summary.extras.logo:
            page.picture((0.855, 0.905, 0.12, 0.07), logo)
            width = 0.8
        page.text(LEFT, 0.975, title, 19, width, lines=1, weight="bold")
        page.text(LEFT, 0.928, self.captions.subtitle(), 8.5, width, lines=1, color=QUIET)
        return page

    def _ratio(self, box: Box, window: Window) -> str:
        """Return the numeric scale, to two digits."""
        scale = window.width * self.painter.grid.resolution_m / (box[2] * self.size_in[0] * 0.0254)
        return f"1:{self.captions.words.number(float(f'{scale:.2g}'))}"

    def _maps(
        self, page: Page, space: Box, frames: list[Frame], spots: list[Hotspot]
    ) -> list[Panel]:
        left, bottom, width, height = space
        grid, panels = self.painter.grid, []
        tagged = [(spot.window, str(number)) for number, spot in enumerate(spots, 1)]
        for letter, ((x, y, across, down), window) in zip("ABCDEF", frames, strict=False):
            box = left + x * width, bottom + (1 - y - down) * height, across * width, down * height
            panels.append(self.painter.draw(window, round(MAP_PX * across), self.afters))
            axes = page.show(box, panels[-1])
            page.graticule(axes, window, grid, round(1 + 4 * across), is_leftmost=not x)
            drawn = overlay(
                self.captions.summary, window, page.letter_share(NAME_SIZE, box), tagged
            )
            page.overlay(axes, drawn, NAME_SIZE)
            page.scale_bar(axes, window, grid, self._ratio(box, window), north=letter == "A")
            if len(frames) > 1:
                page.tag(axes, letter)
        return panels

    def _close_ups(self, page: Page, spots: list[Hotspot]) -> None:
        """Draw the worst-hit places before and after, under the maps."""
        _, spec = self.captions.words, self.captions.spec
        step = (MAP_WIDTH + 0.003) / CLOSE_UPS
        width = step - 0.003
        height = width * self.size_in[0] / self.size_in[1]
        left, bottom = LEFT, CLOSE_UPS_TOP - height
        for number, spot in enumerate(spots, 1):
            text = _("{n} of {all} damaged", n=spot.damaged, all=spot.assessed)
            if self.before or number == len(spots):  # a single picture has no room for both
                text += f" · {CLOSE_UP_M} m"
            page.text(left, bottom - 0.002, text, 5.5, color=QUIET)
            day = spec.date_of(spot.imagery_version) if len(self.afters) > 1 else None
            after = self.afters.get(spot.imagery_version, self.afters[spec.imagery_version])
            for mosaic, name in (
                (self.before, _("Before")),
                (after, _.day(day) if day else _("After")),
            ):
                if mosaic:
                    panel = self.painter.draw(
                        spot.window, CLOSE_UP_PX, {0: mosaic}, buildings=mosaic is after
                    )
                    page.tag(
                        page.show((left, bottom, width, height), panel), f"{number}  {name}", 6
                    )
                    left += step

    def _overview(self, column: Column, frames: list[Frame], among: Array) -> None:
        """Fill the rest of the column with a map of the damaged shares, and of the panels."""
        _, summary = self.captions.words, self.captions.summary
        column.heading(_("Damaged share of the assessed buildings"))
        labels = [_.percent(low) + "+" for low, *_rest in SHARE_CLASSES]
        colours = [colour for *_rest, colour in SHARE_CLASSES]
        column.ramp([*colours, COLOURS["not_assessed"]], [*labels, _("no data")])
        if len(frames) > 1:
            damaged = summary.shown.buildings.anchors[
                among & (summary.shown.verdicts == Status.DAMAGED)
            ]
            held = np.any([holds(frame.window, damaged) for frame in frames], axis=0)
            if not held.all():
                text = _(
                    "The panels hold {n} of the {all} shown as damaged.",
                    n=int(held.sum()),
                    all=len(held),
                )
                column.paragraph(text, 6)
        box = column.space(max(column.top - FOOTER_TOP - 0.025, 0.06))
        window = fitted(self.painter.coverage.bounds, self._aspect(box), 1.15)
        panel = self.painter.draw(window, OVERVIEW_PX, {}, buildings=False)
        axes, page = column.page.show(box, panel), column.page
        is_part = len(frames) > 1 or among.sum() < summary.shown.in_area.sum()
        letters = "ABCDEF" if len(frames) > 1 else [""]
        tagged = [(frame.window, letter) for frame, letter in zip(frames, letters, strict=False)]
        share = page.letter_share(6, box)
        page.overlay(
            axes, overlay(summary, window, share, tagged * bool(is_part), choropleth=True), 6
        )
        page.graticule(axes, window, self.painter.grid, 3, is_leftmost=True)
        page.scale_bar(axes, window, self.painter.grid, "", north=False)

    def _footer(self, page: Page, area: int | None) -> None:
        """Write the sources and limits along the bottom."""
        captions, _ = self.captions, self.captions.words
        made = _(
            "Produced on {day}. Projection: {crs}.",
            day=_.day(str(date.today())),
            crs=crs_label(self.painter.grid.crs),
        )
        blocks = (
            (_("Sources"), [*captions.source_lines(area), made], 0.3),
            (_("Limits"), [captions.caveat(), *captions.limits()], 0.36),
            (_("People"), [captions.people_method()], 0.245),
        )
        left = LEFT
        page.rule(LEFT, COLUMN_LEFT + COLUMN_WIDTH - LEFT, FOOTER_TOP + 0.002)
        for title, sentences, width in blocks:
            if title == _("Limits") and not captions.summary.people:
                width += 0.26
            if any(sentences):
                top = FOOTER_TOP - page.text(left, FOOTER_TOP, title, 6, weight="bold")
                text = " ".join(sentences)
                # Small print shrinks until it fits, because none of it may be cut.
                filled = 1.15 * page.width_of(text, 1) / width * page.line_height
                page.text(
                    left, top, text, min(5.2, ((top - 0.018) / filled) ** 0.5), width, lines=20
                )
            left += width + 0.015


def crs_label(crs: str) -> str:
    """Name a coordinate system, with its code if it has one."""
    name = pyproj.CRS(crs).name
    return name if "[" in crs else f"{name} ({crs})"
