"""Marks: what a person said about a place, with where that comes from."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, cast, get_args

import numpy as np
import pandas as pd
import shapely

from damagemap.core.status import Grade
from damagemap.inputs.files import Reading
from damagemap.inputs.vectors.dates import observed_days
from damagemap.inputs.vectors.grades import MOST_GRADES, grade_rows, without_numbers
from damagemap.inputs.vectors.layers import Layer
from damagemap.inputs.vectors.schemes import Role
from damagemap.inputs.vectors.tables import plain
from tiles.grid import LONLAT, Array, reproject, wrapped

Answer = Literal["damaged", "intact", "unsure"]
Origin = Literal["mark", "review", "field", "audit"]
FIELD_WORDS = re.compile(r"\b(field|visit|ground|site|terrain|campo)\b")
DESK_WORDS = re.compile(r"\b(desk|mark|imagery|satellite|remote)\b")
FIELD_FORM_COLUMNS = re.compile(r"geopoint|^submission ?(date|time)$| precision$")  # Kobo and ODK
OWN_PROPERTIES = (
    "status",
    "source",
    "grade",
    "observed",
    "by",
    "at",
    "file",
    "attributes",
    "turn",
    "version",
    "used",
)


class Mark(NamedTuple):
    lon: float
    lat: float
    status: Answer
    source: Origin = (
        "mark"  # chosen at a desk, asked in review or in an audit, or seen in the field
    )
    grade: Grade = Grade.UNKNOWN
    observed: str | None = None  # the day of the image or of the visit
    by: str | None = None
    at: str | None = None
    file: str | None = None
    attributes: str | None = None  # its other columns, as JSON
    turn: int = 0  # higher where it was given in view of the building's other marks
    version: int = 1  # of the run's imagery
    used: bool = True  # one that is set aside stays on record
    area: Any = None  # the polygon that it was drawn as

    @property
    def authority(self) -> tuple[bool, str, str, int]:
        """A visit outranks a desk; among equals, the later one wins."""
        version = f"{self.version:06}"
        if self.source == "field":
            return True, self.observed or (self.at or "")[:10], version, self.turn
        return False, version, self.observed or "", self.turn


def points_of(marks: Sequence[Mark]) -> Array:
    return np.asarray(shapely.points(np.reshape([mark[:2] for mark in marks], (-1, 2))))


@dataclass(frozen=True)
class Marks:
    items: Sequence[Mark] = ()
    description: str = ""

    def __len__(self) -> int:
        return len(self.items)

    @cached_property
    def points(self) -> Array:
        return np.asarray(reproject(points_of(self.items), LONLAT, LONLAT))

    @cached_property
    def shapes(self) -> Array:
        """Points or polygons, in longitude and latitude."""
        return np.array(
            [mark.area or point for mark, point in zip(self.items, self.points, strict=True)],
            object,
        )

    @cached_property
    def damaged(self) -> Array:
        return np.array([mark.status == "damaged" and mark.used for mark in self.items], bool)


def read_marks(layer: Layer, reading: Reading, source: Origin | None = None) -> Marks:
    """`source` holds for the rows that name none. Warnings are added to the layer's."""
    frame = pd.DataFrame(layer.frame.drop(columns=layer.frame.geometry.name))
    is_own = {"status", "source"} <= set(frame) and frame["source"].isin(
        ["model", *get_args(Origin)]
    ).all()
    own = frame[[name for name in OWN_PROPERTIES if is_own and name in frame]]
    graded = frame[["status"]] if is_own and not reading.grade_column else frame
    grading = grade_rows(layer.path, graded, reading)
    days, unclear = observed_days(layer.path.name, frame)
    layer.warnings += unclear
    from_form = layer.path.suffix.lower() == ".gpx" or any(
        FIELD_FORM_COLUMNS.search(plain(c)) for c in frame
    )
    usual: Origin = source or ("field" if from_form or "DINS" in grading.description else "mark")
    sources = next(
        (frame[name].tolist() for name in frame if plain(name) == "source"), [""] * len(frame)
    )
    others = frame.drop(columns=own.columns)
    attributes = others.to_json(
        orient="records", lines=True, force_ascii=False, date_format="iso", default_handler=str
    ).split("\n")
    stored = own.astype(object).where(own.notna(), None).to_dict("records") or [{}] * len(frame)

    used = np.flatnonzero(grading.roles != Role.UNKNOWN)
    shapes, part_of = shapely.get_parts(layer.lonlat[used], return_index=True)
    places = wrapped(shapely.get_coordinates(shapely.point_on_surface(shapes))).tolist()
    marks = []
    for shape, (lon, lat), row in zip(shapes, places, used[part_of], strict=True):
        mark = Mark(
            lon,
            lat,
            "damaged" if grading.roles[row] == Role.DAMAGED else "intact",
            _origin(sources[row], usual),
            Grade.of(stored[row]["grade"]) if "grade" in own else Grade(grading.grades[row]),
            days[row],
            file=layer.path.name,
            attributes=attributes[row] if len(others.columns) else None,
            area=shape if shape.area else None,
        )
        kept = {
            k: stored[row][k] for k in ("turn", "version", "used") if stored[row].get(k) is not None
        }
        marks.append(mark._replace(**kept))
    damaged = (grading.roles == Role.DAMAGED).sum()
    intact = (grading.roles == Role.INTACT).sum()
    summary = f"{damaged:,} damaged and {intact:,} intact ({grading.description})"
    if unused := _few_valued(others.drop(columns=[grading.column], errors="ignore")):
        summary += f". Columns not used: {unused}"
    return Marks(marks, summary)


def _origin(text: object, usual: Origin) -> Origin:
    words = plain(text)
    if words in get_args(Origin):
        return cast(Origin, words)
    return "field" if FIELD_WORDS.search(words) else "mark" if DESK_WORDS.search(words) else usual


def _few_valued(frame: pd.DataFrame) -> str:
    """Columns that sort the rows into a few groups. One of them may be a grade."""
    described = []
    for name in frame:
        texts = frame[name].astype("string").fillna("")
        values = (
            texts.unique()
            if texts.nunique() <= MOST_GRADES
            else texts.map(without_numbers).unique()
        )
        if 1 < len(values) <= min(MOST_GRADES, len(frame) / 2) and all(
            plain(v) or not v for v in values
        ):
            described.append(f"{name} ({', '.join(sorted(v[:30] or '(empty)' for v in values))})")
    return "; ".join(described)


def as_properties(mark: Mark) -> dict[str, Any]:
    return {name: getattr(mark, name) for name in OWN_PROPERTIES} | {"grade": Grade(mark.grade).key}


def from_properties(lon: float, lat: float, properties: Mapping[str, Any]) -> Mark:
    given = {k: v for k, v in properties.items() if k in OWN_PROPERTIES and not pd.isna(v)}
    if given["status"] not in get_args(Answer):
        raise ValueError(given["status"])
    source = given.get("source") if given.get("source") in get_args(Origin) else "mark"
    given |= {"source": source, "grade": Grade.of(given.get("grade"))}
    return Mark(lon, lat, **given)
