"""The routes for files: areas and new data that come in, and downloads."""

import secrets
import shutil
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Body, HTTPException, Query
from fastapi import Path as InPath
from fastapi.responses import FileResponse
from starlette.background import BackgroundTask
from starlette.requests import Request

from damagemap import InputError
from damagemap.commands.requests import Update
from damagemap.commands.viewer import collected_warnings, downloads, uploads
from ui.viewer.requests import Served
from ui.viewer.wording import notice_text

router = APIRouter()
Token = Annotated[str, InPath(pattern=r"^[0-9a-z]{8,32}$")]


async def _receive(request: Request, file: Path) -> None:
    """Save a request's body as the file."""
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("wb") as stream:
            async for chunk in request.stream():
                stream.write(chunk)
    except OSError as error:
        fix = "Check that the server's disk has room"
        raise InputError(file.name, f"cannot be saved ({error.strerror})", fix) from error


@router.put("/incoming/{token}/{kind}")
async def receive(
    served: Served,
    token: Token,
    kind: Annotated[str, InPath(pattern=r"^[a-z_]{1,30}$")],
    name: str,
    request: Request,
) -> None:
    await _receive(request, uploads.free_name(request.app.state.scratch / token / kind, name))


@router.post("/versions/{token}")
def make_version(
    served: Served,
    token: Token,
    fields: Annotated[dict[str, str], Body(embed=True)],
    request: Request,
) -> None:
    """Make the next version from the files that came in under this token."""
    served.start_version(request.app.state.scratch / token, fields)


@router.post("/extras/{token}")
def take_extras(
    served: Served,
    token: Token,
    fields: Annotated[dict[str, str], Body(embed=True)],
    request: Request,
) -> None:
    """Give the run the areas, people and facilities that came in under this token."""
    uploads.take_extras(served, request.app.state.scratch / token, fields)


@router.post("/sheets/{token}")
def hand_back(
    served: Served,
    token: Token,
    fields: Annotated[dict[str, str], Body(embed=True)],
    request: Request,
) -> list[str]:
    """Take in the sheets and the crews' files that came in under this token, with a receipt."""
    received = request.app.state.scratch / token
    try:
        asked = Update.of(**uploads.typed_options(Update, fields))
        files = uploads.take_returns(received)
        return list(map(notice_text, served.hand_back(files, asked.reading, correct=asked.correct)))
    finally:
        shutil.rmtree(received, ignore_errors=True)


@router.post("/downloads/{kind}")
def prepare_download(served: Served, kind: str, request: Request) -> dict[str, Any]:
    """Apart from the download itself, so that the page can show a fault."""
    if kind not in downloads.DOWNLOADS:
        raise HTTPException(404, "There is no such download.")
    token = secrets.token_hex(8)
    with collected_warnings() as warnings:
        downloads.prepare_download(
            served, kind, request.app.state.scratch / token, request.query_params
        )
    return {"token": token, "warnings": warnings}


@router.get("/download/{kind}")
def download(
    served: Served,
    kind: str,
    request: Request,
    token: Annotated[str | None, Query(pattern=r"^[0-9a-f]{16}$")] = None,
) -> FileResponse:
    folder = request.app.state.scratch / (token or prepare_download(served, kind, request)["token"])
    file = next((file for file in folder.glob("*") if file.is_file()), None)
    if file is None:
        raise HTTPException(404, "That download is gone. Ask for it again.")
    tidy, headers = BackgroundTask(shutil.rmtree, folder), {"Cache-Control": "no-store"}
    return FileResponse(file, filename=file.name, headers=headers, background=tidy)
