"""Addresses: fetching from them, and keeping their secrets."""

import hashlib
import http.client
import math
import os
import time
import urllib.error
import urllib.request
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import numpy as np

from tiles.errors import InputError

HTTP_TIMEOUT_S = 30
HTTP_RETRIES = 3
BUSY_PAUSE_S = 30  # what Overpass asks for after a 429
MOST_ANSWER_BYTES = 2**28
USER_AGENT = "damagemap (building damage mapping)"


def is_url(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


VERSION_KEYS = ("v", "version", "versionid", "rev", "revision", "generation", "date")
STAMP_BYTES = 2**14


def without_secrets(location: str) -> str:
    """A signed URL's token and password must not reach messages, records or reports."""
    if not is_url(location):
        return location
    parts = urlsplit(location)
    query = urlencode([(k, v) for k, v in parse_qsl(parts.query) if k.lower() in VERSION_KEYS])
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query=query, fragment="").geturl()


def suffix_of(location: str) -> str:
    return PurePosixPath(urlsplit(location).path if is_url(location) else location).suffix.lower()


def as_https(href: str) -> str:
    """A public bucket's own address, for an `s3://` or `gs://` one."""
    parts = urlsplit(href)
    if parts.scheme == "s3":
        endpoint = os.environ.get("AWS_ENDPOINT_URL")
        bucket = (
            f"{endpoint}/{parts.netloc}" if endpoint else f"https://{parts.netloc}.s3.amazonaws.com"
        )
        return bucket + parts.path
    return (
        f"https://storage.googleapis.com/{parts.netloc}{parts.path}"
        if parts.scheme == "gs"
        else href
    )


def fetch(
    url: str,
    span: range | None = None,
    *,
    body: bytes | None = None,
    headers: Mapping[str, str] | None = None,
    timeout_s: float = HTTP_TIMEOUT_S,
) -> tuple[bytes, Any]:
    """The bytes, or those of `span`, and the headers. Faults that may pass are tried again."""
    if not is_url(url):
        raise OSError("it is no http or https address")
    sent = {"User-Agent": USER_AGENT, **(headers or {})}
    if span:
        sent["Range"] = f"bytes={span.start}-{span.stop - 1}"
    for left in range(HTTP_RETRIES, -1, -1):
        try:
            with urllib.request.urlopen(
                urllib.request.Request(url, body, sent), timeout=timeout_s
            ) as response:
                return _whole_answer(response, span), response.headers
        except (OSError, http.client.HTTPException) as error:
            pause_s = _pause_after(error)
            if not left or pause_s is None:
                raise (
                    error if isinstance(error, OSError) else OSError("the connection was dropped")
                ) from None
        time.sleep(pause_s)
    raise AssertionError


def _whole_answer(response: Any, span: range | None) -> bytes:
    if span and span.start and response.status != 206:
        raise OSError("the server does not send parts of files")
    content: bytes = response.read(len(span) if span else MOST_ANSWER_BYTES)
    if len(content) == MOST_ANSWER_BYTES:
        raise OSError(f"the answer is over {MOST_ANSWER_BYTES >> 20} MB")
    if response.length and len(content) < (len(span) if span else math.inf):
        raise OSError("the connection was dropped")
    return content


def _pause_after(error: Exception) -> float | None:
    """None where trying again is of no use."""
    if is_offline(error):
        return None
    if not isinstance(error, urllib.error.HTTPError):
        return 0.5
    if error.code == 429:
        asked = error.headers.get("Retry-After", "")
        return min(int(asked), 4 * BUSY_PAUSE_S) if asked.isdecimal() else BUSY_PAUSE_S
    return 0.5 if error.code >= 500 else None


def is_offline(error: Exception) -> bool:
    """Whether no connection came about."""
    reason = getattr(error, "reason", None)
    return isinstance(reason, OSError) and not isinstance(
        reason, ConnectionResetError | BrokenPipeError
    )


def remote_stamp(url: str) -> str:
    """Changes when the file behind the address does: its tags, size and a few of its parts."""
    try:
        head, headers = fetch(url, range(STAMP_BYTES))
        size = int(
            headers.get("Content-Range", "").rpartition("/")[2] or headers.get("Content-Length", 0)
        )
        starts = () if headers.get("ETag") else np.linspace(0, size, 6)[1:-1].astype(int)
        parts = [fetch(url, range(start, start + STAMP_BYTES))[0] for start in starts]
    except (OSError, ValueError) as error:
        fix = "Check the address and the connection, or download the file"
        raise InputError(without_secrets(url), f"cannot be read ({error})", fix) from error
    digest = hashlib.sha256(b"".join([head, *parts])).hexdigest()[:16]
    return (
        f"{without_secrets(url)}-{size}-{headers.get('ETag')}-{headers.get('Last-Modified')}"
        f"-{digest}"
    )


def exists(location: str) -> bool:
    if not is_url(location):
        return Path(location).exists()
    try:
        fetch(location, range(1))
    except urllib.error.HTTPError as error:
        return error.code not in (403, 404)  # a bucket answers 403 for what it lacks
    except OSError:
        pass  # reading it will name the fault
    return True


def download(url: str, folder: Path) -> Path:
    path = folder / f"download{suffix_of(url)}"
    try:
        path.write_bytes(fetch(url)[0])
    except OSError as error:
        raise InputError(
            without_secrets(url), f"cannot be read ({error})", "Check the address"
        ) from error
    return path
