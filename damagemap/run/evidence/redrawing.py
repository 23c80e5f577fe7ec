"""Split, join or redraw outlines. New ones are added, and the log says which of them apply."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import shapely
import shapely.ops

from damagemap.inputs.buildings import Buildings, OutlineSource, with_outlines
from damagemap.inputs.labels import Evidence
from damagemap.inputs.marks import points_of
from damagemap.results.store.assessment import Findings
from damagemap.results.store.ledger import Action
from damagemap.results.store.state import DRAWN, RunState
from damagemap.run.evidence.clicks import building_rows
from damagemap.run.evidence.conflicts import Speaker
from tiles.errors import InputError
from tiles.grid import LONLAT, Array

Edit = Literal["split", "join", "redraw"]
SMALLEST_M2, LARGEST_M2, WIDEST_GAP_M = 8, 50_000, 10


def record_edit(
    state: RunState, speaker: Speaker, edit: Edit, row: int, corners: Sequence[Sequence[float]]
) -> None:
    """Change an outline: along a line, with the building at a place, or to these corners.

    The new outlines take over its marks, and the model's word until the next update.
    """
    old, buildings = state.assessment, state.assessment.buildings
    if speaker.token in state.tokens:
        return
    rows = [row, *building_rows(state, corners[:1])] if edit == "join" else [row]
    is_own = [
        0 <= r < len(old) and not buildings.is_given[r] and r not in state.retired for r in rows
    ]
    if not all(is_own) or len(set(rows)) < len(rows):
        raise InputError("The outline", "is not one that can be changed", "Click on a found one")
    points = shapely.get_coordinates(buildings.grid.to_pixels(shapely.multipoints(corners), LONLAT))
    outlines = _new_outlines(edit, buildings, rows, points)
    new_rows = list(range(len(old), len(old) + len(outlines)))
    new = old.with_buildings(with_outlines(buildings, outlines, OutlineSource.DRAWN), 1)
    as_parent = [*range(len(old)), *[row] * len(outlines)]
    findings = Findings(**{name: x[as_parent] for name, x in old.findings.arrays().items()})
    state.put("assessment", replace(new, findings=findings, outside=old.outside[as_parent]))
    key = f"{DRAWN}{len(state.actions)}"
    state.set_facts("placing", {key: {"numbering": old.numbering, "old": rows, "new": new_rows}})

    marks = {number: mark for each in rows for number, mark in state.on_row(each).items()}
    places = buildings.grid.to_pixels(points_of(list(marks.values())), LONLAT)
    nearest = (new_rows[shapely.distance(outlines, place).argmin()] for place in places)
    changes: dict[str, Any] = {
        "adds": list(map(Evidence, nearest, marks.values())),
        "withdraws": list(marks),
    }
    state.add(
        Action("outline", speaker.person, speaker.token, facts={f"applies:{key}": True}, **changes)
    )


def _new_outlines(edit: Edit, buildings: Buildings, rows: list[int], points: Array) -> Array:
    resolution_m, old = buildings.grid.resolution_m, shapely.union_all(buildings.outlines[rows])
    if edit == "split":
        beyond = 10 * (points[-1] - points[0])  # the line need not reach the outline's edges
        line = shapely.linestrings([points[0] - beyond, points[-1] + beyond])
        shape, fix = shapely.ops.split(old, line), "Draw the line across it"
    elif edit == "join":
        reach = WIDEST_GAP_M / resolution_m / 2
        shape = old.buffer(reach, join_style="mitre").buffer(-reach, join_style="mitre")
        fix = "Click on a building right beside it"
    else:
        shape = shapely.make_valid(shapely.polygons(points)) if len(points) > 2 else None
        fix = "Click its corners in order, close to where it is"
    parts = shapely.get_parts(shape)
    areas_m2 = shapely.area(parts) * resolution_m**2
    parts = parts[
        (areas_m2 >= SMALLEST_M2) & (areas_m2 <= LARGEST_M2) & shapely.intersects(parts, old)
    ]
    if not (len(parts) > 1 if edit == "split" else len(parts) == 1):
        raise InputError(f"Building {rows[0] + 1}", "cannot be changed like that", fix)
    return np.asarray(parts)
