"""The printed maps of a run. The sheet, the report and the routes all take theirs from here."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import shapely

from damagemap.outputs.captions import Captions
from damagemap.outputs.colours import DENSITY_CLASSES, SHARE_CLASSES, ZONE_COLOUR, density_labels
from damagemap.outputs.maps.frames import Frame, Hotspot, fitted, holds, hotspots, panel_frames
from damagemap.outputs.maps.labels import Label, placed
from damagemap.outputs.maps.overlays import Overlay, box_line, overlay, with_graticule, with_scale
from damagemap.outputs.maps.panels import PanelPainter, length_text
from damagemap.outputs.maps.pictures import encode_image
from damagemap.outputs.pages import data_url, rendered
from damagemap.outputs.place_captions import PlaceCaptions, position_text
from damagemap.results.store.scenes import Scenes
from tiles.grid import Array, Window
from tiles.mosaic import Mosaic

Map = dict[str, Any]
"""A `title`, `panels` with their labels, the `keys` of its colours and a `note`, as plain data."""

LETTER = 0.0145  # a letter's height, as a share of the width of the whole map
CLOSE_UP_PX, CLOSE_UP_M = 420, 120
WHOLE = (0, 0, 1, 1)


class Atlas:
    def __init__(
        self, captions: Captions, scenes: Scenes | None, most_read_px: float = np.inf
    ) -> None:
        """An overview that would read more than `most_read_px` of the scenes goes without them."""
        self.captions, self.summary = captions, captions.summary
        self.painter, self._most_read_px = PanelPainter(self.summary.shown), most_read_px
        self._before = Mosaic(scenes.pair.pre) if scenes and scenes.pair.pre else None
        afters = (
            scenes.earlier | {captions.spec.imagery_version: scenes.pair.post} if scenes else {}
        )
        self._afters = {version: Mosaic(scene) for version, scene in afters.items()}

    def close(self) -> None:
        for mosaic in filter(None, (self._before, *self._afters.values())):
            mosaic.close()

    def buildings(
        self, width_px: int, aspect: float, area: int | None = None, spots: Sequence[Hotspot] = ()
    ) -> Map:
        """Draw the buildings of the event or of an area. Scattered scenes get several panels."""
        _, shown, ground = self.captions.words, self.summary.shown, self.painter.coverage
        if area is not None:
            ground = ground.intersection(self.summary.geography.area_outlines[area])
        frames = panel_frames(shown, ground, aspect)
        shown_px = sum(shapely.clip_by_rect(ground, *each.window.bounds).area for each in frames)
        fineness = self.painter.grid.resolution_m / (self.captions.spec.pixel_m or 0.5)
        imagery = self._afters if shown_px * fineness**2 <= self._most_read_px else {}
        corners = [(spot.window.bounds[2], spot.window.row) for spot in spots]
        tags = [Label(x, y, str(number), "tag") for number, (x, y) in enumerate(corners, 1)]
        panels, keys = [], self._keys(area)
        for frame in frames:
            drawn = overlay(self.summary, frame.window)
            drawn.lines += [box_line(spot.window) for spot in spots]
            drawn.labels[:0] = [tag for tag in tags if holds(frame.window, np.array([tag[:2]]))[0]]
            drawn = with_graticule(drawn, frame, self.painter.grid)
            letter = LETTER / max(aspect / 1.3, 1)
            panels.append(self._panel(frame, width_px, imagery, drawn, letter))
        for side_m in sorted({panel["density_square_m"] for panel in panels} - {None}):
            text = _("Damaged buildings in each {side} square", side=length_text(side_m))
            labels = [f"{text}: 1–2", *density_labels()[1:]]
            keys += zip((colour for _least, colour in DENSITY_CLASSES), labels, strict=True)
        note = _(
            "North is up. Hatched ground was not analysed; a cross is a building that was not "
            "assessed."
        )
        damaged = shown.buildings.anchors[shown.is_shown_damaged & self.summary.among(area)]
        held = np.any([holds(frame.window, damaged) for frame in frames], axis=0)
        if not held.all():
            n, total = int(held.sum()), len(held)
            note += " " + _("The panels hold {n} of the {all} shown as damaged.", n=n, all=total)
        return _map(_("Map of the damage"), aspect, panels, keys, note)

    def areas(self, width_px: int, aspect: float) -> Map:
        """Colour the imaged part of each area by its damaged share."""
        _ = self.captions.words
        frame = Frame(WHOLE, fitted(self.painter.coverage.bounds, aspect, 1.2))
        drawn = with_graticule(
            overlay(self.summary, frame.window, choropleth=True), frame, self.painter.grid
        )
        keys = [(colour, f"{_.percent(low)}+") for low, _high, colour in SHARE_CLASSES]
        keys.append(("not_assessed", _("Not assessed")))
        note = _("North is up. Hatched ground was not imaged, and nothing is known about it.")
        panel = self._panel(frame, width_px, {}, drawn, buildings=False)
        return _map(_("Damaged share of the assessed buildings"), aspect, [panel], keys, note)

    def close_ups(self, count: int) -> list[Map]:
        """Draw the worst-hit places that one image shows clearly, before and after."""
        _, shown, maps = self.captions.words, self.summary.shown, []
        spots = hotspots(shown, count, shown.in_area, CLOSE_UP_M, self.painter.coverage)
        for spot in spots if self._afters else ():
            after = self._afters.get(spot.imagery_version, self._afters[max(self._afters)])
            day, panels = self.captions.spec.date_of(spot.imagery_version), []
            dated = [(_("Before"), self._before), (_.day(day) if day else _("After"), after)]
            width = 0.495 if self._before else 1
            for left, (name, mosaic) in zip((0, 1 - width), dated, strict=True):
                if mosaic:
                    drawn = Overlay(labels=[Label(spot.window.col, spot.window.row, name, "edge")])
                    frame = Frame((left, 0, width, 1), spot.window)
                    how = frame, round(CLOSE_UP_PX / width), {0: mosaic}, drawn, 2 * LETTER
                    panels.append(self._panel(*how, buildings=mosaic is after))
            share = _("{n} of {all} damaged", n=spot.damaged, all=spot.assessed)
            note = f"{share} · {position_text(*spot.lonlat)}"
            title = PlaceCaptions(self.captions).place_name(spot.window)
            maps.append(_map(title, 1 / width, panels, [], note))
        return maps

    def route(self, window: Window, width_px: int, stops: Mapping[int, Array], way: Array) -> Map:
        """Draw a part of a route. `stops` has each stop's place by its number."""
        _, drawn = self.captions.words, overlay(self.summary, window)
        drawn.lines.append(way)
        drawn.labels[:0] = [Label(x, y, str(number), "tag") for number, (x, y) in stops.items()]
        panel = self._panel(Frame(WHOLE, window), width_px, self._afters, drawn, 1.2 * LETTER)
        note = _("North is up. The line gives the order, and not a safe road.")
        return _map("", window.width / window.height, [panel], self._keys(None), note)

    def _keys(self, area: int | None) -> list[tuple[str, str]]:
        keys = [(entry.key, entry.label) for entry in self.captions.legend(area)]
        return keys + [(ZONE_COLOUR, self.captions.zone_label())] * bool(
            len(self.summary.geography.zones)
        )

    def _panel(
        self,
        frame: Frame,
        width_px: int,
        imagery: Mapping[int, Mosaic],
        drawn: Overlay,
        letter: float = LETTER,
        *,
        buildings: bool = True,
    ) -> dict[str, Any]:
        """Draw one panel of a map that is `width_px` wide."""
        (box, window), shown = frame, self.summary.shown
        panel = self.painter.draw(window, round(width_px * box[2]), imagery, buildings=buildings)
        letter /= box[2]
        drawn = with_scale(drawn, window, self.painter.grid, letter * window.width)
        damaged = shown.buildings.anchors[shown.is_shown_damaged]
        image = data_url(encode_image(panel.pixels, ".jpg", 82))
        return {
            "box": box,
            "aspect": window.width / window.height,
            "svg": rendered(
                "map.svg", image=image, window=window, drawn=drawn, share=LETTER / letter
            ).strip(),
            "letter": letter,
            "labels": placed(drawn.labels, window, letter, damaged[holds(window, damaged)]),
            "density_square_m": panel.density_square_m,
        }


def _map(
    title: str, aspect: float, panels: list[Any], keys: list[tuple[str, str]], note: str
) -> Map:
    return {"title": title, "aspect": aspect, "panels": panels, "keys": keys, "note": note}
