"""The map sheet: one landscape page as PDF or PNG, and optionally one more for each area."""

import warnings
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from matplotlib.figure import Figure

from damagemap.core.status import Status
from damagemap.inputs.vectors.layers import valid_lonlat
from damagemap.outputs.captions import CAVEAT, headline, legend_of, metadata_of, sources_of
from damagemap.outputs.map_frames import PANEL_GRID, Hotspot, fitted, holds, hotspots, panel_windows
from damagemap.outputs.map_panels import Panel, PanelPainter, length_text
from damagemap.outputs.sheet_lettering import Column, Page, fonts_for
from damagemap.outputs.styles import DENSITY_CLASSES, GRADE_COLOURS, density_labels
from damagemap.run.damage_map import DamageMap
from damagemap.run.scenes import Scenes
from tiles.grid import LONLAT, Array, crs_name
from tiles.mosaic import Mosaic
from tiles.scene import Scene

PAPERS_IN = {"a4": (11.69, 8.27), "a3": (16.54, 11.69)}
PNG_DPI = 200
MAP_PX, INSET_PX, LOCATOR_PX = 1640, 360, 420  # which keeps a page under 10 MB
INSETS, INSET_M = 6, 150
UNPROVEN_MAP = "This map may be no better than chance. Review it before you act on it."
UNPROVEN_CODES = ("marks_no_different", "marks_unusable")
QUIET = "#555555"
# Boxes are (left, bottom, width, height), in shares of the page.
MAP_BOX = (0.05, 0.235, 0.665, 0.655)
COLUMN_LEFT, COLUMN_WIDTH = 0.735, 0.24


def write_sheet(
    path: Path,
    shown: DamageMap,
    totals: gpd.GeoDataFrame,
    scenes: Scenes,
    title: str,
    paper: str,
    *,
    per_area: bool,
) -> None:
    """`path` ends in .pdf or .png. Only a PDF has a page for each area."""
    from matplotlib import rc_context
    from matplotlib.backends.backend_pdf import PdfPages

    record = shown.record
    texts = [
        title,
        *metadata_of(title, record).values(),
        *map(str, totals["area"]),
        *record.warnings,
    ]
    style: Any = {"pdf.fonttype": 42, "text.parse_math": False, "font.family": fonts_for(texts)}
    with rc_context(style), warnings.catch_warnings(), ExitStack() as stack:
        warnings.filterwarnings(
            "ignore", "Glyph|Matplotlib currently"
        )  # fonts_for has said it once

        def opened(scene: Scene) -> Mosaic:
            return stack.enter_context(closing(Mosaic(scene)))

        mosaics = [opened(scene) for scene in (scenes.pair.pre, scenes.pair.post) if scene]
        earlier = {version: opened(scene) for version, scene in scenes.earlier.items()}
        sheet = _Sheet(PanelPainter(shown), totals, mosaics, earlier, title, PAPERS_IN[paper])
        if path.suffix == ".png":
            sheet.page(None).savefig(path, dpi=PNG_DPI, metadata=metadata_of(title, record))
            return
        described = {
            "Title": title,
            "Author": record.settings.organisation or "",
            "Subject": headline(record),
        }
        pages = stack.enter_context(PdfPages(path, metadata=described))
        areas = (
            totals.index[totals.geometry.notna() & (totals["imaged_share"] > 0)] if per_area else ()
        )
        for area in (None, *areas):
            pages.savefig(sheet.page(area))


