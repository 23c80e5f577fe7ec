"""The services' addresses, and their answers: whole, or a named cause."""

import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import shapely

from tiles.errors import InputError
from tiles.remote import OfflineError, UntrustedError, fetch, without_secrets

ADDRESSES = {
    # The API serves Maxar, Vantor and OpenAerialMap; Vantor's own catalog may be ahead of it.
    "DAMAGEMAP_STAC_URL": "https://api.imagery.hotosm.org/stac https://vantor-opendata.s3.amazonaws.com/events/catalog.json",
    "DAMAGEMAP_OVERTURE_URL": "https://stac.overturemaps.org/catalog.json",
    "DAMAGEMAP_OVERPASS_URL": "https://overpass-api.de/api/interpreter",
}


def address(variable: str) -> str:
    return os.environ.get(variable) or ADDRESSES[variable]


@contextmanager
def asking(url: str) -> Iterator[None]:
    """Turn any fault of a request, or of its answer, into one clear error."""
    try:
        yield
    except InputError:
        raise
    except OfflineError as error:
        cause = f"cannot be reached, so this machine may be offline ({error})"
        raise InputError(
            without_secrets(url), cause, "Connect it, or give files instead"
        ) from error
    except UntrustedError as error:
        fix = "If your network inspects traffic, add its certificate to this machine's trusted ones"
        raise InputError(without_secrets(url), str(error), fix) from error
    except OSError as error:
        cause, fix = f"did not answer in full ({error})", "Try again later; what was saved is kept"
        raise InputError(without_secrets(url), cause, fix) from error
    except (ValueError, KeyError, TypeError, AttributeError, shapely.errors.ShapelyError) as error:
        cause = f"gave an answer that is cut short or not as expected ({error!r:.120})"
        raise InputError(
            without_secrets(url), cause, "Try again later, and check the service's address"
        ) from error


def ask_json(url: str, **options: Any) -> dict[str, Any]:
    with asking(url):
        return dict(json.loads(fetch(url, **options)[0]))


def boxes_of(area: Any) -> list[tuple[float, ...]]:
    """Return west, south, east and north around each part of an area, split at 180°."""
    boxes: list[tuple[float, ...]] = []
    for part in shapely.get_parts(shapely.union_all(shapely.envelope(shapely.get_parts(area)))):
        west, south, east, north = part.bounds
        if west < 180:
            boxes.append((west, south, min(east, 180), north))
        if east > 180:
            boxes.append((max(west, 180) - 360, south, east - 360, north))
    return boxes


class RemoteFile(io.RawIOBase):
    """A file on a server, of which only the parts that are read are transferred."""

    def __init__(self, url: str) -> None:
        self._url, self._at = url, 0
        self._size = int(fetch(url, range(1))[1]["Content-Range"].rpartition("/")[2])

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def read(self, size: int = -1) -> bytes:
        span = range(self._at, self._size if size < 0 else min(self._at + size, self._size))
        self._at = span.stop
        return fetch(self._url, span)[0] if span else b""
