"""A run's areas and facilities, as the viewer's map and tables show them."""

from typing import Any

import pandas as pd
import shapely

from damagemap.outputs.captions import Captions
from damagemap.outputs.place_captions import PlaceCaptions
from damagemap.results.snapshot import Snapshot
from tiles.grid import LONLAT

LISTED_AREAS = 500
BORDER_TOLERANCE_PX = 6


def places(view: Snapshot) -> dict[str, Any]:
    """Describe the areas from the worst hit, and the facilities from the damaged ones."""
    captions = Captions(view.summary, "en")
    worded = PlaceCaptions(captions)
    return {
        "own_areas": view.summary.own_areas,
        "worst_hit": worded.worst_hit(),
        "people_method": captions.people_method(),
        "areas": _areas(view, worded),
        "facilities": _facilities(view, worded),
    }


def _areas(view: Snapshot, worded: PlaceCaptions) -> list[dict[str, Any]]:
    geography, grid = view.geography, view.buildings.grid
    areas = []
    for index, row in view.summary.areas.head(LISTED_AREAS).iterrows():
        cells = worded.area_cells(row)
        area = {"name": cells.pop("Area"), "damaged": cells["Damaged or destroyed"], "cells": cells}
        outline = geography.area_outlines[index]
        if outline is not None:
            border = grid.from_pixels(outline.simplify(BORDER_TOLERANCE_PX), LONLAT)
            imaged = outline.intersection(geography.coverage_px)
            area["outline"] = shapely.geometry.mapping(border)
            area["bounds"] = (grid.from_pixels(imaged, LONLAT) if imaged.area else border).bounds
        areas.append(area)
    return areas


def _facilities(view: Snapshot, worded: PlaceCaptions) -> list[dict[str, Any]]:
    facilities = []
    for _, row in view.summary.all_facilities.iterrows():
        name, status = worded.facility_line(row)
        grade = row["status"] if pd.isna(row["grade"]) else row["grade"]
        place = (
            {} if pd.isna(row["latitude"]) else {"lon": row["longitude"], "lat": row["latitude"]}
        )
        facilities.append({"name": name, "status": status, "grade": grade} | place)
    return facilities
