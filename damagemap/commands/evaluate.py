"""Score a run against graded buildings. Those that a person marked or reviewed do not count."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely

from damagemap.commands.requests import RunFolder
from damagemap.core.status import Status
from damagemap.inputs.buildings import Buildings, as_outlines
from damagemap.inputs.files import Reading
from damagemap.inputs.labels import nearest_buildings
from damagemap.inputs.vectors.grades import grade_rows
from damagemap.inputs.vectors.layers import LocationHint, read_layer
from damagemap.inputs.vectors.schemes import Role
from damagemap.outputs.gis.raster import drawn_cells
from damagemap.results.damage_map import DamageMap
from damagemap.run.open_run import OpenRun
from tiles.cog import NODATA
from tiles.drawing import fill_outline
from tiles.errors import InputError
from tiles.grid import Array, Window


def average_precision(scores: Array, hits: Array, misses: Array, positives: float) -> float:
    """Return the average precision.

    Each score brings `hits` true and `misses` false finds; there are `positives` to find.
    """
    _, level = np.unique(-scores, return_inverse=True)
    true = np.bincount(level, hits)
    false = np.bincount(level, misses)
    return float(
        (true * np.cumsum(true) / np.maximum(np.cumsum(true + false), 1)).sum() / max(positives, 1)
    )


def decision_scores(found: int, flagged: int, damaged: int) -> dict[str, Any]:
    """Return F1, precision and recall, from the counts of buildings."""
    return {
        "f1": 2 * found / max(flagged + damaged, 1),
        "precision": found / max(flagged, 1),
        "recall": found / max(damaged, 1),
        "flagged": flagged,
        "damaged": damaged,
    }


def _verdict_scores(verdicts: Array, damaged: Array) -> dict[str, int]:
    """Count the model's verdicts as the map shows them, and the wrong ones among them."""
    return {
        "shown_damaged": int((verdicts == Status.DAMAGED).sum()),
        "wrongly_damaged": int(((verdicts == Status.DAMAGED) & ~damaged).sum()),
        "wrongly_not_damaged": int(((verdicts == Status.NOT_DAMAGED) & damaged).sum()),
        "uncertain": int((verdicts == Status.UNCERTAIN).sum()),
    }


def evaluate(
    run: RunFolder, truth: str | Path, *, reading: Reading | None = None
) -> dict[str, Any]:
    """Score the best single cut (F1, precision and recall), the ranking (AP) and the verdicts.

    Without footprints, pixel_ap and median_iou are given too.
    """
    view, reading = OpenRun(run).view, reading or Reading()
    damage_map = view.shown
    grid = damage_map.buildings.grid
    place = LocationHint(damage_map.coverage, [grid.crs])
    layer = read_layer(truth, place, name=reading.marks_layer, crs=reading.crs)
    roles = grade_rows(layer.path, layer.frame, reading).roles
    if not np.isin(roles, (Role.INTACT, Role.MIDDLE)).any():
        fix = "Give a layer that grades every building"
        raise InputError(truth, "grades no building as intact", fix)
    graded = Buildings(layer.frame, as_outlines(layer.lonlat, grid), grid)
    spoken = damage_map.labels.known
    if view.state.spec.has_footprints:
        return _score_footprints(damage_map, spoken, graded, roles)
    return _score_found(damage_map, spoken, graded, roles)


def _partners(graded: Buildings, buildings: Buildings) -> Array:
    """Return each graded building's row in the run, or -1: by a shared id, or else by place."""
    by_place = nearest_buildings(shapely.points(graded.anchors), buildings)
    for name in graded.frame.columns.intersection(buildings.frame.columns).drop("geometry"):
        if graded.frame[name].is_unique and buildings.frame[name].is_unique:
            by_id: Array = pd.Index(buildings.frame[name]).get_indexer(pd.Index(graded.frame[name]))
            if np.mean((by_id == by_place) & (by_id >= 0)) > 0.5:  # not just two row counters
                return by_id
    return by_place


