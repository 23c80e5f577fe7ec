"""`report`: write the outputs again."""

from pathlib import Path

from damagemap.core.settings import PUBLICATION_KEYS
from damagemap.inputs.files import Reading, Vectors
from damagemap.outputs.areas import read_areas
from damagemap.run.evidence.speaking import Speaker
from damagemap.run.folder import Run, open_run
from damagemap.session.open_run import OpenRun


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
    opened = OpenRun(open_run(run).folder)
    polygons = None
    if areas is not None:
        polygons = read_areas(areas, opened.assessment, (reading or Reading()).crs)
    texts = (title, event_id, organisation, credit, licence)
    opened.set_texts(Speaker(), dict(zip(PUBLICATION_KEYS, texts, strict=True)))
    return opened.publish(polygons)
