"""Addresses: fetching from them, and keeping their secrets."""

import hashlib
import os
import time
import urllib.error
import urllib.request
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import numpy as np

from tiles.errors import InputError

HTTP_TIMEOUT_S = 30
HTTP_RETRIES = 3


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


def fetch(url: str, span: range | None = None, most_bytes: int = 2**28) -> tuple[bytes, Any]:
    """The bytes, or those of `span`, and the headers. Server faults are tried again."""
    headers = {"Range": f"bytes={span.start}-{span.stop - 1}"} if span else {}
    for left in range(HTTP_RETRIES, -1, -1):
        try:
            request = urllib.request.Request(url, headers=headers)
            with urllib.request.urlopen(request, timeout=HTTP_TIMEOUT_S) as response:
                return response.read(len(span) if span else most_bytes), response.headers
        except OSError as error:
            if not left or (isinstance(error, urllib.error.HTTPError) and error.code < 500):
                raise
        time.sleep(0.5)
    raise AssertionError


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
    return f"{without_secrets(url)}-{size}-{headers.get('ETag')}-{headers.get('Last-Modified')}-{digest}"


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
