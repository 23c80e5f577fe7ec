"""report.html: one page that needs no network, for a reader who knows nothing of the method."""

import base64
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path
from typing import Any

import geopandas as gpd
import jinja2
import numpy as np
import shapely

from damagemap.core.status import Status
from damagemap.outputs.captions import (
    CHANGE_TEXTS,
    NOT_RULED_OUT,
    REASON_TEXTS,
    legend_of,
    sources_of,
)
from damagemap.outputs.evidence_tables import field_check_table
from damagemap.outputs.map_frames import (
    NEIGHBOURHOOD_M,
    PANEL_GRID,
    Hotspot,
    holds,
    hotspots,
    panel_windows,
)
from damagemap.outputs.map_panels import PanelPainter, length_text, round_length
from damagemap.outputs.pictures import building_picture, encode_image
from damagemap.outputs.styles import COLOURS, DENSITY_CLASSES, GRADE_COLOURS, LABELS, density_labels
from damagemap.run.damage_map import PublishedMap
from damagemap.run.scenes import Scenes
from tiles.grid import Window
from tiles.mosaic import Mosaic
from tiles.scene import Scene

LISTED_AREAS = 15
EXAMPLE_RANKS = {Status.DAMAGED: (0.95, 0.7, 0.4, 0.05), Status.NOT_DAMAGED: (0.95, 0.4)}
EXAMPLE_PX = 220
MAP_PX, MAP_ASPECT = 1200, 1.5
CLOSE_UP_PX = 440
LISTED_HOTSPOTS = 5
QUICKLY_READ_PX = 2**23  # of a larger scene, only the sheet shows the imagery under the overview


def _data_url(image: bytes) -> str:
    kind = "png" if image.startswith(b"\x89PNG") else "jpeg"
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"


def _examples(shown: PublishedMap, scenes: Scenes) -> list[dict[str, Any]]:
    """Picture a few of the model's verdicts, at fixed ranks so that they do not flatter it."""
    verdicts, rows = shown.verdicts(), []
    can_be_shown = np.isin(shown.imagery_version, [shown.record.imagery_version, *scenes.earlier])
    for verdict, ranks in EXAMPLE_RANKS.items():
        judged = np.flatnonzero((verdicts == verdict) & shown.judged & can_be_shown)
        ordered = judged[np.argsort(shown.probability[judged])]
        if len(ordered):
            rows += list(dict.fromkeys(ordered[int(rank * len(ordered))] for rank in ranks))
    examples = []
    for row in rows:
        example = {
            "status": Status(verdicts[row]).key,
            "probability": shown.final_probability()[row],
            "lonlat": shown.buildings.lonlat[row],
        }
        dates = {"before": scenes.pair.pre, "after": scenes.after(shown.imagery_version[row])}
        for name, scene in dates.items():
            if scene:
                with closing(Mosaic(scene)) as mosaic:
                    outline = shown.buildings.outlines[row]
                    picture = building_picture(mosaic, scenes.pair.grid, outline, EXAMPLE_PX)
                example[name] = _data_url(picture)
        examples.append(example)
    return examples


def _maps(shown: PublishedMap, scenes: Scenes | None, spots: list[Hotspot]) -> dict[str, Any]:
    painter = PanelPainter(shown)
    resolution_m = shown.buildings.grid.resolution_m

    def figure(
        window: Window, width_px: int, imagery: Mosaic | None, *, buildings: bool = True
    ) -> dict[str, Any]:
        panel = painter.draw(window, width_px, imagery, buildings=buildings)
        width_m = window.width * resolution_m
        bar_m = round_length(width_m / 4)
        return {
            "image": _data_url(encode_image(panel.pixels, ".jpg")),
            "bar": length_text(bar_m),
            "bar_percent": round(100 * bar_m / width_m, 1),
            "density": panel.density_square_m and length_text(panel.density_square_m),
        }

    windows = panel_windows(shown, painter.coverage, MAP_ASPECT)
    pair = scenes.pair if scenes else None
    with ExitStack() as stack:

        def opened(scene: Scene) -> Mosaic:
            return stack.enter_context(closing(Mosaic(scene)))

        under_panels = None
        if pair:
            shown_px = sum(shapely.clip_by_rect(painter.coverage, *w.bounds).area for w in windows)
            if shown_px * (resolution_m / pair.post.pixel_m) ** 2 <= QUICKLY_READ_PX:
                under_panels = opened(pair.post)
        width_px = MAP_PX // min(len(windows), PANEL_GRID[0])
        panels = [figure(window, width_px, under_panels) for window in windows]
        close_ups = []
        if scenes and spots:
            window, after = spots[0].window, scenes.after(spots[0].imagery_version)
            if before := scenes.pair.pre:
                close_ups.append(figure(window, CLOSE_UP_PX, opened(before), buildings=False))
            close_ups.append(figure(window, CLOSE_UP_PX, opened(after)))
    held = np.any([holds(window, shown.buildings.anchors) for window in windows], axis=0)
    return {
        "panels": panels,
        "close_ups": close_ups,
        "in_panels": int((shown.verdicts()[held] == Status.DAMAGED).sum()),
    }


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"number": "{:,.0f}".format, "percent": "{:.0%}".format}
    return environment.from_string(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"))


def write_report(
    path: Path, shown: PublishedMap, totals: gpd.GeoDataFrame, scenes: Scenes | None, title: str
) -> None:
    record, spots = shown.record, hotspots(shown, LISTED_HOTSPOTS)
    listed_areas = totals.head(LISTED_AREAS).drop(columns="geometry").astype(object)
    page = _template().render(
        title=title,
        run=record,
        estimate=record.stated_estimate,
        colours=GRADE_COLOURS | {"not_damaged": COLOURS["not_damaged"]},
        labels=LABELS,
        legend=legend_of(record),
        density=zip(density_labels(), DENSITY_CLASSES, strict=True),
        not_ruled_out=NOT_RULED_OUT,
        spots=spots,
        spot_m=NEIGHBOURHOOD_M,
        areas=listed_areas.where(listed_areas.notna(), None).to_dict("records"),
        other_areas=totals[LISTED_AREAS:],
        examples=_examples(shown, scenes) if scenes else None,
        reasons=REASON_TEXTS,
        change_texts=CHANGE_TEXTS,
        field_check=field_check_table(shown).to_dict("records"),
        conflicts=int(shown.labels.conflicts.sum()),
        marked_damaged=int((shown.labels.values == Status.DAMAGED).sum()),
        sources=sources_of(record),
        **_maps(shown, scenes, spots),
    )
    path.write_text(page, encoding="utf-8")
