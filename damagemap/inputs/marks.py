"""Marks: what a person said about a place, with where that comes from."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple, cast, get_args

import numpy as np
import pandas as pd
import shapely

from damagemap.core.notices import Notice
from damagemap.core.status import Answer, Grade
from damagemap.inputs.files import Reading
from damagemap.inputs.vectors.dates import date_column, observed_days
from damagemap.inputs.vectors.findings import read_findings
from damagemap.inputs.vectors.grades import MOST_GRADES, grade_rows, without_numbers
from damagemap.inputs.vectors.layers import ON_BUILDING, Layer
from damagemap.inputs.vectors.photos import PHOTO_KEY
from damagemap.inputs.vectors.schemes import Role
from damagemap.inputs.vectors.submissions import Submission, submission_of
from damagemap.inputs.vectors.tables import plain
from tiles.errors import InputError
from tiles.grid import LONLAT, Array, reproject, wrapped

Origin = Literal["mark", "review", "field", "audit"]
FIELD_FORM_COLUMNS = re.compile(r"geopoint|^submission ?(date|time)$| precision$")  # Kobo and ODK
TEAM = re.compile(r"team|submittername|submitted by")
INSPECTION_GRADES = re.compile(r"CAL FIRE DINS.*\d%")  # such as "Destroyed (>50%)"
# What damagemap's own files say about a mark.
OWN_PROPERTIES = (
    "status", "source", "grade", "observed", "by", "at", "file", "attributes", "turn", "version",
    "used",
)  # fmt: skip
# A person's name and a file's other columns stay in the log: they may tell who lives where.
PUBLIC_PROPERTIES = tuple(name for name in OWN_PROPERTIES if name not in ("by", "attributes"))


class Mark(NamedTuple):
    """One statement by a person about one place."""

    lon: float
    lat: float
    status: Answer
    source: Origin = "mark"  # chosen at a desk, asked in a review or an audit, or seen on a visit
    grade: Grade = Grade.UNKNOWN
    observed: str | None = None  # the day of the image or of the visit
    by: str | None = None  # the person's name
    at: str | None = None  # when it was given
    file: str | None = None  # the name of the file that it came from
    attributes: str | None = None  # that file's other columns, as JSON
    turn: int = 0  # higher where it was given in view of the building's other marks
    version: int = 1  # of the imagery that it was judged on
    used: bool = True  # one that is set aside stays on record
    person: str | None = None  # unlike the name, this never changes
    look: int = 0  # higher where the building was asked about again
    file_key: str | None = None  # tells files of one name apart
    submission: Sequence[Any] | None = None  # of a form: the fields of Submission
    on_building: bool = False  # its place is a building's own, so it never snaps to a neighbour
    chance: float | None = None  # of an answer: that one question of its draw fell on this building
    # Only until it is in the log:
    area: Any = None  # the polygon that it was drawn as
    line: int = 0  # in its file

    @property
    def has_verdict(self) -> bool:
        return self.used and self.status not in ("unsure", "no_access")

    @property
    def authority(self) -> tuple[bool, str, str, int]:
        """Rank the marks on one building: a visit outranks a desk, and then the later wins."""
        version = f"{self.version:06}"
        if self.source == "field":
            return True, self.observed or self.at or "", "", self.turn
        return False, version, self.observed or "", self.turn

    @property
    def photo_key(self) -> str | None:
        """The name under which the run keeps this mark's photo, if it is one."""
        is_photo = self.status == "unsure" and self.source == "field" and self.attributes
        return json.loads(self.attributes or "").get(PHOTO_KEY) if is_photo else None

    @property
    def is_answer(self) -> bool:
        """Whether damagemap chose the building, and not the person."""
        return self.source in ("review", "audit")


def points_of(marks: Sequence[Mark]) -> Array:
    """Return the marks' places as points."""
    return np.asarray(shapely.points(np.reshape([(mark.lon, mark.lat) for mark in marks], (-1, 2))))


class FileRead(NamedTuple):
    """What was read from one file."""

    path: Path
    rows: int  # that gave a mark
    left_out: Counter[str]  # the other rows, by the reason
    rejected: Sequence[Submission] = ()


