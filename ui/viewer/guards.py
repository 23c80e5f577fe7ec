"""Who may ask the server for what. Every request passes here, Gradio's own included."""

import base64
import ipaddress
import json
import re
import secrets
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from damagemap.commands.viewer import uploads

MAX_MESSAGE_BYTES = 2**20
UPLOAD, EVENT = "/gradio_api/upload", "/gradio_api/run/predict"
# Gradio has many more routes. Some serve files by path or fetch addresses; none of those is needed.
OPEN_ROUTES = re.compile(
    r"/(|config|server-id|fetch-progress|theme\.css|favicon\.ico|manifest\.json|(runs|viewer|assets|static|svelte)/.+"
    r"|gradio_api/(info|upload|upload_progress|run/predict|heartbeat/\w+))"
)
HEADERS = {
    "Content-Security-Policy": "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _refusal(status: int, text: str) -> Response:
    asking = {"WWW-Authenticate": 'Basic realm="damagemap", charset="UTF-8"'}
    return JSONResponse({"detail": text, "error": text}, status, asking if status == 401 else None)


class Guard:
    def __init__(self, app: ASGIApp, password: str | None, upload_folder: Path) -> None:
        self._app = app
        self._password = password
        self._uploads = upload_folder.resolve()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            if scope["type"] == "lifespan":
                await self._app(scope, receive, send)
            return
        request = Request(scope, receive)
        refusal = self._refuse_caller(request) or self._refuse_request(request)
        if not refusal and scope["path"] == EVENT:
            body = await request.body()
            refusal = self._refuse_event(body)
            receive = _replaying(body, receive)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        await (refusal or self._app)(scope, receive, send_with_headers)

    def _refuse_caller(self, request: Request) -> Response | None:
        headers = request.headers
        host = headers.get("host", "")
        # Without a password, a name that another site points at this machine must not work.
        if not self._password and not is_loopback(re.sub(r":\d+$", "", host).strip("[]")):
            return _refusal(403, "Open the viewer at 127.0.0.1 or localhost.")
        opens_page = request.method == "GET" and request.scope["path"] == "/"
        from_elsewhere = (
            headers.get("sec-fetch-site") in ("cross-site", "same-site") and not opens_page
        )
        if from_elsewhere or ("origin" in headers and urlsplit(headers["origin"]).netloc != host):
            return _refusal(403, "Requests from other sites are refused.")
        if self._password and not secrets.compare_digest(
            _password_of(request), self._password.encode()
        ):
            return _refusal(401, "Give the password; any user name will do.")
        return None

    def _refuse_request(self, request: Request) -> Response | None:
        path = request.scope["path"]
        if not OPEN_ROUTES.fullmatch(path):
            return _refusal(404, "There is no such page.")
        if path == UPLOAD:  # Gradio counts each file's bytes as they arrive
            return None
        limit = MAX_MESSAGE_BYTES
        if request.method == "PUT":
            limit = uploads.size_limit(is_scene=path.endswith("/post"))
        is_streamed = "transfer-encoding" in request.headers
        if is_streamed or int(request.headers.get("content-length", 0)) > limit:
            return _refusal(413, f"The limit is {limit >> 20:,} MB.")
        return None

    def _refuse_event(self, body: bytes) -> Response | None:
        """Gradio would fetch a "file" that is given as an address."""

        def check(members: dict[str, Any]) -> dict[str, Any]:
            if "path" in members:
                path = Path(members["path"])
                if not path.is_absolute() or not path.resolve().is_relative_to(self._uploads):
                    raise ValueError(path)
            return members

        try:
            json.loads(body, object_hook=check)
        except (ValueError, TypeError, RecursionError):
            return _refusal(403, "Only uploaded files are taken. Upload them again.")
        return None


def _password_of(request: Request) -> bytes:
    try:
        given = base64.b64decode(request.headers.get("authorization", "").partition(" ")[2])
    except ValueError:
        return b""
    return given.partition(b":")[2]


def _replaying(body: bytes, receive: Receive) -> Receive:
    waiting: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return waiting.pop() if waiting else await receive()

    return replay
