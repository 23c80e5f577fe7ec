"""Addresses: fetching from them, and keeping their secrets."""

import hashlib
import os
import ssl
import urllib.request
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import numpy as np
import truststore
import urllib3
from urllib3 import Retry

from tiles.errors import InputError

HTTP_TIMEOUT_S = 30
HTTP_RETRIES = 3
MOST_ANSWER_BYTES = 2**28
USER_AGENT = "damagemap (building damage mapping)"
RETRIES = Retry(
    total=None,
    connect=0,  # a machine that is offline is told so at once
    read=HTTP_RETRIES,
    status=HTTP_RETRIES,
    other=HTTP_RETRIES,  # such as a fault of TLS
    redirect=5,
    status_forcelist=(429, 500, 502, 503, 504),
    allowed_methods=None,
    backoff_factor=0.5,
    raise_on_status=False,
    retry_after_max=120,
)


class OfflineError(OSError):
    """No connection came about."""


class UntrustedError(OSError):
    """The server's certificate is not trusted."""


class StatusError(OSError):
    """The server answered with an error."""

    def __init__(self, status: int) -> None:
        super().__init__(f"the server answered with status {status}")
        self.status = status


def is_url(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


VERSION_KEYS = ("v", "version", "versionid", "rev", "revision", "generation", "date")
STAMP_BYTES = 2**14


def without_secrets(location: str) -> str:
    """Drop a signed URL's token and password, which must reach no message or record."""
    if not is_url(location):
        return location
    parts = urlsplit(location)
    query = urlencode([(k, v) for k, v in parse_qsl(parts.query) if k.lower() in VERSION_KEYS])
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query=query, fragment="").geturl()


def suffix_of(location: str) -> str:
    return PurePosixPath(urlsplit(location).path if is_url(location) else location).suffix.lower()


def as_https(href: str) -> str:
    """Return a public bucket's own address, for an `s3://` or `gs://` one."""
    parts = urlsplit(href)
    if parts.scheme == "s3":
        endpoint = os.environ.get("AWS_ENDPOINT_URL")
        bucket = (
            f"{endpoint}/{parts.netloc}" if endpoint else f"https://{parts.netloc}.s3.amazonaws.com"
        )
        return bucket + parts.path
    if parts.scheme == "gs":
        return f"https://storage.googleapis.com/{parts.netloc}{parts.path}"
    return href


def fetch(
    url: str,
    span: range | None = None,
    *,
    body: bytes | None = None,
    headers: Mapping[str, str] | None = None,
    timeout_s: float = HTTP_TIMEOUT_S,
    retries: Retry = RETRIES,
) -> tuple[bytes, Any]:
    """Return the bytes, or those of `span`, and the headers. Faults that may pass are retried."""
    if not is_url(url):
        raise OSError("it is no http or https address")
    sent = {"User-Agent": USER_AGENT, **(headers or {})}
    if span:
        sent["Range"] = f"bytes={span.start}-{span.stop - 1}"
    if body:
        sent.setdefault("Content-Type", "application/x-www-form-urlencoded")
    options: Any = {"body": body, "headers": sent, "timeout": timeout_s, "preload_content": False}
    method = "POST" if body else "GET"
    try:
        while True:
            with _pool(url).request(method, url, retries=retries, **options) as response:
                try:
                    return _content(response, span), response.headers
                except urllib3.exceptions.HTTPError as error:  # urllib3 retries only the headers
                    retries = retries.increment(method, url, error=error)
            retries.sleep()
    except urllib3.exceptions.HTTPError as error:
        raise _named(getattr(error, "reason", error)) from None  # its text holds the secrets


def _pool(url: str) -> urllib3.PoolManager:
    """Return a pool that uses this machine's proxy, and trusts what this machine trusts."""
    parts, context = urlsplit(url), truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    proxy = urllib.request.getproxies().get(parts.scheme)
    if not proxy or urllib.request.proxy_bypass(parts.netloc):
        return urllib3.PoolManager(ssl_context=context)
    login = urllib3.make_headers(proxy_basic_auth=urllib3.util.parse_url(proxy).auth)
    return urllib3.ProxyManager(proxy, proxy_headers=login, ssl_context=context)


def _content(response: urllib3.BaseHTTPResponse, span: range | None) -> bytes:
    if response.status >= 300:
        raise StatusError(response.status)
    if span and span.start and response.status != 206:
        raise OSError("the server does not send parts of files")
    most, content = len(span) if span else MOST_ANSWER_BYTES, bytearray()
    while len(content) < most and (part := response.read(min(most - len(content), 2**20))):
        content += part
    if len(content) == MOST_ANSWER_BYTES:
        raise OSError(f"the answer is over {MOST_ANSWER_BYTES >> 20} MB")
    return bytes(content)


def _named(reason: Exception) -> OSError:
    """Turn urllib3's last fault into an error that says what kind it is."""
    cause = next(iter(reason.args), None)
    if isinstance(cause, ssl.SSLCertVerificationError):
        return UntrustedError(
            f"its certificate is not trusted: {getattr(cause, 'verify_message', cause)}"
        )
    if isinstance(reason, urllib3.exceptions.ConnectTimeoutError | urllib3.exceptions.ProxyError):
        return OfflineError(str(reason.__cause__ or "no connection came about"))
    if isinstance(reason, urllib3.exceptions.SSLError):
        return OSError(f"the secure connection failed: {cause}")
    is_slow = isinstance(reason, urllib3.exceptions.ReadTimeoutError)
    return OSError("it timed out" if is_slow else "the connection was dropped")


def remote_stamp(url: str) -> str:
    """Return a text that changes when the file at this address does."""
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
    version = f"{headers.get('ETag')}-{headers.get('Last-Modified')}"
    return f"{without_secrets(url)}-{size}-{version}-{digest}"


def exists(location: str) -> bool:
    if not is_url(location):
        return Path(location).exists()
    try:
        fetch(location, range(1))
    except StatusError as error:
        return error.status not in (403, 404)  # a bucket answers 403 for what it lacks
    except OSError:
        pass  # reading it will name the fault
    return True


def download(url: str, folder: Path) -> Path:
    path = folder / f"download{suffix_of(url)}"
    try:
        path.write_bytes(fetch(url)[0])
    except OSError as error:
        fix = "Check the address"
        raise InputError(without_secrets(url), f"cannot be read ({error})", fix) from error
    return path
