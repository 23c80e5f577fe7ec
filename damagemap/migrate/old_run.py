"""The files of a run folder of format 1, 2 or 3."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import geopandas as gpd

from damagemap.core.config_files import read_versioned
from damagemap.inputs.files import Inputs
from damagemap.inputs.vectors.formats import open_layers
from damagemap.outputs.record import RUN_FORMAT
from damagemap.store.folder import GEOPACKAGE, RECORD
from damagemap.store.spec import StoredInputs
from tiles.errors import InputError

PROJECT_FILE = "project.json"


@dataclass(frozen=True)
class OldRun:
    folder: Path

    @cached_property
    def record(self) -> dict[str, Any]:
        """The content of run.json; empty for a project that was never mapped."""
        return read_versioned(self.folder / RECORD, RUN_FORMAT)

    @cached_property
    def project(self) -> dict[str, Any]:
        return read_versioned(self.folder / PROJECT_FILE, 1)

    @property
    def format(self) -> int:
        return int(self.record.get("format_version", 0))

    def inputs(self, stored: dict[str, Any] | None = None) -> Inputs:
        """Return the run's inputs, or other stored ones, with the paths that they have now."""
        given = stored or (self.record or self.project)["inputs"]
        return StoredInputs(given=given, home=self.record.get("home")).resolved(
            self.folder.resolve()
        )

    def layer(self, name: str) -> gpd.GeoDataFrame:
        with open_layers(self.folder / GEOPACKAGE) as layers:
            for layer in layers:
                if layer.name == name:
                    return layer.load(None).reset_index(drop=True)
        cause = f"has lost its layer {name!r}"
        raise InputError(self.folder / GEOPACKAGE, cause, "Run the map again")
