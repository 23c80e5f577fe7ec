"""An open run for the dock: `damagemap serve` on this machine, asked from a second thread."""

from __future__ import annotations

import json
import secrets
import tempfile
import urllib.error
import urllib.request
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from qgis.core import QgsSettings
from qgis.PyQt.QtCore import QObject, pyqtSignal

from .command import Child, CommandError

TIMEOUT_S = 120
PERSON_SETTING = "damagemap/person"


def person_id() -> str:
    """Return this QGIS profile's lasting id, which stays when the person's name changes."""
    settings = QgsSettings()
    if not settings.value(PERSON_SETTING):
        settings.setValue(PERSON_SETTING, f"qgis-{secrets.token_hex(4)}")
    return str(settings.value(PERSON_SETTING))


class RunClient(QObject):
    """Work is done in order, in the background. Its results arrive in QGIS's main thread."""

    failed = pyqtSignal(str)
    _finished = pyqtSignal(object, object)

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder, self._address, self._is_closed = folder, "", False
        self._fault = "The run is not open. Open it again."
        self._scratch = tempfile.TemporaryDirectory()
        flags = ["--no-browser", "--with-parent", f"--runs={self._scratch.name}"]
        self._server = Child("serve", flags, str(folder))
        self._worker = ThreadPoolExecutor(1)
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        self._finished.connect(self._deliver)
        self.later(self._wait_for_server)

    def later(self, work: Callable[[], Any], then: Callable[[Any], Any] | None = None) -> None:
        """Do `work` in the background, and give its result to `then`."""

        def guarded() -> None:
            try:
                self._finished.emit(then, work())
            except CommandError as error:
                self._fault = str(error)  # if the server never started, this stays the cause
                self._finished.emit(self.failed.emit, str(error))

        self._worker.submit(guarded)

    def read(self, path: str, body: Any = None, **query: Any) -> bytes:
        """Send a request, and wait for its answer. Only the background's work may call this."""
        if not self._address:
            raise CommandError(self._fault)
        content = None if body is None else json.dumps(body).encode()
        url = f"{self._address}/{path}?{urlencode(query)}"
        request = urllib.request.Request(url, content, {"Content-Type": "application/json"})
        try:
            with self._opener.open(request, timeout=TIMEOUT_S) as response:
                return bytes(response.read())
        except urllib.error.HTTPError as error:
            is_json = error.headers.get_content_type() == "application/json"
            raise CommandError(str(json.load(error)["detail"] if is_json else error)) from error
        except OSError as error:
            raise CommandError("damagemap has stopped. Open the run again.") from error

    def ask(self, path: str, body: Any = None, **query: Any) -> Any:
        return json.loads(self.read(path, body, **query))

    def close(self) -> None:
        """Send what is waiting, and stop the server, which first writes the outputs."""
        self._is_closed = True
        self._worker.shutdown()
        self._server.stop()
        self._scratch.cleanup()

    def _wait_for_server(self) -> None:
        for message in self._server.messages(lambda: self._is_closed):
            if message["type"] == "result":
                self._address = message["run_address"]
                return

    def _deliver(self, then: Callable[[Any], Any] | None, result: Any) -> None:
        if then and not self._is_closed:
            then(result)
