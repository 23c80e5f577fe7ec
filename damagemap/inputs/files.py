"""The files of one event, and the flags that settle how to read them."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict

from damagemap.core.config_files import Text
from tiles.remote import is_url, without_secrets

LOCATIONS = ("pre", "post", "footprints", "marks", "pairs", "cloud_mask", "aoi")


def parse_box(text: str) -> list[float] | None:
    try:
        numbers = [float(part) for part in text.replace(",", " ").split()]
    except ValueError:
        return None
    return numbers if len(numbers) == 4 else None


class Reading(BaseModel):
    """Answers for files that can be read in more than one way."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    bands: Text | None = None
    pre_bands: Text | None = None
    crs: str | None = None
    grade_column: str | None = None
    min_grade: str | None = None
    damaged_values: Text | None = None
    intact_values: Text | None = None
    marks_layer: str | None = None
    footprints_layer: str | None = None


class Inputs(Reading):
    """One event. Each field is the command-line flag of the same name; paths may be `Path`s."""

    post: Text
    pre: Text | None = None
    footprints: Text | None = None
    marks: Text | None = None
    pairs: Text | None = None
    aoi: Text | None = None
    cloud_mask: Text | None = None
    pre_date: str | None = None
    post_date: str | None = None

    def local_paths(self) -> dict[str, str]:
        given = {name: getattr(self, name) for name in LOCATIONS}
        return {k: v for k, v in given.items() if v and not is_url(v) and not parse_box(v)}

    def resolved(self, folder: Path) -> Self:
        """With absolute paths; relative ones are taken from `folder`."""
        paths = {k: Path(v.replace("\\", "/")).expanduser() for k, v in self.local_paths().items()}
        return self.model_copy(update={k: str((folder / v).resolve()) for k, v in paths.items()})

    def as_stored(self, folder: Path) -> dict[str, str]:
        """For a record in `folder`: files inside it are named so that the folder can move."""
        stored: dict[str, str] = self.model_dump(exclude_none=True)
        for name, path in self.resolved(Path.cwd()).local_paths().items():
            inside = Path(path).is_relative_to(folder.resolve())
            stored[name] = Path(path).relative_to(folder.resolve()).as_posix() if inside else path
        return {name: without_secrets(value) for name, value in stored.items()}
