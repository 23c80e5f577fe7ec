"""The STAC items over an area, from an API or a static catalog."""

import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from typing import Any, NamedTuple
from urllib.parse import urlencode, urljoin

import shapely

from damagemap.inputs.open_data.services import address, ask_json, asking, boxes_of
from tiles.discovery import item_date
from tiles.grid import LONLAT, reproject
from tiles.remote import as_https

DAYS_BEFORE, DAYS_AFTER = 5 * 365, 180
MOST_DOCUMENTS = 20_000
AT_ONCE = 8


class Listed(NamedTuple):
    item: dict[str, Any]
    location: str  # which its relative addresses start from
    outline: Any


def search_items(area: Any, event_day: date) -> list[Listed]:
    found: dict[str, Listed] = {}
    for url in address("DAMAGEMAP_STAC_URL").split():
        with asking(url):
            root = ask_json(url)
            search = next((link for link in root["links"] if link["rel"] == "search"), None)
            if search:
                items = [
                    each
                    for box in boxes_of(area)
                    for each in _searched(urljoin(url, search["href"]), box, event_day)
                ]
            else:
                items = list(_walked(root, url, area))
            for item, location in items:
                visual = item.get("assets", {}).get("visual")
                outline = reproject(
                    shapely.make_valid(shapely.geometry.shape(item["geometry"])), LONLAT, LONLAT
                )
                if visual and item_date(item) and outline.intersection(area).area:
                    found.setdefault(
                        urljoin(location, as_https(visual["href"])), Listed(item, location, outline)
                    )
    return [found[href] for href in sorted(found)]


def _searched(
    url: str, box: Sequence[float], event_day: date
) -> Iterator[tuple[dict[str, Any], str]]:
    """There is no count to check against, so the last page is the one without a `next` link."""
    start = event_day - timedelta(DAYS_BEFORE)
    end = event_day + timedelta(DAYS_AFTER)
    query: dict[str, Any] = {
        "bbox": list(box),
        "datetime": f"{start}T00:00:00Z/{end}T23:59:59Z",
        "limit": 100,
    }
    link: dict[str, Any] | None = {
        "href": f"{url}?{urlencode(query | {'bbox': ','.join(map(str, box))})}"
    }
    followed: list[dict[str, Any]] = []
    while link:
        if link in followed or len(followed) > MOST_DOCUMENTS:
            raise OSError("its pages never end")
        followed.append(link)
        here = urljoin(url, link["href"])
        if link.get("method") == "POST":
            body = (query if link.get("merge") else {}) | link.get("body", {})
            page = ask_json(
                here, body=json.dumps(body).encode(), headers={"Content-Type": "application/json"}
            )
        else:
            page = ask_json(here)
        for item in page["features"]:
            yield (
                item,
                next(
                    (each["href"] for each in item.get("links", ()) if each["rel"] == "self"), here
                ),
            )
        link = next((each for each in page.get("links", ()) if each["rel"] == "next"), None)


def _walked(root: dict[str, Any], url: str, area: Any) -> Iterator[tuple[dict[str, Any], str]]:
    level, seen = [(root, url)], {url}
    with ThreadPoolExecutor(AT_ONCE) as pool:
        while level:
            yield from (each for each in level if each[0].get("type") == "Feature")
            linked = {
                urljoin(location, link["href"])
                for document, location in level
                for link in document.get("links", ())
                if link["rel"] in ("child", "item") and _may_touch(document, area)
            }
            fresh = sorted(linked - seen)
            seen |= linked
            if len(seen) > MOST_DOCUMENTS:
                raise OSError(f"it has over {MOST_DOCUMENTS:,} documents here")
            level = list(zip(pool.map(ask_json, fresh), fresh, strict=True))


def _may_touch(catalog: dict[str, Any], area: Any) -> bool:
    boxes = catalog.get("extent", {}).get("spatial", {}).get("bbox")
    if not boxes or any(len(box) != 4 or box[0] > box[2] for box in boxes):
        return True
    return any(
        shapely.box(*box).intersects(shapely.box(*own)) for box in boxes for own in boxes_of(area)
    )
