"""`report`: write the outputs again."""

from pathlib import Path

from damagemap.core.settings import PUBLICATION_KEYS
from damagemap.inputs.files import Reading, Vectors
from damagemap.outputs.areas import read_areas
from damagemap.outputs.publish import republish
from damagemap.run.describe import with_publication
from damagemap.run.folder import Run, exclusive, open_run
from damagemap.run.layers import load_map


def report(
    run: str | Path,
    areas: Vectors = None,
    *,
    title: str | None = None,
    event_id: str | None = None,
    organisation: str | None = None,
    credit: str | None = None,
    licence: str | None = None,
    reading: Reading | None = None,
) -> Run:
    """Write the outputs again. `areas`, the polygons to total by, and the texts are kept."""
    folder = open_run(run).folder
    texts = dict(
        zip(PUBLICATION_KEYS, (title, event_id, organisation, credit, licence), strict=True)
    )
    with exclusive(folder):
        damage_map = with_publication(load_map(folder), texts)
        polygons = (
            None if areas is None else read_areas(areas, damage_map, (reading or Reading()).crs)
        )
        return republish(folder, damage_map, polygons)
