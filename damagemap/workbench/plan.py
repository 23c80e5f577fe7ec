"""project.json: the inputs of a folder that is not mapped yet, and the area drawn in the viewer."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from damagemap.buildings import found_buildings
from damagemap.event import Event
from damagemap.marks import UNMARKED, Labels, label_buildings
from damagemap.outputs.result import Result
from damagemap.run_folder import read_versioned
from damagemap.workbench.mark_book import Mark, MarkBook, marks_on
from tiles.atomic import write_text
from tiles.grid import LONLAT
from tiles.masks import Quality

PROJECT_FORMAT = 1
PLAN = "project.json"


def read_plan(folder: Path) -> dict[str, Any]:
    return read_versioned(folder / PLAN, PROJECT_FORMAT) if (folder / PLAN).exists() else {}


def change_plan(folder: Path, **changes: Any) -> None:
    plan = read_plan(folder) | changes | {"format_version": PROJECT_FORMAT}
    write_text(folder / PLAN, json.dumps(plan, indent=1, ensure_ascii=False))


def start_project(folder: Path, event: Event) -> None:
    """Record the event's files, and copy its marks into the folder's own book."""
    marks = event.marks
    with MarkBook(folder, []).editing() as book:
        if event.footprints is not None:
            book += marks_on(event.footprints, label_buildings(marks, event.footprints))
        else:
            places = shapely.get_coordinates(marks.points).tolist()
            book += [
                Mark(lon, lat, "damaged" if damaged else "intact")
                for (lon, lat), damaged in zip(places, marks.damaged, strict=True)
            ]
    change_plan(folder, inputs=event.inputs.as_stored(folder), warnings=event.warnings)


def unmapped_result(event: Event, plan: dict[str, Any]) -> Result:
    """Before the first map, nothing is assessed."""
    grid, buildings = event.pair.grid, event.footprints
    if buildings is None:
        buildings = found_buildings(np.empty(0, object), grid)
    count = len(buildings)
    return Result(
        buildings,
        probability=np.full(count, np.nan),
        quality=np.full(count, Quality.NO_IMAGERY),
        labels=Labels(np.full(count, UNMARKED), np.zeros(count, bool)),
        threshold=0.5,
        coverage=grid.from_pixels(event.pair.region, LONLAT),
        record=plan,
        suspects=np.empty(0, int),
    )
