"""Marks, as they are read from a file."""

from dataclasses import dataclass

import numpy as np
import shapely

from damagemap.inputs.files import Reading
from damagemap.inputs.vectors.grades import grade_rows
from damagemap.inputs.vectors.layers import Layer
from damagemap.inputs.vectors.schemes import Role
from tiles.grid import Array


@dataclass(frozen=True)
class Marks:
    shapes: Array  # single points or polygons, in longitude and latitude
    damaged: Array
    reviewed: Array  # answered in the review queue, and so chosen by the model, not by the user
    description: str = ""

    def __len__(self) -> int:
        return len(self.shapes)

    @property
    def points(self) -> Array:
        return np.asarray(shapely.point_on_surface(self.shapes))


NO_MARKS = Marks(np.empty(0, object), np.empty(0, bool), np.empty(0, bool))


def read_marks(layer: Layer, reading: Reading) -> Marks:
    grading = grade_rows(layer.path, layer.frame, reading)
    used = np.flatnonzero((grading.roles == Role.DAMAGED) | (grading.roles == Role.INTACT))
    shapes, part_of = shapely.get_parts(layer.lonlat[used], return_index=True)
    rows = used[part_of]
    damaged = grading.roles[used] == Role.DAMAGED
    reviewed = np.zeros(len(layer.frame), bool)
    if "source" in layer.frame:
        reviewed = layer.frame["source"].isin(["review"]).to_numpy(bool)
    summary = f"{damaged.sum():,} damaged and {(~damaged).sum():,} intact ({grading.description})"
    return Marks(shapes, grading.roles[rows] == Role.DAMAGED, reviewed[rows], summary)
