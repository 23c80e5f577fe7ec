"""The manual's walk-through is run as it is written."""

import re
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

from ui.cli import app

PAGE = Path(__file__).parents[1] / "docs/walk-through.md"


def without_numbers(text):
    """Training is in floating point, so another processor may count a little differently."""
    return re.sub(r"\d+", "0", " ".join(text.split()))


@pytest.mark.slow
def test_each_command_prints_what_the_page_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```console\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.S)
    assert len(blocks) > 5
    for block in blocks:
        command, *shown = block.replace("\\\n", " ").splitlines()
        done = CliRunner().invoke(app, shlex.split(command)[2:], catch_exceptions=False)
        assert done.exit_code == 0, command
        for line in shown:
            assert line == "…" or without_numbers(line) in without_numbers(done.stdout), command
    assert (tmp_path / "sheet.pdf").read_bytes().startswith(b"%PDF")