def _score_footprints(
    damage_map: DamageMap, spoken: Array, graded: Buildings, roles: Array
) -> dict[str, Any]:
    rows = _partners(graded, damage_map.buildings)
    counted = (roles != Role.UNKNOWN) & ~np.r_[spoken, False][rows]
    probability = np.r_[damage_map.probability, np.nan][rows[counted]]
    damaged = roles[counted] == Role.DAMAGED
    flagged = probability >= damage_map.threshold
    return {
        "ap": average_precision(
            np.nan_to_num(probability, nan=-1), damaged, ~damaged, damaged.sum()
        ),
        **decision_scores(int((flagged & damaged).sum()), int(flagged.sum()), int(damaged.sum())),
        **_verdict_scores(np.r_[damage_map.verdicts, Status.NOT_ASSESSED][rows[counted]], damaged),
        "buildings": int(counted.sum()),
        "not_assessed": int(np.isnan(probability).sum()),
    }


def _score_found(
    damage_map: DamageMap, spoken: Array, graded: Buildings, roles: Array
) -> dict[str, Any]:
    """Score found outlines.

    A polygon matches a building if it holds its centre or lies mostly inside it, one to one.
    """
    outlines = damage_map.buildings.outlines
    probability = np.nan_to_num(damage_map.probability, nan=-1)
    polygon, building = graded.index.query(outlines, "intersects")
    a, b = outlines[polygon], graded.outlines[building]
    shared = shapely.area(shapely.intersection(a, b))
    iou = shared / (shapely.area(a) + shapely.area(b) - shared)
    fits = shapely.contains(a, shapely.centroid(b)) | (shared > shapely.area(a) / 2)
    left_out = roles == Role.UNKNOWN
    marked = nearest_buildings(shapely.points(damage_map.buildings.anchors[spoken]), graded)
    left_out[marked[marked >= 0]] = True
    damaged = (roles == Role.DAMAGED) & ~left_out
    overlap: dict[int, float] = {}
    taken = set()
    matches = np.flatnonzero(fits & damaged[building] & ~spoken[polygon])
    for i in sorted(matches, key=lambda i: (-probability[polygon[i]], -iou[i])):
        if polygon[i] not in overlap and building[i] not in taken:
            overlap[polygon[i]] = iou[i]
            taken.add(building[i])
    hit = np.isin(np.arange(len(outlines)), list(overlap))
    counted = ~spoken & (
        hit | ~np.isin(np.arange(len(outlines)), polygon[fits & left_out[building]])
    )
    flagged = counted & (probability >= damage_map.threshold)
    overlaps = [value for row, value in overlap.items() if flagged[row]]
    return {
        "ap": average_precision(probability[counted], hit[counted], ~hit[counted], damaged.sum()),
        **decision_scores(len(overlaps), int(flagged.sum()), int(damaged.sum())),
        **_verdict_scores(damage_map.verdicts[counted], hit[counted]),
        "median_iou": float(np.median(overlaps)) if overlaps else None,
        "pixel_ap": _pixel_ap(
            damage_map, graded, damaged, np.r_[graded.outlines[left_out], outlines[spoken]]
        ),
    }


def _pixel_ap(damage_map: DamageMap, graded: Buildings, damaged: Array, ignored: Array) -> float:
    """Return the AP of damaged footprints' pixels against all else. NoData counts as not found."""
    shapes = np.r_[graded.outlines[damaged], ignored]
    kinds = np.r_[np.ones(damaged.sum(), int), np.full(len(ignored), 2)]
    index, tally = shapely.STRtree(shapes), np.zeros((3, 256))
    drawn = drawn_cells(damage_map)
    outlines = graded.outlines[damaged]
    for cell in {c for shape in outlines for c in Window.covering(shape.bounds).cells()} | set(
        drawn
    ):
        window = Window.of_cell(cell)
        truth = np.zeros(window.shape, np.uint8)
        for i in np.sort(index.query(shapely.box(*window.bounds))):
            fill_outline(truth, shapes[i], window, int(kinds[i]))
        values = drawn[cell]() if cell in drawn else NODATA
        tally += np.bincount((truth.astype(int) * 256 + values).ravel(), minlength=768).reshape(
            3, 256
        )
    return average_precision(
        np.arange(NODATA), tally[1, :NODATA], tally[0, :NODATA], tally[1].sum()
    )
