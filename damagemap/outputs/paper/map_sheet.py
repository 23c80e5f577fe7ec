"""The map sheet. Page 1 is for a director, and the pages after it hold the rest."""

import io
from contextlib import closing
from pathlib import Path
from typing import Any

import pyproj
from PIL import Image, PngImagePlugin

from damagemap.outputs.captions import Captions
from damagemap.outputs.maps.atlas import Atlas
from damagemap.outputs.metadata import metadata_of
from damagemap.outputs.paper.typesetting import typeset
from damagemap.outputs.place_captions import PlaceCaptions
from damagemap.results.store.scenes import Scenes

MAP_PX, MAP_ASPECT, WIDE_ASPECT = 1500, 1.22, 1.9
CLOSE_UPS = 3


def write_sheet(
    path: Path, captions: Captions, scenes: Scenes | None, paper: str, *, per_area: bool
) -> None:
    """Write the sheet as a PDF, or its first page as a PNG. Without `scenes`, it has no imagery."""
    summary, is_png = captions.summary, path.suffix == ".png"
    areas = summary.areas.index[summary.areas["imaged_share"] > 0] if per_area else ()
    with closing(Atlas(captions, scenes)) as atlas:
        data = {
            "paper": paper,
            "front": _front(captions, atlas, None),
            "rest": None if is_png else _rest(captions, atlas),
            "areas": [_front(captions, atlas, area) for area in areas],
        }
    content = typeset("sheet.typ", captions, data, path.suffix)
    if not is_png:
        path.write_bytes(content)
        return
    tags = PngImagePlugin.PngInfo()
    for key, text in metadata_of(summary).items():
        tags.add_text(key, text)
    Image.open(io.BytesIO(content)).save(path, pnginfo=tags, compress_level=3)


def _front(captions: Captions, atlas: Atlas, area: int | None) -> dict[str, Any]:
    """Gather the one page about the event, or about an area."""
    _, summary = captions.words, captions.summary
    is_by_area = area is None and summary.own_areas and captions.has_count
    projection = _(
        "{what}: {which}.", what=_("Projection"), which=pyproj.CRS(summary.spec.grid.crs).name
    )
    return {
        "name": None if area is None else summary.areas["area"][area],
        "headline": captions.headline(area),
        "out_of": captions.out_of(area),
        "grades": captions.by_grade(area),
        "texts": list(
            filter(
                None,
                [
                    captions.people(area),
                    PlaceCaptions(captions).facilities_hit(area),
                    captions.note(),
                ],
            )
        ),
        "worst_hit": " ".join(PlaceCaptions(captions).worst_hit()[:1]) * is_by_area,
        "grounds": captions.grounds(area),
        "legend_title": _("Buildings, as the map shows them"),
        "legend": [(key, label, _.number(count)) for key, label, count in captions.legend(area)],
        "reasons": [(label, _.number(count)) for _key, label, count in captions.reasons(area)],
        "map": atlas.areas(MAP_PX, MAP_ASPECT)
        if is_by_area
        else atlas.buildings(MAP_PX, MAP_ASPECT, area),
        "is_by_area": is_by_area,
        "small_print": " ".join([captions.caveat(), *captions.source_lines(area), projection]),
    }


def _rest(captions: Captions, atlas: Atlas) -> dict[str, Any]:
    """Gather what follows the first page."""
    _, summary = captions.words, captions.summary
    places = PlaceCaptions(captions)
    has_areas = summary.own_areas and captions.has_count
    texts = {
        _("Since version {n}", n=summary.spec.version - 1): captions.changes()
        * (summary.spec.version > 1),
        _("Method and limits"): captions.method_lines(),
    }
    return {
        "tables": [*(places.area_tables() if summary.own_areas else ()), *places.facility_tables()],
        "map": atlas.buildings(MAP_PX, WIDE_ASPECT) if has_areas else None,
        "close_ups": atlas.close_ups(CLOSE_UPS),
        "close_ups_title": _("Worst-hit neighbourhoods"),
        "texts": [(title, lines) for title, lines in texts.items() if lines],
    }
