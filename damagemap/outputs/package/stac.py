"""A run as a STAC item, so that catalogues can list it."""

import mimetypes
import re
from collections.abc import Mapping
from datetime import UTC, date, datetime
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any

import shapely

from damagemap.core.fingerprints import fingerprint
from damagemap.outputs.metadata import metadata_of
from damagemap.results.summary import Summary
from tiles.grid import wrapped

if TYPE_CHECKING:
    import pystac

MEDIA_TYPES = {
    ".gpkg": "application/geopackage+sqlite3",
    ".tif": "image/tiff; application=geotiff; profile=cloud-optimized",
    ".csv": "text/csv",
}
MOST_CORNERS = 2000
FIRST_SHARP_IMAGERY = "1999-09-24"  # no civil satellite showed single buildings before


def stac_item(
    summary: Summary, assets: Mapping[str, str], terms: str, name: str | None = None
) -> "pystac.Item":
    """Describe the run. `assets` gives each file's title by its address, relative to the item.

    `terms` is the address of a file that states the licence.
    """
    import pystac

    texts, metadata, coverage = summary.state.texts, metadata_of(summary), summary.shown.coverage
    if shapely.get_num_coordinates(coverage) > MOST_CORNERS:
        coverage = coverage.convex_hull
    # GeoJSON cuts a shape in two at 180°.
    halves = [shapely.clip_by_rect(coverage, west, -90, west + 360, 90) for west in (-180, 180)]
    halves[1] = shapely.transform(halves[1], lambda xy: xy - (360, 0))
    outline = shapely.orient_polygons(shapely.union_all(halves))
    licence = spdx_id(texts["licence"] or "")
    properties = {
        "title": metadata["TITLE"],
        "description": f"{metadata['ESTIMATE']} {metadata['CAVEAT']}",
        "license": licence or "other",
        "damagemap:imagery_licence": texts["licence"],
        "damagemap:event_id": texts["event_id"],
        "damagemap:event_date": texts["event_date"],
        "damagemap:version": summary.spec.version,
        "damagemap:counts": summary.figures.counts,
        "damagemap:estimate_by_grade": summary.figures.model_dump()["grade_ranges"],
        "damagemap:estimate": summary.figures.estimate.model_dump(),
        "providers": texts["organisation"]
        and [{"name": texts["organisation"], "roles": ["producer"]}],
    }
    if summary.figures.only_ranks or not summary.shown.diagnostics.has_model:
        del properties["damagemap:estimate"]
    # Undated imagery was taken between the event and today.
    first, last = _at(texts["event_date"] or FIRST_SHARP_IMAGERY), _at(str(date.today()))
    span: dict[str, Any] = (
        {} if summary.last_day else {"start_datetime": first, "end_datetime": last}
    )
    item = pystac.Item(
        name or f"damagemap-{fingerprint(summary.spec.fingerprints)[:10]}-v{summary.spec.version}",
        shapely.geometry.mapping(outline),
        wrapped(shapely.bounds(coverage).reshape(2, 2)).ravel().tolist(),
        _at(summary.last_day) if summary.last_day else None,
        {key: value for key, value in properties.items() if value},
        **span,
    )
    if not licence:  # without a link, "other" would mean private
        stated = re.search(r"https?://\S+", texts["licence"] or "")
        item.add_link(
            pystac.Link("license", stated[0] if stated else terms, title=texts["licence"])
        )
    for href, title in assets.items():
        file = PurePosixPath(href)
        kind = MEDIA_TYPES.get(file.suffix) or mimetypes.guess_type(href)[0]
        role = "data" if file.suffix in MEDIA_TYPES else "overview"
        item.add_asset(file.name, pystac.Asset(href, title, media_type=kind, roles=[role]))
    return item


def spdx_id(licence: str) -> str | None:
    """Return the SPDX id of an open licence that is written in one of its usual ways."""
    words = re.sub(r"[\s_-]+", "-", licence.strip().upper())
    if re.fullmatch(r"CC-BY(-NC)?(-SA|-ND)?-(2\.[05]|[134]\.0)", words):
        return words
    return {"CC0": "CC0-1.0", "ODBL": "ODbL-1.0"}.get(words.removesuffix("-1.0"))


def _at(day: str) -> datetime:
    return datetime.fromisoformat(day).replace(tzinfo=UTC)
