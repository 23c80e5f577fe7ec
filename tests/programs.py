"""Other programs that tests use, and the command itself."""

import os
import shutil
import subprocess
import sys

import pytest

BROWSER_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
]
COMMAND = [sys.executable, "-m", "ui.cli"]


def missing(what):
    (pytest.fail if os.environ.get("DAMAGEMAP_REQUIRE_PROGRAMS") else pytest.skip)(f"needs {what}")


def program(*names):
    return next(filter(None, map(shutil.which, names)), None) or missing(names[0])


def flags(inputs):
    return [f"--{k.replace('_', '-')}={v}" for k, v in inputs.model_dump(exclude_none=True).items()]


def command(*arguments, **environment):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        env=os.environ | {"PYTHONUTF8": "1"} | environment,
    )
