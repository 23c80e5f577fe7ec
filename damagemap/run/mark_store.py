"""The marks made in the viewer: a GeoJSON file that `--marks` reads, changed one mark at a time."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import shapely
from filelock import FileLock

from damagemap.core.status import Status
from damagemap.inputs.buildings import Buildings
from damagemap.inputs.labels import Labels
from damagemap.inputs.marks import Marks
from damagemap.run.folder import VIEWER_MARKS, read_versioned
from tiles.atomic import write_text
from tiles.errors import InputError
from tiles.grid import Array

MARKS_FORMAT = 1
Answer = Literal["damaged", "intact", "unsure"]
Origin = Literal["mark", "review"]


class Mark(NamedTuple):
    lon: float
    lat: float
    status: Answer
    source: Origin = "mark"


def marks_on(buildings: Buildings, labels: Labels) -> list[Mark]:
    rows = np.flatnonzero(labels.known)
    return [
        Mark(
            lon,
            lat,
            "damaged" if labels.values[row] == Status.DAMAGED else "intact",
            "review" if labels.reviewed[row] else "mark",
        )
        for row, (lon, lat) in zip(rows, buildings.lonlat[rows].tolist(), strict=True)
    ]


def points_of(marks: list[Mark]) -> Array:
    return np.asarray(shapely.points(np.reshape([mark[:2] for mark in marks], (-1, 2))))


def for_learning(marks: list[Mark]) -> Marks:
    sure = [mark for mark in marks if mark.status != "unsure"]
    damaged = np.array([mark.status == "damaged" for mark in sure], bool)
    reviewed = np.array([mark.source == "review" for mark in sure], bool)
    summary = f"{damaged.sum():,} damaged and {(~damaged).sum():,} intact (from the viewer)"
    return Marks(points_of(sure), damaged, reviewed, summary)


class MarkStore:
    """`given` are the marks that a run was made with. They join the store once, under their key."""

    def __init__(self, folder: Path, given: list[Mark], given_key: str | None = None) -> None:
        self.path = folder / VIEWER_MARKS
        self._given, self._given_key = given, given_key
        self._lock = FileLock(folder / f".{VIEWER_MARKS}.lock")

    def read(self) -> list[Mark]:
        return self._load()[0]

    def store(self) -> None:
        """Put the given marks on disk, unless they are there."""
        stored = self._stored()
        if not stored or self._lacks_given(stored):
            with self.editing():
                pass

    @contextmanager
    def editing(self) -> Iterator[list[Mark]]:
        """Yields the marks as they are on disk now, so that no other tab's change is lost."""
        with self._lock:
            marks, taken_in = self._load()
            yield marks
            features = [
                {
                    "type": "Feature",
                    "properties": {"status": status, "source": source},
                    "geometry": {"type": "Point", "coordinates": [lon, lat]},
                }
                for lon, lat, status, source in marks
            ]
            stored = {"type": "FeatureCollection", "format_version": MARKS_FORMAT}
            write_text(self.path, json.dumps(stored | {"taken_in": taken_in, "features": features}))

    def _stored(self) -> dict[str, Any]:
        return read_versioned(self.path, MARKS_FORMAT) if self.path.exists() else {}

    def _lacks_given(self, stored: dict[str, Any]) -> bool:
        return bool(self._given_key) and self._given_key not in stored.get("taken_in", [])

    def _load(self) -> tuple[list[Mark], list[str]]:
        stored = self._stored()
        try:
            marks = [_as_mark(**feature) for feature in stored.get("features", [])]
        except (KeyError, TypeError, ValueError) as error:
            cause = "holds something other than points with a status of damaged, intact or unsure"
            raise InputError(self.path, cause, "Correct it, or move it away") from error
        taken_in = stored.get("taken_in", [])
        if self._lacks_given(stored):
            marked = {(round(mark.lon, 7), round(mark.lat, 7)) for mark in marks}
            marks += [m for m in self._given if (round(m.lon, 7), round(m.lat, 7)) not in marked]
            taken_in.append(self._given_key)
        return marks, taken_in


def _as_mark(geometry: dict[str, list[float]], properties: dict[str, Answer], **_: object) -> Mark:
    lon, lat = map(float, geometry["coordinates"][:2])
    if properties["status"] not in ("damaged", "intact", "unsure"):
        raise ValueError(properties["status"])
    reviewed = str(properties.get("source")) == "review"
    return Mark(lon, lat, properties["status"], "review" if reviewed else "mark")
