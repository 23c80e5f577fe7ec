"""A run's areas and facilities, as the viewer's map and tables show them."""

from typing import Any

import shapely

from damagemap.outputs.captions import Captions
from damagemap.results.snapshot import Snapshot
from tiles.grid import LONLAT

LISTED_AREAS = 500
BORDER_TOLERANCE_PX = 6


def places(view: Snapshot) -> dict[str, Any]:
    """Describe the areas from the worst hit, and the facilities from the damaged ones."""
    captions = Captions(view.summary, "en")
    return {
        "own_areas": view.summary.own_areas,
        "worst_hit": captions.worst_hit(),
        "people_method": captions.people_method(),
        "areas": _areas(view, captions),
        "facilities": _facilities(captions),
    }


def _areas(view: Snapshot, captions: Captions) -> list[dict[str, Any]]:
    geography, grid = view.geography, view.buildings.grid
    areas = []
    for index, row in view.summary.areas.head(LISTED_AREAS).iterrows():
        area = captions.area_line(row)._asdict()
        outline = geography.area_outlines[index]
        if outline is not None:
            border = grid.from_pixels(outline.simplify(BORDER_TOLERANCE_PX), LONLAT)
            imaged = outline.intersection(geography.coverage_px)
            area["outline"] = shapely.geometry.mapping(border)
            area["bounds"] = (grid.from_pixels(imaged, LONLAT) if imaged.area else border).bounds
        areas.append(area)
    return areas


def _facilities(captions: Captions) -> list[dict[str, Any]]:
    facilities = []
    table = captions.summary.facilities
    for _, row in table.fillna({"grade": table["status"]}).iterrows():
        name, status = captions.facility_line(row)
        place = {"lon": row.geometry.x, "lat": row.geometry.y}
        facilities.append({"name": name, "status": status, "grade": row["grade"]} | place)
    return facilities
