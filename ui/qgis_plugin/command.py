"""Find the `damagemap` command, and run it. No shell is involved, so names stay names."""

from __future__ import annotations

import configparser
import json
import os
import queue
import re
import shutil
import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from qgis.core import QgsProcessingException, QgsSettings

SETTING = "damagemap/command"
HOW_TO_INSTALL = (
    "Install damagemap outside QGIS, in a Python environment of its own, as its README says. Then "
    "choose its program (bin/damagemap, or Scripts\\damagemap.exe) under Plugins ▸ damagemap ▸ "
    "Choose the command."
)
# QGIS sets these for its own Python and libraries. They would break the command's.
QGIS_VARIABLES = (
    "PYTHONHOME", "PYTHONPATH", "GDAL_DATA", "GDAL_DRIVER_PATH", "PROJ_DATA", "PROJ_LIB",
)  # fmt: skip
POLL_S, PATIENCE_S, SAVING_S = 0.1, 20, 120
Message = dict[str, Any]


class CommandError(QgsProcessingException):
    """The command is missing, or it failed. The text says what to do."""


def metadata(section: str, key: str) -> str:
    parser = configparser.ConfigParser()
    parser.read(Path(__file__).with_name("metadata.txt"), encoding="utf-8")
    return parser[section][key]


def find_command() -> str:
    """Return the chosen command; or the one that made this plugin; or the one on the path."""
    for name in (QgsSettings().value(SETTING, ""), metadata("damagemap", "command"), "damagemap"):
        if found := shutil.which(name):
            check_command(found)
            return str(found)
    raise CommandError(f"The damagemap command was not found. {HOW_TO_INSTALL}")


@cache
def check_command(path: str) -> None:
    """Stop unless this is a damagemap that is at least as new as the plugin."""
    if Path(path).suffix.lower() in (".bat", ".cmd"):  # Windows would run these in a shell
        raise CommandError(f"{path} is a batch file. {HOW_TO_INSTALL}")
    process = _start([path, "--version"], subprocess.PIPE)
    try:
        printed = process.communicate(timeout=PATIENCE_S)[0]
    except subprocess.TimeoutExpired:
        process.kill()
        printed = ""
    found, needed = re.match(r"damagemap (\d+)\.(\d+)", printed), metadata("general", "version")
    if not found or [*map(int, found.groups())] < [*map(int, needed.split(".")[:2])]:
        raise CommandError(f"{path} is not damagemap {needed} or later. {HOW_TO_INSTALL}")


class Child:
    """A running command, and the messages that it prints."""

    def __init__(self, verb: str, flags: Sequence[str], run: str | None = None) -> None:
        # After "--", a folder's name cannot be taken for a flag.
        arguments = [verb, "--progress=json", *flags, *(["--", run] if run else [])]
        self._process = _start([find_command(), *arguments], subprocess.DEVNULL)
        self._lines: queue.Queue[str | None] = queue.Queue()
        threading.Thread(target=self._listen, daemon=True).start()

    def messages(self, is_cancelled: Callable[[], bool] = lambda: False) -> Iterator[Message]:
        """Yield the messages until the command ends. Raises CommandError if it fails."""
        other_lines: list[str] = []
        while not is_cancelled():
            try:
                line = self._lines.get(timeout=POLL_S)
            except queue.Empty:
                continue
            if line is None:
                if self._process.wait():
                    raise CommandError("damagemap failed:\n" + "".join(other_lines[-12:]))
                return
            if not line.startswith('{"type"'):  # a library's warning, or a crash
                other_lines.append(line)
            elif (message := json.loads(line))["type"] == "error":
                self._process.wait()
                raise CommandError(message["text"])
            else:
                yield message
        self._process.terminate()
        self.stop(patience_s=2)
        raise CommandError("Cancelled. Run it again to go on from where it stopped.")

    def stop(self, patience_s: float = SAVING_S) -> None:
        """Ask a server to save and end, by closing its input. Kill what still runs after that."""
        assert self._process.stdin is not None
        self._process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(patience_s)
        self._process.kill()
        self._process.wait()

    def _listen(self) -> None:
        for line in self._process.stderr or ():
            self._lines.put(line)
        self._lines.put(None)


def _start(arguments: list[str], stdout: int) -> subprocess.Popen[str]:
    environment = {key: value for key, value in os.environ.items() if key not in QGIS_VARIABLES}
    environment.pop("DAMAGEMAP_PASSWORD", None)  # the dock's server is for this machine alone
    try:
        return subprocess.Popen(
            arguments,
            stdin=subprocess.PIPE,
            stdout=stdout,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            env=environment | {"PYTHONUTF8": "1"},
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except OSError as error:
        raise CommandError(f"{arguments[0]} cannot be run ({error}). {HOW_TO_INSTALL}") from error
