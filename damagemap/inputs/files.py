"""The files of one event, and the flags that settle how to read them."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, field_validator

from damagemap.core.config_files import Text
from damagemap.core.flags import flag, flags_of
from damagemap.inputs.frames import frame_as_file
from tiles.remote import without_secrets

LOCATIONS = ("pre", "post", "footprints", "marks", "field_marks", "pairs", "cloud_mask", "aoi")


FOOTPRINT_SERVICES = ("overture", "osm")


def parse_box(text: str) -> list[float] | None:
    """Read four numbers; None if the text is something else."""
    try:
        numbers = [float(part) for part in text.replace(",", " ").split()]
    except ValueError:
        return None
    return numbers if len(numbers) == 4 else None


def _as_files(value: Any) -> Any:
    """Return one path, or a tuple of several. A box stays text; a GeoDataFrame becomes a file."""
    if hasattr(value, "to_csv"):
        return str(frame_as_file(value))
    if not isinstance(value, list | tuple):
        return os.fspath(value) if isinstance(value, os.PathLike) else value
    files = tuple(v if isinstance(v, list | dict) else str(_as_files(v)) for v in value)
    if all(isinstance(file, str) for file in files) and parse_box(",".join(map(str, files))):
        return ",".join(map(str, files))
    return files if len(files) > 1 else next(iter(files), None)


Files = Annotated[str | tuple[str, ...] | None, BeforeValidator(_as_files)]
Vectors = Any
"""A path, a GeoDataFrame, or a list of those."""


def listed(files: Vectors) -> tuple[str, ...]:
    """Return the files as a tuple of paths, however they were given."""
    given = _as_files(files)
    return (given,) if isinstance(given, str) else tuple(given or ())


class Reading(BaseModel):
    """Answers for files that can be read in more than one way."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    bands: Text | None = flag(
        "bands", "The red, green and blue bands, such as 3,2,1.", "Red, green and blue bands"
    )
    pre_bands: Text | None = flag(
        "bands", "The same for the pre scene, where it differs.", "Bands before, if different"
    )
    crs: str | None = flag(
        "crs", "The coordinate system of files that state none.", "Coordinate system"
    )
    grade_column: str | None = flag(
        "grades",
        "The column with the grade; none if all are damaged.",
        "Column with the grade",
    )
    min_grade: str | None = flag(
        "grades", "The lowest grade that counts as damaged.", "Lowest grade that is damage"
    )
    damaged_values: Text | None = flag(
        "grades", "The values that mean damaged, separated by commas.", "Values for damaged"
    )
    destroyed_values: Text | None = flag(
        "grades", "The values that mean destroyed, separated by commas.", "Values for destroyed"
    )
    minor_values: Text | None = flag(
        "grades", "The values that mean minor damage, separated by commas.", "Values for minor"
    )
    intact_values: Text | None = flag(
        "grades", "The values that mean intact, separated by commas.", "Values for intact"
    )
    date_column: str | None = flag(
        "grades", "The column with the day of each visit, or none.", "Column with the date"
    )
    position_column: str | None = flag(
        "grades", "The column with the position, in a table of several.", "Column with the position"
    )
    match_column: str | None = flag(
        "grades",
        "Join the rows to the footprints by this unique column, such as an address; or by "
        "COLUMN=THEIRS, if the names differ.",
        "Column to match with the footprints",
    )
    marks_layer: str | None = flag(
        "grades", "The layer or sheet that holds the marks.", "Layer of the marks"
    )
    footprints_layer: str | None = flag(
        "footprints", "The layer or sheet that holds the footprints.", "Layer of the footprints"
    )