@dataclass(frozen=True)
class Marks:
    """Marks that are not matched to buildings yet, and how their files were read."""

    items: Sequence[Mark] = ()
    description: str = ""
    # One of these may be a grade. Their values are private, so only `inspect` shows them.
    unused_columns: Mapping[str, Sequence[str]] = field(default_factory=dict)

    files: Sequence[FileRead] = ()
    notices: Sequence[Notice] = ()

    def __len__(self) -> int:
        return len(self.items)

    @cached_property
    def points(self) -> Array:
        return np.asarray(reproject(points_of(self.items), LONLAT, LONLAT))

    @cached_property
    def shapes(self) -> Array:
        """Points or polygons, in longitude and latitude."""
        shapes = [mark.area or point for mark, point in zip(self.items, self.points, strict=True)]
        return np.array(shapes, object)

    @cached_property
    def damaged(self) -> Array:
        return np.array([mark.status == "damaged" and mark.used for mark in self.items], bool)


def read_marks(layer: Layer, reading: Reading, source: Origin | None = None) -> Marks:
    """Read a layer's rows as marks. Notices are added to the layer's.

    Only `source`, or else the layout of a known export, decides whether they are visits.
    """
    frame = pd.DataFrame(layer.frame.drop(columns=layer.frame.geometry.name))
    if PHOTO_KEY in frame:
        return _photo_marks(layer, frame)
    if not len(frame):
        return Marks(description="none", files=[FileRead(layer.path, 0, layer.left_out)])
    on_building = frame.pop(ON_BUILDING) if ON_BUILDING in frame else pd.Series(False, frame.index)
    is_own = _is_own_layout(layer, frame)
    own = frame[[name for name in OWN_PROPERTIES if is_own and name in frame]]
    graded = frame[["status"]] if is_own and not reading.grade_column else frame
    usual: Origin = "field" if source or _is_field_export(layer, frame) else "mark"
    with _naming_the_encoding(layer):
        if usual == "field" and not is_own:
            grading = read_findings(layer, frame, reading)
        else:
            grading = grade_rows(layer.path, graded, reading)
    if INSPECTION_GRADES.match(grading.description) and usual == "mark":
        usual, grading = "field", read_findings(layer, frame, reading)
    days: list[str | None] = [None] * len(frame)
    if dated := date_column(layer.path, frame, reading.date_column, is_visit=usual == "field"):
        days, date_notices = observed_days(layer.path.name, frame[dated])
        layer.notices += date_notices
    others = frame.drop(columns=own.columns)
    attributes = others.to_json(
        orient="records", lines=True, force_ascii=False, date_format="iso", default_handler=str
    ).split("\n")
    stored = own.astype(object).where(own.notna(), None).to_dict("records") or [{}] * len(frame)

    statuses = grading.statuses
    if is_own and not reading.grade_column:  # a visit counts, whatever it found
        is_visit = (frame["source"] == "field") & frame["status"].isin(get_args(Answer))
        statuses = np.where(is_visit.fillna(False), frame["status"], statuses)
    used = np.flatnonzero(pd.notna(statuses))
    shapes, part_of = shapely.get_parts(layer.lonlat[used], return_index=True)
    places = wrapped(shapely.get_coordinates(shapely.point_on_surface(shapes))).tolist()
    marks = []
    for shape, (lon, lat), row in zip(shapes, places, used[part_of], strict=True):
        own_source = stored[row].get("source")
        mark = Mark(
            lon,
            lat,
            statuses[row],
            source or (cast(Origin, own_source) if own_source in get_args(Origin) else usual),
            Grade.of(stored[row]["grade"]) if "grade" in own else Grade(grading.grades[row]),
            days[row],
            file=layer.path.name,
            file_key=str(layer.path),
            attributes=attributes[row] if len(others.columns) else None,
            on_building=bool(on_building.iloc[row]),
            area=shape if shape.area else None,
            line=int(layer.lines[row]),
        )
        if mark.source == "field":
            columns = json.loads(mark.attributes or "{}")
            team = next(
                (str(v) for k, v in columns.items() if v and TEAM.fullmatch(plain(k))), None
            )
            mark = mark._replace(submission=submission_of(columns), by=team)
        kept = {
            k: stored[row][k] for k in ("turn", "version", "used") if stored[row].get(k) is not None
        }
        marks.append(mark._replace(**kept))
    damaged = (grading.roles == Role.DAMAGED).sum()
    intact = (grading.roles == Role.INTACT).sum()
    summary = f"{damaged:,} damaged and {intact:,} intact ({grading.description})"
    if unused := _few_valued(others.drop(columns=[grading.column], errors="ignore")):
        summary += f". Columns not used: {', '.join(unused)}"
    left_out = layer.left_out + Counter({"without a grade": len(frame) - len(used)})
    return Marks(marks, summary, unused, [FileRead(layer.path, len(used), left_out)])


