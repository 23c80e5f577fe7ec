"""Other programs that tests use, and the command itself."""

import os
import re
import shutil
import subprocess
import sys
from functools import cache

import pytest

BROWSER_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",  # without a card it is emulated, at great cost
    "--disable-quic",
    "--disable-sync",
]
COMMAND = [sys.executable, "-m", "ui.cli"]
KILLED = """
import os, pathlib, signal, sys
from ui.cli import main
suffix, left, replace = sys.argv.pop(1), [None] * int(sys.argv.pop(1)), pathlib.Path.replace
def dying(draft, path):
    if path.name.endswith(suffix) and (left.pop() if left else True):
        os.kill(os.getpid(), signal.SIGKILL)
    return replace(draft, path)
pathlib.Path.replace = dying
main()
"""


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


def killed_command(suffix, spared, *arguments):
    """The real command, killed as a file would come into place: the first after those spared."""
    if sys.platform == "win32":
        pytest.skip("no SIGKILL")
    ended = subprocess.run([sys.executable, "-c", KILLED, suffix, str(spared), *arguments])
    assert ended.returncode == -9


def peak_mb(script):
    """The peak memory of a Python script, as the system counts it: GDAL's is in it too."""
    if sys.platform != "linux":
        pytest.skip("reads /proc")
    report = "\nprint(open('/proc/self/status').read())"
    status = subprocess.check_output([sys.executable, "-c", script + report], text=True)
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


def pdf_text(path):
    """Each page ends in a form feed."""
    text = subprocess.check_output([program("pdftotext"), path, "-"], encoding="utf-8")
    return re.sub(r"[ \n]+", " ", text)


@cache
def qgis_python():
    pythons = filter(shutil.which, (os.environ.get("QGIS_PYTHON", ""), "/usr/bin/python3"))
    usable = (p for p in pythons if not subprocess.run([p, "-c", "import qgis.core"]).returncode)
    return next(usable, None) or missing("QGIS's Python; name it in QGIS_PYTHON")


def qgis_environment(**more):
    return os.environ | {"QT_QPA_PLATFORM": "offscreen"} | more