@dataclass(frozen=True)
class _Sheet:
    painter: PanelPainter
    totals: gpd.GeoDataFrame
    mosaics: list[Mosaic]  # the last is the one from after
    earlier: dict[int, Mosaic]  # the earlier scenes from after, by imagery version
    title: str
    size_in: tuple[float, float]

    def page(self, area: int | None) -> Figure:
        page, shown = Page(self.size_in), self.painter.shown
        settings, coverage, among = shown.record.settings, self.painter.coverage, None
        title = self.title
        if area is not None:
            shape = self._shapes[area]
            title = f"{title}: {self.totals['area'][area]}"
            coverage = coverage.intersection(shape)
            among = shapely.contains_xy(shape, *shown.buildings.anchors.T)
        page.text(MAP_BOX[0], 0.965, title, 19, width=0.92, lines=1, weight="bold")
        issued = [
            "Building damage assessment",
            settings.event_id,
            settings.organisation,
            shown.record.acquired.post and f"Imagery of {shown.record.acquired.post}",
        ]
        page.text(
            MAP_BOX[0],
            0.922,
            " · ".join(filter(None, issued)),
            8.5,
            width=0.92,
            lines=1,
            color=QUIET,
        )
        spots = hotspots(shown, INSETS // len(self.mosaics), among, INSET_M)
        panels = self._maps(page, coverage, spots)
        self._insets(page, spots)
        self._column(page, panels, area)
        return page.figure

    @cached_property
    def _shapes(self) -> Array:
        lonlat = valid_lonlat(self.totals.geometry.to_numpy(), crs_name(self.totals.crs))
        return np.asarray(shapely.make_valid(self.painter.grid.to_pixels(lonlat, LONLAT)))

    def _maps(self, page: Page, coverage: Any, spots: list[Hotspot]) -> list[Panel]:
        left, bottom, width, height = MAP_BOX
        aspect = width * self.size_in[0] / (height * self.size_in[1])
        windows = panel_windows(self.painter.shown, coverage, aspect)
        across, down = (
            (1, 1)
            if len(windows) == 1 and abs(windows[0].width / windows[0].height - aspect) < 0.05
            else PANEL_GRID
        )
        gap, panels = (0.0 if across == 1 else 0.022), []
        for index, window in enumerate(windows):
            cell = (width + gap) / across, (height + 1.2 * gap) / down
            box = (
                left + index % across * cell[0],
                bottom + (down - 1 - index // across) * cell[1],
                cell[0] - gap,
                cell[1] - 1.2 * gap,
            )
            panels.append(self.painter.draw(window, MAP_PX // across, self.mosaics[-1]))
            axes = page.show(box, panels[-1])
            page.graticule(axes, window, self.painter.grid, lines=5 if across == 1 else 2)
            page.scale_bar(axes, window, self.painter.grid, north=not index)
            if self.painter.shown.record.own_areas:
                page.areas(axes, window, self._shapes, self.totals["area"])
            for number, spot in enumerate(spots, 1):
                page.box(axes, spot.window, str(number))
            if across > 1:
                page.tag(axes, "ABCDEF"[index])
        return panels

    def _insets(self, page: Page, spots: list[Hotspot]) -> None:
        width = (MAP_BOX[2] - 0.024) / 6 - 0.001
        height = width * self.size_in[0] / self.size_in[1]
        for index, spot in enumerate(spots):
            left = MAP_BOX[0] + index * len(self.mosaics) * (width + 0.0055)
            for place, mosaic in enumerate(self.mosaics):
                after = mosaic is self.mosaics[-1]
                imagery = self.earlier.get(spot.imagery_version, mosaic) if after else mosaic
                panel = self.painter.draw(spot.window, INSET_PX, imagery, buildings=after)
                page.tag(
                    page.show((left + place * (width + 0.002), 0.045, width, height), panel),
                    f"{index + 1}  {'After' if after else 'Before'}, {INSET_M} m",
                    6,
                )
            page.text(
                left, 0.042, f"{spot.damaged:,} of {spot.assessed:,} damaged", 5.8, color=QUIET
            )
            page.text(left, 0.03, f"{spot.lonlat[1]:.4f}, {spot.lonlat[0]:.4f}", 5.8, color=QUIET)

    def _column(self, page: Page, panels: list[Panel], area: int | None) -> None:
        shown = self.painter.shown
        column = Column(page, COLUMN_LEFT, COLUMN_WIDTH, MAP_BOX[1] + MAP_BOX[3])
        record, estimate = shown.record, shown.record.stated_estimate
        column.paragraph(headline(record), 11.5, weight="bold")
        column.paragraph(
            estimate.grounds if area is None else f"In the whole event. {estimate.grounds}",
            6.5,
            color=QUIET,
        )
        if estimate.basis == "marks" and any(
            each.code in UNPROVEN_CODES for each in record.mapping_notices
        ):
            column.paragraph(UNPROVEN_MAP, 8, weight="bold", color=GRADE_COLOURS["destroyed"])
        column.heading(
            "Buildings, as the map shows them" + ("" if area is None else ", in all areas")
        )
        for entry in legend_of(record):
            figure = f"{entry.buildings:,}" + (f" ({entry.audited})" if entry.audited else "")
            column.key(entry.key, GRADE_COLOURS[entry.key], entry.label, figure)
        column.key("hatch", "#999999", "Ground not analysed", "")
        if square_m := panels[0].density_square_m:
            column.heading(f"Damaged buildings in each {length_text(square_m)} square")
            column.ramp([colour for _, colour in DENSITY_CLASSES], density_labels())
        if record.own_areas:
            column.heading("Damaged, by area", "estimate (range) · imaged")
            rows = (
                self.totals.head(4 if len(panels) > 1 else 7)
                if area is None
                else self.totals.loc[[area]]
            )
            for row in rows.itertuples():
                within = (
                    f"{row.low:,} or more" if pd.isna(row.high) else f"{row.low:,} to {row.high:,}"
                )
                column.row(
                    str(row.area),
                    f"{row.estimate:,} ({within})"
                    + ("" if pd.isna(row.imaged_share) else f" · {row.imaged_share:.0%}"),
                )
            if area is None and (rest := self.totals[len(rows) :]).size:
                column.row(f"{len(rest):,} more", f"{rest['estimate'].sum():,}")
        if len(panels) > 1:
            held = np.any(
                [holds(panel.window, shown.buildings.anchors) for panel in panels], axis=0
            )
            column.heading(
                f"The panels hold {(shown.verdicts()[held] == Status.DAMAGED).sum():,} of "
                f"the {record.counts['damaged']:,} damaged"
            )
            box = column.space(0.16 if record.own_areas else 0.2)
            whole = fitted(
                self.painter.coverage.bounds,
                box[2] * self.size_in[0] / (box[3] * self.size_in[1]),
                1.12,
            )
            axes = page.show(box, self.painter.draw(whole, LOCATOR_PX, None, buildings=False))
            page.dots(
                axes,
                shown.buildings.anchors[shown.verdicts() == Status.DAMAGED],
                GRADE_COLOURS["damaged"],
            )
            page.scale_bar(axes, whole, self.painter.grid, north=False)
            for letter, panel in zip("ABCDEF", panels, strict=False):
                page.box(axes, panel.window, letter)
        column.heading("Sources")
        for what, value in sources_of(record).items():
            column.paragraph(f"{what}: {value}", 6, lines=2, after=0)
        column.heading("Limits")
        column.paragraph(CAVEAT, 6)
        for index, warning in enumerate(record.warnings):
            if column.top < 0.11:
                column.paragraph(
                    f"More warnings in the report: {len(record.warnings) - index}.",
                    6,
                    weight="bold",
                )
                break
            column.paragraph(warning, 6, lines=5, weight="bold")
