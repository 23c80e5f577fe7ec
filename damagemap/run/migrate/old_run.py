"""The files of a run folder of an earlier release."""

import json
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import geopandas as gpd

from damagemap.core.config_files import read_versioned
from damagemap.inputs.files import Inputs
from damagemap.inputs.vectors.formats import open_layers
from damagemap.outputs.record import RUN_FORMAT
from damagemap.outputs.replacing import checksum
from damagemap.results.store.folder import (
    AUDIT_FILE,
    GEOPACKAGE,
    QGIS_PROJECT,
    RECORD,
    RESULTS,
    VIEWER_MARKS,
)
from damagemap.results.store.spec import StoredInputs
from tiles.errors import InputError

PROJECT_FILE = "project.json"
EDITABLE = (GEOPACKAGE, QGIS_PROJECT, VIEWER_MARKS, AUDIT_FILE)
WRITING_TIME_S = 60
PRIVATE_NOTICES = ("ordinary_marks", "dates_unread")  # they quote the values of users' columns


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

    @property
    def is_before_the_store(self) -> bool:
        """Whether run.json is the run itself. Another program's file of that name is not."""
        path = self.folder / RECORD
        is_ours = path.is_file() and b'"format_version"' in path.read_bytes()
        return (is_ours or (self.folder / GEOPACKAGE).exists()) and 0 < self.format < 4

    def unedited_checksums(self) -> list[str]:
        """Return those of the editable files, as written. Before format 3, only their age tells."""
        with suppress(OSError, ValueError, KeyError):
            return list(json.loads((self.folder / ".outputs.json").read_bytes())["checksums"])
        if "checksums" in self.record:
            return list(self.record["checksums"].values())
        written = (self.folder / RECORD).stat().st_mtime + WRITING_TIME_S if self.record else 0
        files = filter(Path.exists, (self.folder / name for name in EDITABLE))
        return [checksum(f) for f in files if f.name not in RESULTS or f.stat().st_mtime <= written]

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
