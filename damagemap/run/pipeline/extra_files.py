"""Read what `report` is given: areas, people, facilities, context, a logo and a language."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict

from damagemap.core.notices import Notice
from damagemap.inputs.extras.areas import area_columns, read_areas
from damagemap.inputs.extras.context import read_context, read_logo
from damagemap.inputs.extras.facilities import read_facilities
from damagemap.inputs.extras.population import population_column, read_population
from damagemap.inputs.files import Files, listed
from damagemap.inputs.vectors.layers import LocationHint
from damagemap.results.store.extras import LAYERS, TEXTS
from damagemap.results.store.scenes import Scenes
from damagemap.results.store.state import RunState
from tiles.errors import InputError

REMOVE = "none"
CHOICES = {"areas_layer": "areas", "population_column": "population", "facility_name": "facilities"}
Language = Annotated[Literal["en", "fr", "es"], BeforeValidator(lambda text: str(text).lower())]


class ExtraFiles(BaseModel):
    """The flags of `report` that name extras. None keeps what the run has."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    areas: Files = None
    areas_layer: str | None = None
    area_name: str | None = None
    area_code: str | None = None
    population: Files = None
    population_column: str | None = None
    facilities: Files = None
    facility_name: str | None = None
    context: Files = None
    logo: Files = None
    lang: Language | None = None

    def paths(self) -> list[str]:
        return [path for name in (*LAYERS, "population") for path in listed(getattr(self, name))]

    def resolved(self, folder: Path) -> Self:
        """Return a copy whose files are taken from `folder`, where they lie there."""

        def located(name: str) -> list[str]:
            paths = {
                p: folder / Path(p.replace("\\", "/")).expanduser() for p in listed(given[name])
            }
            return [str(path) if path.exists() else text for text, path in paths.items()]

        given = self.model_dump(exclude_none=True)
        files = given.keys() & {*LAYERS, "population", "logo"}
        return self.model_validate(given | {name: located(name) for name in files})


def add_extras(state: RunState, scenes: Scenes | None, files: ExtraFiles, crs: str | None) -> None:
    """Give the run these files, in place of earlier ones. "none" removes one."""
    extras, buildings, ground = state.extras, state.assessment.buildings, state.assessment.coverage
    if scenes:  # a drawn area may be widened again
        ground = ground.union(scenes.outline)
    place = LocationHint(ground, [buildings.grid.crs])
    readers: dict[str, Callable[[Sequence[str]], tuple[Any, list[Notice]]]] = {
        "areas": lambda given: read_areas(given, place, files.areas_layer, crs),
        "population": lambda given: read_population(given, ground, files.population_column, crs),
        "facilities": lambda given: read_facilities(given, place, files.facility_name, crs=crs),
        "context": lambda given: read_context(given, place, crs),
        "logo": lambda given: (read_logo(Path(given[0])), []),
    }
    changes: dict[str, Any] = {"area_name": None, "area_code": None} if files.areas else {}
    changes |= files.model_dump(include=set(TEXTS), exclude_none=True)
    notices = dict(extras.notices)
    for name, read in readers.items():
        if given := listed(getattr(files, name)):
            changes[name], notices[name] = None, []
            is_removed = given[0].lower() == REMOVE
            if name == "population":
                column = not is_removed and population_column(buildings.frame, given[0])
                source = column or ", ".join(Path(file).name for file in given)
                changes["population_source"] = None if is_removed else source
                if column:
                    continue
            if not is_removed:
                changes[name], notices[name] = read(given)
    extras = replace(extras, notices=notices, **changes)

    for choice, kind in CHOICES.items():
        if getattr(files, choice) and not getattr(files, kind):
            cause = f"is missing, though --{choice.replace('_', '-')} is given"
            raise InputError(f"--{kind}", cause, "Give the file too")
    if extras.areas is not None:
        area_columns(extras.areas, extras.area_name, extras.area_code)
    elif files.area_name or files.area_code:
        raise InputError("--areas", "is missing, though its columns are named", "Give the file too")
    if changes:
        state.put("extras", extras)
