"""A finished run, as the Python API returns it."""

import html
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import geopandas as gpd

from damagemap.results.snapshot import Snapshot
from damagemap.results.store.folder import REPORT
from damagemap.run.migrate.runs import open_store


@dataclass(frozen=True)
class Run:
    """A finished run: its folder, and `record`, the content of its run.json."""

    folder: Path
    record: dict[str, Any]

    def __fspath__(self) -> str:
        """Let a run stand wherever its folder can."""
        return str(self.folder)

    @property
    def counts(self) -> dict[str, int]:
        """Buildings by status: damaged, uncertain, not_damaged and not_assessed."""
        return dict(self.record["counts"])

    @property
    def warnings(self) -> list[str]:
        return list(self.record["warnings"])

    @property
    def estimate(self) -> dict[str, Any]:
        """All damaged buildings: `count`, `low`, `high` (None without a bound) and `basis`."""
        return dict(self.record["estimate"])

    def buildings(self) -> gpd.GeoDataFrame:
        """Return the `buildings` layer, as damage.gpkg has it."""
        view = Snapshot.of(open_store(self.folder).read())
        return view.summary.buildings.reset_index(drop=True)

    def _repr_html_(self) -> str:
        """Show the report in a notebook. The frame keeps its styles to itself."""
        page = html.escape((self.folder / REPORT).read_text(encoding="utf-8"))
        style = "width: 100%; height: 720px; border: 0"
        return f'<iframe sandbox srcdoc="{page}" style="{style}"></iframe>'
