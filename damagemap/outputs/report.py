"""report.html: one page that needs no network, for a reader who knows nothing of the method."""

import base64
from contextlib import closing
from pathlib import Path, PurePosixPath
from typing import Any

import geopandas as gpd
import jinja2
import numpy as np

from damagemap.core.status import STATUSES, Status
from damagemap.outputs.pictures import building_picture
from damagemap.outputs.report_maps import close_up_map, close_up_window, overview_map
from damagemap.outputs.styles import COLOURS, LABELS
from damagemap.run.damage_map import DamageMap
from tiles.mosaic import Mosaic
from tiles.pair import ScenePair

LISTED_AREAS = 15
EXAMPLE_RANKS = {Status.DAMAGED: (0.95, 0.7, 0.4, 0.05), Status.NOT_DAMAGED: (0.95, 0.4)}
EXAMPLE_PX = 220
REASON_TEXTS = {
    "cloud": "hidden by cloud on one of the dates",
    "no_imagery": "not covered by the imagery of both dates",
    "outside_area": "outside the area chosen for mapping",
}
SOURCES = {
    "pre": "Imagery before",
    "post": "Imagery after",
    "footprints": "Building outlines",
    "marks": "Marks",
    "pairs": "Pairs",
}


def _data_url(image: bytes) -> str:
    kind = "png" if image.startswith(b"\x89PNG") else "jpeg"
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"


def _examples(damage_map: DamageMap, pair: ScenePair) -> list[dict[str, Any]]:
    """Taken at fixed ranks among the model's own verdicts, so that they do not flatter it."""
    verdicts, rows = damage_map.verdicts(), []
    for verdict, ranks in EXAMPLE_RANKS.items():
        judged = np.flatnonzero((verdicts == verdict) & (~damage_map.labels.known))
        ordered = judged[np.argsort(damage_map.probability[judged])]
        rows += list(
            dict.fromkeys(ordered[int(rank * len(ordered))] for rank in ranks if len(ordered))
        )
    examples = [
        {
            "status": Status(verdicts[row]).key,
            "probability": damage_map.probability[row],
            "lonlat": damage_map.buildings.lonlat[row],
        }
        for row in rows
    ]
    for name, scene in (("before", pair.pre), ("after", pair.post)):
        if scene:
            with closing(Mosaic(scene)) as mosaic:
                for example, row in zip(examples, rows, strict=True):
                    outline = damage_map.buildings.outlines[row]
                    example[name] = _data_url(
                        building_picture(mosaic, pair.grid, outline, EXAMPLE_PX)
                    )
    return examples


def write_report(
    path: Path, damage_map: DamageMap, totals: gpd.GeoDataFrame, pair: ScenePair | None, title: str
) -> None:
    window, close_up = close_up_window(damage_map) if pair else None, None
    if pair and window:
        with closing(Mosaic(pair.post)) as after:
            close_up = _data_url(close_up_map(damage_map, window, after))
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"number": "{:,.0f}".format, "percent": "{:.0%}".format}
    template = environment.from_string(
        Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
    )
    inputs = damage_map.record.inputs
    page = template.render(
        title=title,
        run=damage_map.record,
        colours=COLOURS,
        labels=LABELS,
        overview=_data_url(overview_map(damage_map, window)),
        close_up=close_up,
        areas=totals.head(LISTED_AREAS).to_dict("records"),
        other_areas=totals[LISTED_AREAS:][list(STATUSES)],
        examples=_examples(damage_map, pair) if pair else None,
        reasons=REASON_TEXTS,
        marked_damaged=int((damage_map.labels.values == Status.DAMAGED).sum()),
        sources={
            text: PurePosixPath(inputs[key].replace("\\", "/")).name
            for key, text in SOURCES.items()
            if key in inputs
        },
    )
    path.write_text(page, encoding="utf-8")
