"""The passes of a sensor over an area, with what their catalog states about them."""

import math
from collections import defaultdict
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal

import numpy as np
import shapely

from damagemap.inputs.open_data.stac import Listed
from tiles.clipping import stored_bytes
from tiles.discovery import item_credit, item_date
from tiles.grid import METRES_A_DEGREE, area_km2

Phase = Literal["pre", "post", "event day"]
BLACK_AND_WHITE = ("wv01", "wv1", "worldview1", "worldview01")
MAXAR_VISUAL_M = 0.305  # whatever `gsd` says
USUAL_PIXEL_M = 0.5


@dataclass(frozen=True, eq=False)
class Acquisition:
    """One pass. What its catalog does not state is None."""

    id: str
    phase: Phase
    date: str
    items: tuple[Listed, ...]

    def described(self, area: Any, finest_m: float) -> dict[str, Any]:
        """Return its row in the list. `finest_m` is the pixel size that it would be saved at."""
        parts = [each.outline.intersection(area) for each in self.items]
        ground = shapely.union_all(parts)

        def mean(stated: Any) -> float | None:
            known = [(stated(i), p.area) for i, p in zip(self.items, parts, strict=True)]
            values, weights = np.reshape([x for x in known if x[0] is not None], (-1, 2)).T
            return round(float(np.average(values, weights=weights)), 2) if len(values) else None

        credit, licence = listed_credit(self.items[0])
        return {
            "id": self.id,
            "phase": self.phase,
            "date": self.date,
            "resolution_m": mean(resolution_m),
            "cloud_percent": mean(cloud_percent),
            "off_nadir": mean(off_nadir),
            "black_and_white": is_black_and_white(self.items[0]),
            "share_of_box": round(ground.area / area.area, 2),
            "megabytes": math.ceil(saved_bytes(self.items[0], ground, finest_m) / 1e6),
            "licence": licence,
            "credit": credit,
            "outline": shapely.geometry.mapping(ground),
        }


def acquisitions_of(images: list[Listed], event_day: date) -> list[Acquisition]:
    """Group the images into passes, by date."""
    passes = defaultdict(list)
    for each in images:
        name = _stated(each, "catalog_id") or each.item["id"]
        passes[str(item_date(each.item))[:10], str(name)].append(each)
    found = []
    for (day, name), items in sorted(passes.items()):
        phase: Phase = "pre" if day < str(event_day) else "post"
        if day == str(event_day):  # then only the provider knows which side of the event it is on
            stated = _stated(items[0], "phase")
            phase = stated if stated in ("pre", "post") else "event day"
        found.append(Acquisition(name, phase, day, tuple(items)))
    return found


def cloud_percent(image: Listed) -> float | None:
    percent: float | None = _stated(image, "tile:clouds_percent", "eo:cloud_cover")
    return percent


def off_nadir(image: Listed) -> float | None:
    degrees: float | None = _stated(image, "view:off_nadir")
    return degrees


def resolution_m(image: Listed) -> float | None:
    """Return the sensor's pixel size. Old records of OpenAerialMap give it in degrees."""
    if not (size := _stated(image, "gsd", "pan_gsd")):
        return None
    return float(size * METRES_A_DEGREE if size < 0.001 else size)


def is_black_and_white(image: Listed) -> bool:
    visual = image.item["assets"]["visual"]
    platform = str(_stated(image, "platform", "vehicle_name")).lower().replace("-", "")
    return (
        platform in BLACK_AND_WHITE or len(visual.get("eo:bands") or visual.get("bands") or ()) == 1
    )


def saved_bytes(image: Listed, ground: Any, finest_m: float) -> float:
    """Estimate the size of this much of an image, saved with pixels no finer than `finest_m`."""
    is_maxar = _stated(image, "ard_metadata_version", "quadkey")
    pixel_m = MAXAR_VISUAL_M if is_maxar else resolution_m(image) or USUAL_PIXEL_M
    return stored_bytes(1e6 * area_km2(ground) / max(pixel_m, finest_m) ** 2)


def listed_credit(listed: Listed) -> tuple[str | None, str | None]:
    """Return an image's credit and licence. Maxar and Vantor state theirs only once for all."""
    credit, licence = item_credit(listed.item)
    for provider in ("Maxar", "Vantor"):
        if f"{provider.lower()}-opendata" in f"{listed.item.get('collection')} {listed.location}":
            return credit or f"{provider} Open Data Program", licence or "CC-BY-NC-4.0"
    return credit, licence


def _stated(image: Listed, *keys: str) -> Any:
    """Return the first of these properties that the item states."""
    properties = image.item["properties"]
    return next((properties[key] for key in keys if properties.get(key) is not None), None)