def _photo_marks(layer: Layer, frame: pd.DataFrame) -> Marks:
    """Read photos as visits without a verdict. They only send their buildings to review."""
    marks: list[Mark] = []
    places = wrapped(shapely.get_coordinates(layer.lonlat)).tolist()
    for (lon, lat), row in zip(places, frame.to_dict("records"), strict=True):
        day = None if pd.isna(row["observed"]) else row["observed"]
        attributes = json.dumps({key: row[key] for key in ("photo", PHOTO_KEY)}, ensure_ascii=False)
        mark = Mark(lon, lat, "unsure", "field", observed=day, attributes=attributes, used=False)
        marks.append(mark._replace(file=layer.path.name, file_key=str(layer.path), line=len(marks)))
    files = [FileRead(layer.path, len(marks), layer.left_out)]
    return Marks(marks, f"{len(marks):,} photos, whose buildings go to review", files=files)


@contextmanager
def _naming_the_encoding(layer: Layer) -> Iterator[None]:
    """Add to an error that the file's letters may have been misread, if that is so."""
    try:
        yield
    except InputError as error:
        if all(each.code != "encoding_assumed" for each in layer.notices):
            raise
        fix = (
            f"{error.fix}. It was read as Windows-1252; if its letters look wrong, save it as UTF-8"
        )
        raise InputError(error.source, error.cause, fix) from error


def _is_own_layout(layer: Layer, frame: pd.DataFrame) -> bool:
    """Tell damagemap's own files from a user's that also has a `status` and a `source`."""
    columns = set(frame)
    if not {"status", "source"} <= columns:
        return False
    if columns == {"status", "source"}:  # viewer-marks.geojson of format 1
        is_geojson = layer.path.suffix.lower() == ".geojson"
        return is_geojson and bool(frame["source"].isin(["mark", "review"]).all())
    signs = ({"turn", "version", "used"}, {"building_id", "looks_wrong"})
    return any(sign <= columns for sign in signs)


def _is_field_export(layer: Layer, frame: pd.DataFrame) -> bool:
    """Recognise a field pack's files, a GPS's waypoints and a survey form's export."""
    is_form = any(FIELD_FORM_COLUMNS.search(plain(name)) for name in frame)
    return layer.is_pack or is_form or layer.path.suffix.lower() == ".gpx"


def _few_valued(frame: pd.DataFrame) -> dict[str, list[str]]:
    """Return the columns that sort the rows into a few groups, with their values."""
    described = {}
    for name in frame:
        texts = frame[name].astype("string").fillna("")
        values = (texts if texts.nunique() <= MOST_GRADES else texts.map(without_numbers)).unique()
        if 1 < len(values) <= min(MOST_GRADES, len(frame) / 2) and all(
            plain(v) or not v for v in values
        ):
            described[str(name)] = sorted(value[:30] or "(empty)" for value in values)
    return described


def as_properties(mark: Mark) -> dict[str, Any]:
    """Return what the outputs say about a mark."""
    # A file of answers or visits is often named after its author.
    shown = mark._replace(file=mark.file if mark.source == "mark" else None)
    return {name: getattr(shown, name) for name in PUBLIC_PROPERTIES} | {
        "grade": Grade(mark.grade).key
    }


def from_properties(lon: float, lat: float, properties: Mapping[str, Any]) -> Mark:
    """Read a mark back from the properties of damagemap's own files."""
    given = {k: v for k, v in properties.items() if k in OWN_PROPERTIES and not pd.isna(v)}
    if given["status"] not in get_args(Answer):
        raise ValueError(given["status"])
    source = given.get("source") if given.get("source") in get_args(Origin) else "mark"
    given |= {"source": source, "grade": Grade.of(given.get("grade"))}
    return Mark(lon, lat, **given)
