"""report.html: one page that needs no network, for a reader who knows nothing of the method."""

from contextlib import closing
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np

from damagemap.core.notices import Audience
from damagemap.core.status import Status, Symbol
from damagemap.outputs.captions import Captions
from damagemap.outputs.evidence_files import field_check_table
from damagemap.outputs.maps.atlas import Atlas
from damagemap.outputs.maps.frames import (
    NEIGHBOURHOOD_M,
    hotspots,
)
from damagemap.outputs.maps.pictures import building_picture
from damagemap.outputs.pages import data_url, write_page
from damagemap.results.store.scenes import Scenes
from damagemap.results.summary import Summary
from tiles.mosaic import Mosaic

LISTED_SQUARES, LISTED_AREAS = 20, 300
EXAMPLE_RANKS = {
    Status.DAMAGED: (0.9, 0.1),
    Status.UNCERTAIN: (0.9, 0.4),
    Status.NOT_DAMAGED: (0.95, 0.4),
}
EXAMPLE_PX = 220
MAP_PX, MAP_ASPECT = 1200, 1.5
LISTED_HOTSPOTS = 5
QUICKLY_READ_PX = 2**23  # of a larger scene, only the sheet shows the imagery under the overview


def write_report(path: Path, summary: Summary, scenes: Scenes | None) -> None:
    """Write the report, in the run's language."""
    captions, shown = Captions(summary), summary.shown
    spots = hotspots(shown, LISTED_HOTSPOTS, shown.in_area, NEIGHBOURHOOD_M)
    with closing(Atlas(captions, scenes, QUICKLY_READ_PX)) as atlas:
        maps = {"of_buildings": atlas.buildings(MAP_PX, MAP_ASPECT, spots=spots)}
        maps["of_areas"], close_ups = atlas.areas(MAP_PX, MAP_ASPECT), atlas.close_ups(1)
    write_page(
        path,
        "report.html",
        captions,
        today=str(date.today()),
        spots=spots,
        spot_m=NEIGHBOURHOOD_M,
        listed_areas=LISTED_AREAS if summary.own_areas else LISTED_SQUARES,
        examples=_examples(summary, scenes) if scenes else None,
        field_check=field_check_table(shown).to_dict("records"),
        conflicts=int(shown.labels.conflicts.sum()),
        notes=[n for n in summary.notices if n.audience is Audience.ANALYST],
        close_ups=close_ups,
        **maps,
    )


def _examples(summary: Summary, scenes: Scenes) -> list[dict[str, Any]]:
    """Picture a few of the model's verdicts, at fixed ranks so that they do not flatter it."""
    shown = summary.shown
    verdicts, symbols, rows = shown.verdicts, shown.symbols, []
    can_be_shown = np.isin(shown.imagery_version, [summary.spec.imagery_version, *scenes.earlier])
    for verdict, ranks in EXAMPLE_RANKS.items():
        judged = np.flatnonzero((verdicts == verdict) & shown.decided_by_model & can_be_shown)
        ordered = judged[np.argsort(shown.probability[judged])]
        if len(ordered):
            rows += list(dict.fromkeys(ordered[int(rank * len(ordered))] for rank in ranks))
    examples = []
    for row in rows:
        example = {
            "grade": Symbol(symbols[row]).key,
            "probability": shown.final_probability()[row],
            "lonlat": shown.buildings.lonlat[row],
        }
        dates = {"before": scenes.pair.pre, "after": scenes.after(shown.imagery_version[row])}
        for name, scene in dates.items():
            if scene:
                with closing(Mosaic(scene)) as mosaic:
                    outline = shown.buildings.outlines[row]
                    picture = building_picture(mosaic, scenes.pair.grid, outline, EXAMPLE_PX)
                example[name] = data_url(picture)
        examples.append(example)
    return examples