class Inputs(Reading):
    """One event. Each field is the command-line flag of the same name; paths may be `Path`s.

    `footprints`, `marks`, `field_marks` and `aoi` also take a GeoDataFrame, or a list of files.
    """

    post: Text = flag(
        "post",
        "The scene from after: file, folder, glob, URL or STAC item.",
        "After",
        "scene",
        default=...,
    )
    pre: Text | None = flag("pre", "The scene from before.", "Before", "scene")
    footprints: Files = flag(
        "footprints",
        "Building outlines; or overture or osm, to fetch them. Without any, buildings are found "
        "in the imagery.",
        "Footprints",
        "layer",
    )
    fill_gaps: bool | None = flag(
        "footprints",
        "Also find the buildings that the footprints lack, in the imagery.",
        "Also find buildings that the footprints lack",
    )
    marks: Files = flag(
        "marks",
        "Buildings known to be damaged, or a graded layer. May be repeated.",
        "Marks",
        "layer",
    )
    field_marks: Files = flag(
        "marks",
        "The same from visits, which outrank the others; or geotagged photos. May be repeated.",
        "Field reports",
        "layer",
    )
    pairs: Text | None = flag(
        "pairs", "For nSU: pairs of alike buildings, as lines or a table of ids.", kind="file"
    )
    aoi: Files = flag(
        "area", "Map only this area: a polygon file, or WEST,SOUTH,EAST,NORTH.", "Box", "layer"
    )
    cloud_mask: Text | None = flag(
        "post", "Cloud in the post scene: a raster (not 0 = cloud) or polygons.", kind="layer"
    )
    pre_date: str | None = flag(
        "pre", "When the pre scene was taken, as YYYY-MM-DD.", "Date before", "date"
    )
    post_date: str | None = flag(
        "post", "When the post scene was taken, as YYYY-MM-DD.", "Date after", "date"
    )
    event_date: str | None = flag(
        "footprints",
        "The day of the disaster, as YYYY-MM-DD: for the sheet, and for --footprints osm.",
        "Date of the event",
        "date",
    )

    @field_validator("pairs", "cloud_mask", mode="before")
    @classmethod
    def _frame_as_file(cls, value: Any) -> Any:
        return _as_files(value) if hasattr(value, "to_csv") else value

    @property
    def has_marks(self) -> bool:
        return bool(self.marks or self.field_marks)

    def without_marks(self) -> Self:
        """Return the inputs without the files of marks, once a run's log holds those."""
        return self.model_copy(update=dict.fromkeys(flags_of(Inputs, "marks", "pairs", "grades")))

    def local_paths(self) -> list[str]:
        """Return all paths on this machine, without addresses, boxes and services."""
        places = ((name, path) for name in LOCATIONS for path in listed(getattr(self, name)))
        return [path for name, path in places if _is_local(name, path)]

    def with_paths(self, change: Callable[[str], str]) -> Self:
        """Return a copy, with `change` applied to each local path."""

        def changed(name: str) -> Any:
            return _as_files(
                [change(p) if _is_local(name, p) else p for p in listed(getattr(self, name))]
            )

        return self.model_copy(update={name: changed(name) for name in LOCATIONS})

    def resolved(self, folder: Path) -> Self:
        """Return a copy with absolute paths. Relative ones are taken from `folder`."""
        return self.with_paths(
            lambda p: str((folder / Path(p.replace("\\", "/")).expanduser()).resolve())
        )

    def as_stored(self, folder: Path) -> dict[str, Any]:
        """Return the fields for a record in `folder`. Files inside it get relative paths."""

        root = folder.resolve()

        def relative(path: str) -> str:
            is_inside = Path(path).is_relative_to(root)
            return Path(path).relative_to(root).as_posix() if is_inside else path

        moved = self.resolved(Path.cwd()).with_paths(relative)
        stored = moved.model_dump(mode="json", exclude_none=True)
        return {k: without_secrets(v) if isinstance(v, str) else v for k, v in stored.items()}


def _is_local(name: str, path: str) -> bool:
    is_service = name == "footprints" and path.lower() in FOOTPRINT_SERVICES
    return not (is_service or "://" in path or parse_box(path))
