"""A run as a STAC item, so that catalogues can list it."""

import mimetypes
from collections.abc import Mapping
from datetime import UTC, date, datetime
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

import shapely

from damagemap.core.fingerprints import fingerprint
from damagemap.outputs.captions import metadata_of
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


def stac_item(
    summary: Summary, assets: Mapping[str, str], name: str | None = None
) -> "pystac.Item":
    """Describe the run. `assets` gives each file's title by its address, relative to the item."""
    import pystac

    texts, metadata, coverage = summary.state.texts, metadata_of(summary), summary.shown.coverage
    if shapely.get_num_coordinates(coverage) > MOST_CORNERS:
        coverage = coverage.convex_hull
    # GeoJSON cuts a shape in two at 180°.
    halves = [shapely.clip_by_rect(coverage, west, -90, west + 360, 90) for west in (-180, 180)]
    halves[1] = shapely.transform(halves[1], lambda xy: xy - (360, 0))
    outline = shapely.orient_polygons(shapely.union_all(halves))
    properties = {
        "title": summary.title,
        "description": f"{metadata['ESTIMATE']} {metadata['CAVEAT']}",
        "license": "other",
        "damagemap:imagery_licence": texts["licence"],
        "damagemap:event_id": texts["event_id"],
        "damagemap:event_date": texts["event_date"],
        "damagemap:version": summary.spec.version,
        "damagemap:counts": summary.figures.counts,
        "damagemap:estimate": summary.figures.estimate.model_dump(),
        "providers": texts["organisation"]
        and [{"name": texts["organisation"], "roles": ["producer"]}],
    }
    if summary.figures.only_ranks or not summary.shown.diagnostics.has_model:
        del properties["damagemap:estimate"]
    item = pystac.Item(
        name or f"damagemap-{fingerprint(summary.spec.fingerprints)[:10]}-v{summary.spec.version}",
        shapely.geometry.mapping(outline),
        wrapped(shapely.bounds(coverage).reshape(2, 2)).ravel().tolist(),
        datetime.fromisoformat(summary.last_day or str(date.today())).replace(tzinfo=UTC),
        {key: value for key, value in properties.items() if value},
    )
    for href, title in assets.items():
        file = PurePosixPath(href)
        kind = MEDIA_TYPES.get(file.suffix) or mimetypes.guess_type(href)[0]
        role = "data" if file.suffix in MEDIA_TYPES else "overview"
        item.add_asset(file.name, pystac.Asset(href, title, media_type=kind, roles=[role]))
    return item
