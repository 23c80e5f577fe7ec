"""The STAC items over an area, from APIs and static catalogs."""

import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import date, timedelta
from typing import Any, NamedTuple
from urllib.parse import urlencode, urljoin

import shapely
from pystac_client.stac_api_io import StacApiIO

from damagemap.inputs.open_data.services import address, ask_json, asking, boxes_of
from tiles.discovery import item_date
from tiles.errors import InputError
from tiles.grid import LONLAT, reproject
from tiles.remote import as_https

DAYS_BEFORE, DAYS_AFTER = 5 * 365, 180
MOST_DOCUMENTS = 20_000
AT_ONCE = 8
# OpenAerialMap calls the asset of these "visual" too.
NO_IMAGES = ("elevation", "dem", "dsm", "dtm", "sar", "radar", "lidar", "thermal", "pseudocolor")
Document = tuple[dict[str, Any], str]  # with the address that its relative ones start from


class Listed(NamedTuple):
    """An image in a catalog."""

    item: dict[str, Any]
    location: str  # which its relative addresses start from
    outline: Any


class Listing(NamedTuple):
    """What the catalogs answered. If there are faults, it is not all that they hold."""

    images: list[Listed]
    faults: list[InputError]


class Pages(StacApiIO):
    """pystac-client's paging, with damagemap's own retries, limits and errors."""

    def __init__(self, url: str) -> None:
        super().__init__()
        self._url = url
        self._asked: set[str] = set()

    def request(
        self,
        href: str,
        method: str | None = None,
        headers: dict[str, str] | None = None,
        parameters: dict[str, Any] | None = None,
    ) -> str:
        url = urljoin(self._url, href)
        body = json.dumps(parameters).encode() if method == "POST" else None
        if f"{url} {body!r}" in self._asked or len(self._asked) > MOST_DOCUMENTS:
            raise OSError("its pages never end")
        self._asked.add(f"{url} {body!r}")
        page = ask_json(
            url, body=body, headers={"Content-Type": "application/json", **(headers or {})}
        )
        if "features" not in page:  # pystac-client would take that for the last page
            raise KeyError("features")
        return json.dumps(page)


def catalog_addresses() -> list[str]:
    return address("DAMAGEMAP_STAC_URL").split()


def search_address(root: dict[str, Any], url: str) -> str | None:
    """Return where an API is searched; None for a static catalog."""
    links = (link for link in root["links"] if link["rel"] == "search")
    return next((urljoin(url, link["href"]) for link in links), None)


def search_items(area: Any, event_day: date) -> Listing:
    """Ask every catalog. One that fails, or a document of one, leaves the others' answers."""
    found: dict[str, Listed] = {}
    faults: list[InputError] = []
    for url in catalog_addresses():
        with _noting(url, faults):
            root = ask_json(url)
            search = search_address(root, url)
            items = (
                _searched(search, area, event_day) if search else _walked(root, url, area, faults)
            )
            for item, location in items:
                with _noting(location, faults):
                    if image := _as_image(item, location, area):
                        href = urljoin(location, as_https(item["assets"]["visual"]["href"]))
                        found.setdefault(href, image)
    return Listing([found[href] for href in sorted(found)], faults)


@contextmanager
def _noting(url: str, faults: list[InputError]) -> Iterator[None]:
    try:
        with asking(url):
            yield
    except InputError as error:
        faults.append(error)


def _as_image(item: dict[str, Any], location: str, area: Any) -> Listed | None:
    """Return the item, if it is a dated photograph of some of the area."""
    properties = item.get("properties") or {}
    product = str(properties.get("oam:product_type")).lower()
    is_radar = any(key.startswith("sar:") for key in properties)
    if product in NO_IMAGES or is_radar or not item.get("assets", {}).get("visual"):
        return None
    outline = reproject(
        shapely.make_valid(shapely.geometry.shape(item["geometry"])), LONLAT, LONLAT
    )
    is_wanted = item_date(item) and outline.intersection(area).area
    return Listed(item, location, outline) if is_wanted else None


def _searched(url: str, area: Any, event_day: date) -> Iterator[Document]:
    start, end = event_day - timedelta(DAYS_BEFORE), event_day + timedelta(DAYS_AFTER)
    for box in boxes_of(area):
        query = {"bbox": list(box), "datetime": f"{start}T00:00:00Z/{end}T23:59:59Z", "limit": 100}
        first = f"{url}?{urlencode(query | {'bbox': ','.join(map(str, box))})}"
        for page in Pages(url).get_pages(first, parameters=query):
            for item in page["features"]:
                own = (link["href"] for link in item.get("links", ()) if link["rel"] == "self")
                yield item, next(own, url)


def _walked(
    root: dict[str, Any], url: str, area: Any, faults: list[InputError]
) -> Iterator[Document]:
    """Walk through a static catalog, and gather the images of the box."""

    def opened(link: str) -> list[Document]:
        with _noting(link, faults):
            return [(ask_json(link), link)]
        return []

    level, seen = [(root, url)], {url}
    with ThreadPoolExecutor(AT_ONCE) as pool:
        while level:
            yield from (each for each in level if each[0].get("type") == "Feature")
            linked = {
                urljoin(location, link["href"])
                for document, location in level
                for link in document.get("links", ())
                if link["rel"] in ("child", "item") and _may_touch(document, boxes_of(area))
            }
            fresh = sorted(linked - seen)
            seen |= linked
            if len(seen) > MOST_DOCUMENTS:
                raise OSError(f"it has over {MOST_DOCUMENTS:,} documents here")
            level = [document for answer in pool.map(opened, fresh) for document in answer]


def _may_touch(catalog: dict[str, Any], wanted: Sequence[Sequence[float]]) -> bool:
    boxes = catalog.get("extent", {}).get("spatial", {}).get("bbox")
    if not boxes or any(len(box) != 4 or box[0] > box[2] for box in boxes):
        return True
    return any(shapely.box(*box).intersects(shapely.box(*own)) for box in boxes for own in wanted)
