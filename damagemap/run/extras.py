"""What `report` was given: areas, people, facilities, context, a logo and a language."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import geopandas as gpd
import numpy as np
from affine import Affine
from pydantic import BaseModel, BeforeValidator, ConfigDict

from damagemap.core.config_files import Text
from damagemap.inputs.areas import area_columns, read_areas
from damagemap.inputs.buildings import Buildings
from damagemap.inputs.context import read_context, read_logo
from damagemap.inputs.facilities import read_facilities
from damagemap.inputs.files import Files, listed
from damagemap.inputs.population import PopulationGrid, population_column, read_population
from damagemap.inputs.vectors.layers import LocationHint
from damagemap.run.folder import EXTRAS, read_versioned
from damagemap.run.old_formats import old_areas
from tiles.errors import InputError

EXTRAS_FORMAT = 1
INDEX = "extras.json"
LAYERS = ("areas", "facilities", "context")
TEXTS = ("area_name", "area_code", "population_source", "lang")
REMOVE = "none"
Language = Annotated[Literal["en", "fr", "es"], BeforeValidator(lambda text: str(text).lower())]


class ExtraFiles(BaseModel):
    """The flags of `report` that name extras. None keeps what the run has."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    areas: Files = None
    areas_layer: str | None = None
    area_name: str | None = None
    area_code: str | None = None
    population: Text | None = None
    facilities: Files = None
    context: Files = None
    logo: Text | None = None
    lang: Language | None = None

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


@dataclass(frozen=True, eq=False)
class Extras:
    """The extras themselves. They are copied into the run, so their files may go."""

    areas: gpd.GeoDataFrame | None = None
    area_name: str | None = None  # the user's choice of column
    area_code: str | None = None
    population: PopulationGrid | None = None
    population_source: str | None = None  # the raster's name; or else a column of the footprints
    facilities: gpd.GeoDataFrame | None = None
    context: gpd.GeoDataFrame | None = None
    logo: bytes | None = None
    lang: str = "en"


def with_files(
    extras: Extras, files: ExtraFiles, buildings: Buildings, ground: Any, crs: str | None
) -> Extras:
    """Read and check the given files, in place of earlier ones. The word "none" removes one.

    They are read for `ground`, an outline in longitude and latitude.
    """
    place = LocationHint(ground, [buildings.grid.crs])
    readers: dict[str, Callable[[Any], object]] = {
        "areas": lambda given: read_areas(listed(given), place, files.areas_layer, crs),
        "facilities": lambda given: read_facilities(listed(given), place, crs),
        "context": lambda given: read_context(listed(given), place, crs),
        "logo": lambda given: read_logo(Path(given)),
    }
    changes: dict[str, Any] = {"area_name": None, "area_code": None} if files.areas else {}
    changes |= files.model_dump(include=set(TEXTS), exclude_none=True)
    for name, read in readers.items():
        if given := getattr(files, name):
            changes[name] = None if str(given).lower() == REMOVE else read(given)
    if files.population:
        grid, source = _population(files.population, buildings, ground)
        changes |= {"population": grid, "population_source": source}
    extras = replace(extras, **changes)

    if files.areas_layer and not files.areas:
        raise InputError("--areas", "is missing, though its layer is named", "Give the file too")
    if extras.areas is not None:
        area_columns(extras.areas, extras.area_name, extras.area_code)
    elif files.area_name or files.area_code:
        raise InputError("--areas", "is missing, though its columns are named", "Give the file too")
    return extras


def save_extras(extras: Extras, draft: Path) -> None:
    """Write the extras. The index says which of the folder's files count."""
    folder = draft / EXTRAS
    folder.mkdir()
    layers = [name for name in LAYERS if getattr(extras, name) is not None]
    for name in layers:
        getattr(extras, name).to_parquet(folder / f"{name}.parquet")
    index = {name: getattr(extras, name) for name in TEXTS}
    index |= {"format_version": EXTRAS_FORMAT, "layers": layers, "logo": bool(extras.logo)}
    if grid := extras.population:
        np.savez_compressed(folder / "population.npz", people=grid.people)
        index["grid"] = {"transform": grid.transform[:6], "crs": grid.crs, "total": grid.total}
    if extras.logo:
        (folder / "logo.png").write_bytes(extras.logo)
    (folder / INDEX).write_text(json.dumps(index, indent=1), encoding="utf-8")


def load_extras(run_folder: Path) -> Extras:
    """Read a run's extras. Earlier releases kept only areas, in damage.gpkg."""
    folder = run_folder / EXTRAS
    if not (folder / INDEX).exists():
        areas = old_areas(run_folder)
        return Extras() if areas is None else Extras(areas, area_name="area")
    index = read_versioned(folder / INDEX, EXTRAS_FORMAT)
    try:
        values = {name: index[name] for name in TEXTS}
        for name in set(index["layers"]) & set(LAYERS):
            values[name] = gpd.read_parquet(folder / f"{name}.parquet")
        if grid := index.get("grid"):
            with np.load(folder / "population.npz") as file:
                place = Affine(*grid["transform"]), grid["crs"]
                values["population"] = PopulationGrid(file["people"], *place, grid["total"])
        if index["logo"]:
            values["logo"] = read_logo(folder / "logo.png")
    except (OSError, ValueError, KeyError) as error:
        fix = "Delete that folder, and give its files to `report` again"
        raise InputError(folder, "is damaged", fix) from error
    return Extras(**values)


def _population(
    given: str, buildings: Buildings, ground: Any
) -> tuple[PopulationGrid | None, str | None]:
    if given.lower() == REMOVE:
        return None, None
    if column := population_column(buildings.frame, given):
        return None, column
    return read_population(Path(given), ground), Path(given).name
