"""Building ids in people's files. An id holds on to its building by that building's place."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from damagemap.core.fingerprints import fingerprint
from damagemap.inputs.buildings import Buildings
from damagemap.inputs.labels import MARK_TOLERANCE_M, rows_at
from damagemap.inputs.vectors.grades import as_number
from tiles.errors import InputError
from tiles.grid import Array


def map_key(numbering: str | None) -> str:
    """Return a word that tells this run's building ids from another run's."""
    return f"map{fingerprint(numbering)[:8]}"


@dataclass(frozen=True)
class BuildingIds:
    """What the ids mean now, and what they meant each time before the run was mapped again."""

    buildings: Buildings
    key: str
    places: Mapping[str, Array]  # by map key: each id's longitude and latitude

    def rows(self, listed_rows: Sequence[int] | Array, key: str | None) -> Array:
        """Return the present rows of buildings that were listed under this key; -1 if gone."""
        rows = np.asarray(listed_rows, int)
        if key in (None, self.key):
            return rows
        return rows_at(self.places[str(key)][rows], self.buildings, MARK_TOLERANCE_M)

    def listed_row(self, path: Path, line: int, text: str, key: str) -> int:
        """Read an id as people and forms write it, and return that less 1."""
        # A spreadsheet may group the digits, and Kobo exports the label, which starts with the id.
        digits = re.sub(r"(?<=\d)[,. '’\u00a0\u202f](?=\d{3}\b)", "", text.strip(" '=\""))
        number = re.fullmatch(r"(\d+)(?:[.,]0+)?(?: ·.*)?", digits)
        if not (number and 1 <= int(number[1]) <= len(self.places[key])):
            cause = f"line {line}: this run has no building {text!r}"
            raise InputError(path, cause, "Correct the id, or give the file to its own run")
        return int(number[1]) - 1


def lies_elsewhere(cells: Mapping[str, str], lonlat: Array) -> bool:
    """Whether a row's own position is not this one. A spreadsheet may have rounded it."""
    for name, true in zip(("longitude", "latitude"), lonlat, strict=True):
        given = as_number(cells.get(name))
        decimals = len(re.split(r"[.,]", str(cells.get(name)) + ".")[1])
        if abs(given) <= 180 and abs(given - true) > max(10.0**-decimals, 1e-4):
            return True
    return False
