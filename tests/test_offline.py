"""Nothing goes online unless the user asks, a dependency's telemetry included."""

import os
import subprocess
import sys

import pytest
from huggingface_hub.constants import HF_HUB_CACHE

from damagemap.core.telemetry import SWITCHES

WATCHED = """
import os, sys
def watch(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        print(event, arguments, file=sys.stderr, flush=True)
        os._exit(3)
sys.addaudithook(watch)
import damagemap, ui.viewer.server, damagemap.learning.training.fine_tuning
from ui.cli import main
main()
"""


@pytest.mark.slow
@pytest.mark.usefixtures("clean_run")  # which has cached the weights
def test_the_demo_opens_no_connection_and_leaves_no_telemetry(tmp_path):
    (home := tmp_path / "home").mkdir()
    environment = {k: v for k, v in os.environ.items() if k not in SWITCHES and "XDG_" not in k}
    done = subprocess.run(
        [sys.executable, "-c", WATCHED, "demo", "--no-serve", f"--out={tmp_path / 'run'}"],
        env=environment | {"HOME": str(home), "HF_HUB_CACHE": HF_HUB_CACHE},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "SYNTHETIC" in done.stdout
    left = [file for file in home.rglob("*") if file.is_file()]
    assert not [file for file in left if "damagemap" not in file.relative_to(home).parts]
