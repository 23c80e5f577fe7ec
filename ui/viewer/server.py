"""Put the page, the routes and the guard together, and serve them."""

import os
import signal
import socket
import sys
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import gradio as gr
import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from damagemap import InputError, fetch
from damagemap.commands.viewer import LEAFLET, new_runs, run_list, uploads
from ui import json_lines
from ui.terminal import output
from ui.viewer.guards import Guard, is_loopback
from ui.viewer.registry import RunRegistry, run_id
from ui.viewer.routes import router
from ui.viewer.start_page import STATIC, build_page
from ui.viewer.wording import error_text

USUAL_PORTS = range(7860, 7900)
# Gradio's own greys and its orange have too little contrast.
READABLE = {
    "body_text_color_subdued": "*neutral_600",
    "block_label_text_color": "*neutral_600",
    "block_title_text_color": "*neutral_600",
    "input_placeholder_color": "*neutral_600",
    "input_placeholder_color_dark": "*neutral_300",
    "button_primary_background_fill": "*primary_700",
    "button_primary_background_fill_dark": "*primary_700",
}
HEAD = """<link rel="stylesheet" href="/viewer/leaflet/leaflet.css">
<link rel="stylesheet" href="/viewer/viewer.css">"""


@contextmanager
def open_app(registry: RunRegistry, password: str | None) -> Iterator[Guard]:
    """Yield the guarded app. All runs are saved when it ends."""
    app = FastAPI(docs_url=None, redoc_url=None, openapi_url=None)
    app.state.registry = registry
    app.include_router(router)
    app.mount("/viewer/leaflet", StaticFiles(directory=LEAFLET))
    app.mount("/viewer", StaticFiles(directory=STATIC))

    @app.exception_handler(InputError)
    def refuse(_: Request, error: InputError) -> JSONResponse:
        return JSONResponse({"detail": error_text(error)}, 400)

    @app.get("/server-id", include_in_schema=False)
    def server_id() -> str:
        """Return an id by which the start page notices a restart, after which uploads are gone."""
        return run_list.folder_id(app.state.scratch)

    # Uploads land on the runs' disk, so that taking one in copies nothing.
    with run_list.own_scratch(registry.runs.resolve()) as received:
        app.state.scratch = received
        os.environ["GRADIO_TEMP_DIR"] = str(received)
        theme = gr.themes.Base(
            primary_hue="orange", font=["system-ui", "sans-serif"], font_mono=["monospace"]
        ).set(**READABLE)
        maker = new_runs.RunMaker(registry.runs, received, fetch)
        app.get("/fetch-progress")(lambda: maker.progress)
        gr.mount_gradio_app(
            app,
            build_page(registry, maker),
            "/",
            theme=theme,
            head=HEAD,
            footer_links=[],
            max_file_size=uploads.MAX_SCENE_BYTES,
            ssr_mode=False,
            mcp_server=False,
            run_history=False,
        )
        try:
            yield Guard(app, password, received)
        finally:
            registry.close()


def _allow_many_open_files() -> None:
    """Raise the limit of open files. An upload holds all of its own open, and macOS allows 256."""
    if sys.platform != "win32":
        import resource

        now, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            wanted = 4 * uploads.MAX_FILES
            if most != resource.RLIM_INFINITY:
                wanted = min(wanted, most)
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(now, wanted), most))


def _listen(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for candidate in USUAL_PORTS if port is None else [port]:
        with suppress(OSError):
            return socket.create_server((host, candidate), family=family)
    fix = "Choose another --port or --host"
    raise InputError(f"{host}:{port or USUAL_PORTS[0]}", "cannot be listened on", fix)


def _stop_with_parent(server: uvicorn.Server) -> None:
    """Stop once standard input closes, which it also does if the parent crashes."""
    # On Windows, a read that waits on standard input itself would block some imports.
    pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def wait() -> None:
        os.read(pipe, 1)
        server.should_exit = True

    threading.Thread(target=wait, daemon=True).start()


def serve(
    run: Path | None,
    runs: Path,
    host: str,
    port: int | None,
    password: str | None,
    machine: dict[str, Any],
    *,
    browser: bool,
    with_parent: bool = False,
) -> None:
    """Serve the viewer until the process is stopped."""
    if not is_loopback(host) and not password:
        fix = "Set DAMAGEMAP_PASSWORD, or give --password"
        raise InputError("--host", f"{host} opens the viewer to other machines", fix)
    registry = RunRegistry(runs, run, machine)
    _allow_many_open_files()
    if run:
        registry.served(run_id(run))  # a fault shows here, and not in the browser
    with _listen(host, port) as listener, open_app(registry, password) as app:
        name = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(
            host, f"[{host}]" if ":" in host else host
        )
        root = f"http://{name}:{listener.getsockname()[1]}"
        address = f"{root}/?run={run_id(run)}" if run else f"{root}/"
        json_lines.emit("result", address=address, run_address=run and f"{root}/runs/{run_id(run)}")
        output.print(f"The viewer is at {address} (Ctrl-C stops it).")
        if browser:
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        config = uvicorn.Config(
            app, log_level="warning", timeout_graceful_shutdown=2, proxy_headers=False
        )
        server = uvicorn.Server(config)
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it too saves first
        if sys.platform != "win32":  # the terminal was closed
            signal.signal(signal.SIGHUP, lambda *_: setattr(server, "should_exit", True))
        if with_parent:
            _stop_with_parent(server)
        with suppress(KeyboardInterrupt):
            server.run([listener])
