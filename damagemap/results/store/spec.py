"""What a run is made from: its files, and how each was read."""

import glob
import os
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from damagemap.core.fingerprints import fingerprint
from damagemap.core.notices import Notice
from damagemap.core.settings import Settings
from damagemap.inputs.files import Inputs
from tiles.grid import Grid


class StoredInputs(BaseModel):
    """Inputs whose paths still work after the run has moved."""

    given: dict[str, Any]  # the fields of Inputs; a path inside the run is relative
    home: str | None = None  # where the run lay, if some files are outside it

    @classmethod
    def of(cls, inputs: Inputs, root: Path) -> Self:
        given = inputs.as_stored(root)
        is_outside = any(Path(path).is_absolute() for path in Inputs(**given).local_paths())
        return cls(given=given, home=str(root) if is_outside else None)

    def resolved(self, root: Path) -> Inputs:
        """Return the inputs. A file outside the run may have moved along with it."""

        def moved_along(path: str) -> str:
            if self.home is None or Path(path).anchor != Path(self.home).anchor:
                return path
            moved = os.path.normpath(root / os.path.relpath(path, self.home))
            return moved if Path(moved).exists() or glob.glob(moved) else path  # noqa: PTH207

        return Inputs(**self.given).with_paths(moved_along).resolved(root)


class SceneSpec(BaseModel):
    """One scene. Whatever its date, its location and its flags stand as those of `post`."""

    inputs: StoredInputs | None  # None where nobody knows its files any more
    acquired: str | None = None  # a day, or "FIRST to LAST"
    content: str | None = None  # tells a replaced scene from a moved one
    before: str | None = None  # of a folder with several days, only earlier ones were taken

    @classmethod
    def of(
        cls,
        inputs: Inputs,
        root: Path,
        acquired: str | None,
        content: str | None,
        before: str | None = None,
    ) -> Self:
        """Describe the scene that is the `post` of these inputs."""
        own = Inputs(
            **inputs.model_dump(include={"post", "post_date", "cloud_mask", "bands", "crs"})
        )
        return cls(
            inputs=StoredInputs.of(own, root), acquired=acquired, content=content, before=before
        )


class Fingerprints(BaseModel):
    """The content of each thing that the first map was made from."""

    pre: str | None = None
    post: str | None = None
    footprints: str | None = None
    marks: str | None = None
    pairs: str | None = None
    model: str | None = None
    options: str | None = None  # the area, the dates and the settings

    def differences(self, given: "Fingerprints") -> list[str]:
        """Name the parts that differ. Without `options`, only some of these are known."""
        of_old_release = ["pre", "model", *["post"] * bool(self.post)]
        known = type(self).model_fields if self.options else of_old_release
        return [name for name in known if getattr(self, name) != getattr(given, name)]


class Spec(BaseModel):
    """A run's files and settings. The log keeps each field as a fact of its own."""

    model_config = ConfigDict(frozen=True)

    version: int = 1  # the earlier ones are in versions/
    inputs: StoredInputs  # as the first map was given them
    fingerprints: Fingerprints
    settings: Settings
    grid: Grid
    pre: SceneSpec | None = None
    posts: list[SceneSpec]  # from the first; imagery versions count them from 1
    area_of_interest: str | None = None  # in longitude and latitude, as WKT
    has_footprints: bool
    fills_gaps: bool = False
    pairs: list[tuple[int, int]] | None = None  # rows of buildings that are alike, for nSU
    credit: str | None = None  # as the scenes' files state them
    licence: str | None = None
    sensor: str | None = None
    pixel_m: float | None = None  # of the latest scene from after
    footprints_credit: str | None = None
    # What the latest command that read files said about them.
    understood: list[str] = []
    notices: list[Notice] = []

    @property
    def imagery_version(self) -> int:
        return len(self.posts)

    @property
    def finds_buildings(self) -> bool:
        """Whether the imagery is searched: for all buildings, or for the footprints' gaps."""
        return not self.has_footprints or self.fills_gaps

    @property
    def scenes_key(self) -> str:
        """All that says how to open the scenes."""
        scenes = self.pre, self.posts, self.grid
        return fingerprint(*scenes, self.area_of_interest, self.has_footprints)

    @property
    def pre_date(self) -> str | None:
        return self.pre.acquired if self.pre else None

    @property
    def dates(self) -> list[str | None]:
        """When each scene from after was taken, from the first."""
        return [post.acquired for post in self.posts]

    def date_of(self, imagery_version: int) -> str | None:
        return dict(enumerate(self.dates, 1)).get(imagery_version)
