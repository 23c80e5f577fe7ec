"""`report`: write the outputs again."""

from pathlib import Path

from damagemap.outputs.areas import read_areas
from damagemap.outputs.publish import republish
from damagemap.run.damage_map import load_map
from damagemap.run.folder import Run, exclusive, open_run


def report(run: str | Path, areas: str | Path | None = None) -> Run:
    """Write the report and the area totals again. `areas` is kept for later reports."""
    folder = open_run(run).folder
    with exclusive(folder):
        damage_map = load_map(folder)
        return republish(folder, damage_map, read_areas(Path(areas), damage_map) if areas else None)
