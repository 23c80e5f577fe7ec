"""All that people have said in a run folder: a GeoJSON file that `--marks` reads too."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from damagemap.inputs.marks import Mark, Marks, as_properties, from_properties
from damagemap.run.damage_map import DamageMap
from damagemap.run.folder import VIEWER_MARKS, read_versioned
from tiles.atomic import write_text
from tiles.errors import InputError

MARKS_FORMAT = 2  # format 1 has only `status` and `source`


def as_marks(marks: Sequence[Mark]) -> Marks:
    counts = Counter(mark.status for mark in marks if mark.used)
    return Marks(
        marks, f"{counts['damaged']:,} damaged and {counts['intact']:,} intact (kept in the run)"
    )


def identity(mark: Mark) -> tuple[object, ...]:
    """The same for a mark that is given twice."""
    said = (mark.status, mark.grade, mark.source, mark.observed, mark.by, mark.file)
    return round(mark.lon, 7), round(mark.lat, 7), *said


def take_in(marks: list[Mark], given: Sequence[Mark]) -> None:
    """Add marks from files. Those that a file of the same name no longer holds are set aside."""
    files = {mark.file for mark in given} - {None}
    listed_now = set(map(identity, given))
    marks[:] = [
        mark._replace(used=False)
        if mark.file in files and identity(mark) not in listed_now
        else mark
        for mark in marks
    ]
    add_new(marks, given)


def add_new(marks: list[Mark], given: Sequence[Mark]) -> None:
    held = set(map(identity, marks))
    marks += [mark for mark in given if identity(mark) not in held]


class MarkStore:
    """`given` are the marks that a run was made with. They join the store once, under their key."""

    def __init__(
        self, folder: Path, given: Sequence[Mark] = (), given_key: str | None = None
    ) -> None:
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
            write_text(self.path, marks_text(marks, taken_in))

    def without_names(self) -> str:
        marks, taken_in = self._load()
        return marks_text([mark._replace(by=None) for mark in marks], taken_in)

    def _stored(self) -> dict[str, Any]:
        return read_versioned(self.path, MARKS_FORMAT) if self.path.exists() else {}

    def _lacks_given(self, stored: dict[str, Any]) -> bool:
        return bool(self._given_key) and self._given_key not in stored.get("taken_in", [])

    def _load(self) -> tuple[list[Mark], list[str]]:
        stored, marks = self._stored(), []
        try:
            for feature in stored.get("features", []):
                lon, lat = map(float, feature["geometry"]["coordinates"][:2])
                marks.append(from_properties(lon, lat, feature["properties"]))
        except (KeyError, TypeError, ValueError) as error:
            cause = "holds something other than points with a status of damaged, intact or unsure"
            raise InputError(self.path, cause, "Correct it, or move it away") from error
        taken_in = stored.get("taken_in", [])
        if self._lacks_given(stored):
            take_in(marks, self._given)
            taken_in.append(self._given_key)
        return marks, taken_in


def marks_text(marks: Sequence[Mark], taken_in: list[str]) -> str:
    features = [
        {
            "type": "Feature",
            "properties": {k: v for k, v in as_properties(mark).items() if v is not None},
            "geometry": {"type": "Point", "coordinates": [mark.lon, mark.lat]},
        }
        for mark in marks
    ]
    stored = {"type": "FeatureCollection", "format_version": MARKS_FORMAT, "taken_in": taken_in}
    return json.dumps(stored | {"features": features})


def store_of(folder: Path, damage_map: DamageMap) -> MarkStore:
    """The run's store, with the marks of the files that it was made from."""
    record = damage_map.record
    given = [
        mark
        for _, mark in damage_map.labels.evidence
        if mark.file not in (None, VIEWER_MARKS) or mark.source == "audit"
    ]
    if record.version > 1:
        return MarkStore(folder, given, f"{record.origin} version {record.version}")
    if record.inputs.get("marks") == VIEWER_MARKS:
        return MarkStore(folder)
    return MarkStore(folder, given, record.fingerprints.marks)
