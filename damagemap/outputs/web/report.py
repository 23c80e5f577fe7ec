"""report.html: one page that needs no network, for a reader who knows nothing of the method."""

import math
from contextlib import ExitStack, closing
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from damagemap.core.notices import Audience
from damagemap.core.status import Status, Symbol
from damagemap.outputs.captions import Captions
from damagemap.outputs.colours import DENSITY_CLASSES, SHARE_CLASSES, density_labels
from damagemap.outputs.evidence_tables import field_check_table
from damagemap.outputs.maps.figures import map_figure
from damagemap.outputs.maps.frames import (
    NEIGHBOURHOOD_M,
    Hotspot,
    fitted,
    holds,
    hotspots,
    panel_frames,
)
from damagemap.outputs.maps.overlays import overlay
from damagemap.outputs.maps.panels import PanelPainter
from damagemap.outputs.maps.pictures import building_picture
from damagemap.outputs.pages import data_url, write_page
from damagemap.results.store.scenes import Scenes
from damagemap.results.summary import Summary
from tiles.mosaic import Mosaic
from tiles.scene import Scene

LISTED_AREAS = 20
EXAMPLE_RANKS = {
    Status.DAMAGED: (0.9, 0.1),
    Status.UNCERTAIN: (0.9, 0.4),
    Status.NOT_DAMAGED: (0.95, 0.4),
}
EXAMPLE_PX = 220
MAP_PX, MAP_ASPECT = 1200, 1.5
LETTER_PX = 19
CLOSE_UP_PX, CLOSE_UP_M = 440, 120
LISTED_HOTSPOTS = 5
NEAR_M = 1500
QUICKLY_READ_PX = 2**23  # of a larger scene, only the sheet shows the imagery under the overview


def write_report(path: Path, summary: Summary, scenes: Scenes | None) -> None:
    """Write the report, in the run's language."""
    captions, shown = Captions(summary), summary.shown
    spots = hotspots(shown, LISTED_HOTSPOTS, shown.in_area, NEIGHBOURHOOD_M)
    write_page(
        path,
        "report.html",
        captions,
        estimate=summary.figures.estimate,
        today=str(date.today()),
        density=list(zip(density_labels(), DENSITY_CLASSES, strict=True)),
        share_classes=SHARE_CLASSES,
        spots=[(spot, _place_name(captions, spot)) for spot in spots],
        spot_m=NEIGHBOURHOOD_M,
        listed_areas=LISTED_AREAS,
        examples=_examples(summary, scenes) if scenes else None,
        field_check=field_check_table(shown).to_dict("records"),
        conflicts=int(shown.labels.conflicts.sum()),
        notes=[n for n in summary.notices if n.audience is Audience.ANALYST],
        **_maps(summary, scenes, spots),
    )


def _place_name(captions: Captions, spot: Hotspot) -> str:
    """Name a place by its area, and by a named place or facility near it; or else by direction."""
    _, geography = captions.words, captions.summary.geography
    centre = shapely.box(*spot.window.bounds).centroid
    parts = []
    (area,) = geography.area_at(shapely.get_coordinates(centre))
    if captions.summary.own_areas and area >= 0:
        parts.append(geography.areas["area"][area])
    named = [(shape.distance(centre), name) for shape, name in geography.context_outlines if name]
    distance_px, name = min(named, default=(math.inf, ""))
    if distance_px * captions.spec.grid.resolution_m < NEAR_M:
        parts.append(_("near {place}", place=name))
    if parts:
        return ", ".join(parts)
    left, top, right, bottom = geography.coverage_px.bounds
    ninths = (
        (_("North-west"), _("North"), _("North-east")),
        (_("West"), _("Centre"), _("East")),
        (_("South-west"), _("South"), _("South-east")),
    )
    shares = np.array([(centre.y - top) / (bottom - top), (centre.x - left) / (right - left)])
    row, col = (3 * shares).astype(int).clip(0, 2)
    return str(ninths[row][col])


def _examples(summary: Summary, scenes: Scenes) -> list[dict[str, Any]]:
    """Picture a few of the model's verdicts, at fixed ranks so that they do not flatter it."""
    shown = summary.shown
    verdicts, symbols, rows = shown.verdicts, shown.symbols, []
    can_be_shown = np.isin(shown.imagery_version, [summary.spec.imagery_version, *scenes.earlier])
    for verdict, ranks in EXAMPLE_RANKS.items():
        judged = np.flatnonzero((verdicts == verdict) & shown.decided_by_model & can_be_shown)
        ordered = judged[np.argsort(shown.probability[judged])]
        if len(ordered):
            rows += list(dict.fromkeys(ordered[int(rank * len(ordered))] for rank in ranks))
    examples = []
    for row in rows:
        example = {
            "grade": Symbol(symbols[row]).key,
            "probability": shown.final_probability()[row],
            "lonlat": shown.buildings.lonlat[row],
        }
        dates = {"before": scenes.pair.pre, "after": scenes.after(shown.imagery_version[row])}
        for name, scene in dates.items():
            if scene:
                with closing(Mosaic(scene)) as mosaic:
                    outline = shown.buildings.outlines[row]
                    picture = building_picture(mosaic, scenes.pair.grid, outline, EXAMPLE_PX)
                example[name] = data_url(picture)
        examples.append(example)
    return examples


def _maps(summary: Summary, scenes: Scenes | None, spots: list[Hotspot]) -> dict[str, Any]:
    """Draw the panels, the map of the areas, and a close-up of the worst place that is clear."""
    shown, painter = summary.shown, PanelPainter(summary.shown)
    frames = panel_frames(shown, painter.coverage, MAP_ASPECT)
    tagged = [(spot.window, str(number)) for number, spot in enumerate(spots, 1)]
    with ExitStack() as stack:

        def opened(by_version: dict[int, Scene]) -> dict[int, Mosaic]:
            return {n: stack.enter_context(closing(Mosaic(each))) for n, each in by_version.items()}

        under_panels, close_ups = {}, []
        if scenes:
            post = scenes.pair.post
            shown_px = sum(
                shapely.clip_by_rect(painter.coverage, *w.bounds).area for _, w in frames
            )
            if shown_px * (painter.grid.resolution_m / post.pixel_m) ** 2 <= QUICKLY_READ_PX:
                under_panels = opened(scenes.earlier | {summary.spec.imagery_version: post})
            for spot in hotspots(shown, 1, shown.in_area, CLOSE_UP_M, painter.coverage):
                if before := scenes.pair.pre:
                    close_ups.append(
                        map_figure(painter, spot.window, CLOSE_UP_PX, opened({0: before}), False)
                    )
                after = opened({0: scenes.after(spot.imagery_version)})
                close_ups.append(map_figure(painter, spot.window, CLOSE_UP_PX, after, True))
        panels = []
        for box, window in frames:
            width_px = round(MAP_PX * box[2])
            drawn = overlay(summary, window, LETTER_PX / width_px, tagged)
            figure = map_figure(painter, window, width_px, under_panels, True)
            panels.append(figure | {"box": box, "overlay": drawn})

    whole = fitted(painter.coverage.bounds, 2, 1.1)
    drawn = overlay(summary, whole, LETTER_PX / MAP_PX, choropleth=True)
    choropleth = map_figure(painter, whole, MAP_PX, {}, False) | {"overlay": drawn}
    damaged = shown.buildings.anchors[shown.is_shown_damaged]
    held = np.any([holds(window, damaged) for _, window in frames], axis=0)
    return {
        "panels": panels,
        "close_ups": close_ups,
        "choropleth": choropleth,
        "held": (int(held.sum()), len(held)),
    }
