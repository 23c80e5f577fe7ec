"""Ask each configured service one small question, to find one that has changed."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from damagemap.inputs.open_data.overpass import ask_overpass
from damagemap.inputs.open_data.overture import building_files, catalog_address
from damagemap.inputs.open_data.services import address, ask_json, asking
from damagemap.inputs.open_data.stac import catalog_addresses, search_address
from tiles.errors import InputError
from tiles.remote import RETRIES, without_secrets

SMALL_BOX = (2.2940, 48.8580, 2.2945, 48.8585)


def checked_services() -> list[dict[str, Any]]:
    """Return each service's name and address, whether it works, what it said, and its time."""
    questions: list[tuple[str, str, Callable[[str], str]]] = [
        *(("imagery", url, _ask_catalog) for url in catalog_addresses()),
        ("overture", catalog_address(), _ask_overture),
        ("osm", address("DAMAGEMAP_OVERPASS_URL"), _ask_overpass),
    ]
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda question: _checked(*question), questions))


def _checked(service: str, url: str, ask: Callable[[str], str]) -> dict[str, Any]:
    started = time.perf_counter()
    try:
        with asking(url):
            works, said = True, ask(url)
    except InputError as error:
        works, said = False, f"It {error.cause}. {error.fix}."
    seconds = round(time.perf_counter() - started, 1)
    return {
        "service": service,
        "url": without_secrets(url),
        "works": works,
        "said": said,
        "seconds": seconds,
    }


def _ask_catalog(url: str) -> str:
    root = ask_json(url)
    if search := search_address(root, url):
        if not all("assets" in item for item in ask_json(f"{search}?limit=1")["features"]):
            raise KeyError("assets")
        return "Its search answers."
    children = sum(link["rel"] in ("child", "item") for link in root["links"])
    if not children:
        raise KeyError("links")
    return f"Entries in its catalog: {children:,}."


def _ask_overture(url: str) -> str:
    release, files = building_files(url)
    return f"Files of buildings in release {release}: {len(files):,}."


def _ask_overpass(url: str) -> str:
    answer = ask_overpass(url, SMALL_BOX, None, RETRIES)
    if "remark" in answer:
        raise OSError(answer["remark"])
    return f"Buildings in a small box: {len(answer['elements'])}."
