"""Pairs of buildings that the user says are alike: two-point lines, or a table of footprint ids."""

from pathlib import Path

import numpy as np
import shapely

from damagemap.inputs.buildings import Buildings
from damagemap.inputs.labels import nearest_buildings
from damagemap.inputs.vectors.coordinates import coordinate_columns
from damagemap.inputs.vectors.layers import LocationHint, read_layer
from damagemap.inputs.vectors.tables import TABLE_SUFFIXES, read_table
from tiles.errors import InputError
from tiles.grid import LONLAT, Array

FEWEST_PAIRS = 20


def read_pairs(path: Path, buildings: Buildings, place: LocationHint, crs: str | None) -> Array:
    """Return (pairs, 2) rows of buildings; -1 where an end lies on no building."""
    if path.suffix.lower() in TABLE_SUFFIXES:
        ids = {
            name: {str(value): row for row, value in enumerate(buildings.frame[name])}
            for name in buildings.frame.columns.drop("geometry")
            if buildings.frame[name].is_unique
        }
        table = read_table(
            path, lambda row: sum(map(bool, row)) >= 2, "two columns of footprint ids"
        )
        if len(coordinate_columns(list(table.columns))) != 1:
            return _by_ids(path, np.vstack([table.columns, table.to_numpy()]), ids)
    lines = shapely.get_parts(read_layer(path, place, crs=crs).lonlat)
    if (shapely.get_num_points(lines) != 2).any():
        fix = "Draw each pair as one line from one building to the other"
        raise InputError(path, "holds features that are not two-point lines", fix)
    ends = shapely.points(shapely.get_coordinates(buildings.grid.to_pixels(lines, LONLAT)))
    return nearest_buildings(ends, buildings).reshape(-1, 2)


def _by_ids(path: Path, cells: Array, ids: dict[str, dict[str, int]]) -> Array:
    """Find the two columns of footprint ids. The first row of `cells` may be a header."""
    readings = {}
    for name, rows in ids.items():
        found = np.array([[rows.get(cell, -1) for cell in line] for line in cells])
        columns = np.flatnonzero((found[1:] >= 0).mean(0) > 0.9) if len(found) > 1 else ()
        if len(columns) == 2:
            pairs = found[:, columns]
            readings[pairs.tobytes()] = (name, pairs if (pairs[0] >= 0).all() else pairs[1:])
    if len(readings) != 1:
        matching = " and ".join(name for name, _ in readings.values()) or "no column"
        cause = f"does not have two columns of footprint ids (its values match {matching})"
        raise InputError(
            path, cause, "Use ids from one unique column of --footprints, or draw lines"
        )
    return np.asarray(readings.popitem()[1][1])
