"""The passes of a sensor over an area, and which two of them to map."""

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any, Literal

import shapely

from damagemap.inputs.event import with_cloud_polygons
from damagemap.inputs.open_data.stac import Listed, search_items
from tiles.clipping import STORED_SHARE
from tiles.discovery import item_credit, item_date, stac_scene_file
from tiles.errors import InputError
from tiles.grid import area_km2
from tiles.remote import is_url
from tiles.scene import Scene, scene_of
from tiles.source import open_source

Phase = Literal["pre", "post", "event day"]
FINE_M, STEEP_DEGREES = 1.0, 35


@dataclass(frozen=True)
class Acquisition:
    """One row of the list. What the catalog does not state is None."""

    id: str
    phase: Phase
    date: str
    resolution_m: float | None
    cloud_percent: float | None
    off_nadir: float | None
    share_of_box: float
    megabytes: int  # roughly, once it is saved
    licence: str | None
    credit: str | None
    items: tuple[Listed, ...] = field(repr=False, default=())

    @property
    def merit(self) -> float:
        """The share of the box that should be usable, in steps too coarse to outweigh the date."""
        usable = self.share_of_box * (1 - (self.cloud_percent or 0) / 100)
        usable *= min(1, FINE_M / (self.resolution_m or FINE_M)) ** 2
        return (
            round(5 * usable * (0.7 if (self.off_nadir or 0) > STEEP_DEGREES else 1)) / 5
            or usable / 10
        )


def list_acquisitions(area: Any, event_day: date) -> list[Acquisition]:
    passes = defaultdict(list)
    for each in search_items(area, event_day):
        name = each.item["properties"].get("catalog_id") or each.item["id"]
        passes[str(name), str(item_date(each.item))[:10]].append(each)
    found = [
        _described(name, day, items, area, str(event_day)) for (name, day), items in passes.items()
    ]
    return sorted(found, key=lambda each: (each.date, each.id))


def _described(name: str, day: str, items: list[Listed], area: Any, event_day: str) -> Acquisition:
    properties = [each.item["properties"] for each in items]
    shares = [each.outline.intersection(area).area for each in items]

    def mean(*keys: str) -> float | None:
        values = [
            next((own[key] for key in keys if own.get(key) is not None), None) for own in properties
        ]
        stated = [
            (value, share) for value, share in zip(values, shares, strict=True) if value is not None
        ]
        return (
            round(sum(v * s for v, s in stated) / sum(s for _, s in stated), 2) if stated else None
        )

    # On the day itself, only the provider knows which side of the event an image is on.
    phase: Phase = "pre" if day < event_day else "post"
    if day == event_day:
        phase = (
            properties[0]["phase"] if properties[0].get("phase") in ("pre", "post") else "event day"
        )
    share = shapely.union_all([each.outline for each in items]).intersection(area).area / area.area
    credit, licence = listed_credit(items[0])
    cloud = mean("tile:clouds_percent", "eo:cloud_cover")
    pixel_m = mean("gsd", "pan_gsd")
    megabytes = math.ceil(share * area_km2(area) * 4 * STORED_SHARE / (pixel_m or FINE_M / 2) ** 2)
    return Acquisition(
        name,
        phase,
        day,
        pixel_m,
        cloud,
        mean("view:off_nadir"),
        round(share, 2),
        megabytes,
        licence,
        credit,
        tuple(items),
    )


def listed_credit(listed: Listed) -> tuple[str | None, str | None]:
    """Maxar and Vantor state theirs for the whole programme, not on each item."""
    credit, licence = item_credit(listed.item)
    for provider in ("Maxar", "Vantor"):
        if f"{provider.lower()}-opendata" in f"{listed.item.get('collection')} {listed.location}":
            return credit or f"{provider} Open Data Program", licence or "CC-BY-NC-4.0"
    return credit, licence


def choose(found: list[Acquisition], phase: Phase, wanted: str | None) -> Acquisition | None:
    """As told, by id or date; or the clearest and, among those, the nearest to the event."""
    if wanted and wanted.lower() == "none":
        return None
    fitting = [
        each
        for each in found
        if (wanted in (each.id, each.date) if wanted else each.phase == phase)
    ]
    if wanted and not fitting:
        raise InputError(
            f"--{phase}",
            f"{wanted!r} is not listed for this box",
            "Give an id or a date that --list shows",
        )
    return max(
        fitting if phase == "post" else fitting[::-1], key=lambda each: each.merit, default=None
    )


def open_acquisition(acquisition: Acquisition) -> Scene:
    sources = []
    for each in acquisition.items:
        file = stac_scene_file(each.item, each.location)
        credit, licence = listed_credit(each)
        if not all(is_url(path) for path in (file.path, file.cloud_mask or file.path)):
            raise InputError(
                acquisition.id, "lists a file that is no web address", "Choose another image"
            )
        sources.append(open_source(replace(file, credit=credit, licence=licence)))
    return with_cloud_polygons(scene_of(acquisition.id, sources), None)
