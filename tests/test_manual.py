"""What the manual shows keeps working: its examples are run as they are written."""

import re
import shlex
import shutil
from pathlib import Path

import geopandas as gpd
import pytest
import typer
from typer.testing import CliRunner

import damagemap
from ui.cli import app

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/walk-through.md"
MANUAL = "\n".join(
    f.read_text(encoding="utf-8") for f in (ROOT / "README.md", *ROOT.glob("docs/*.md"))
)
REFERENCE = (ROOT / "docs/reference.md").read_text(encoding="utf-8")


def is_shown(line, printed):
    """Numbers are exact, but for the model's: another processor may move a few buildings."""
    slack = 3 if line.startswith(("Damaged buildings", "The map shows")) else 0
    found = re.search(r"(\d+)".join(map(re.escape, re.split(r"\d+", line.strip()))), printed)
    numbers = re.findall(r"\d+", line)
    return found and all(
        abs(int(a) - int(b)) <= slack for a, b in zip(found.groups(), numbers, strict=True)
    )


@pytest.mark.slow
def test_each_command_prints_what_the_page_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```console\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.S)
    assert len(blocks) > 5
    for block in blocks:
        command, *shown = block.splitlines()
        done = CliRunner().invoke(app, shlex.split(command)[2:], catch_exceptions=False)
        assert done.exit_code == 0, command
        for line in shown:
            assert line == "…" or is_shown(line, " ".join(done.stdout.split())), done.stdout
    assert (tmp_path / "sheet.pdf").read_bytes().startswith(b"%PDF")


def test_every_command_takes_the_flags_that_the_manual_gives_it():
    commands = typer.main.get_command(app).commands
    text = MANUAL.replace("\\\n", " ")
    examples = re.findall(rf"(?:`|damagemap )({'|'.join(commands)})( [^`\n#]*)", text)
    assert {name for name, _ in examples} == set(commands)
    for name, rest in examples:
        known = {
            flag for each in commands[name].params for flag in (*each.opts, *each.secondary_opts)
        }
        assert set(re.findall(r"--[a-z-]+", rest)) <= known | {"--help"}, f"{name}{rest}"


def test_the_python_api_has_the_names_that_the_manual_lists():
    table = REFERENCE.partition("| name | role |")[2]
    listed = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\| (.*?) \|", table, re.M)))
    assert sorted(listed) == sorted(damagemap.__all__)
    assert all(getattr(damagemap, name) for name in listed)


@pytest.mark.slow
def test_the_python_example_runs(inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for scene, folder in ((inputs.pre, "before"), (inputs.post, "after")):
        (tmp_path / folder).mkdir()
        shutil.copy(scene, folder)
    shutil.copy(inputs.footprints, "houses.gpkg")
    marks = gpd.read_file(inputs.marks).get_coordinates()
    marks.set_axis(["lon", "lat"], axis=1).to_csv("marks.csv", index=False)
    (example,), names = re.findall(r"```python\n(.*?)```", MANUAL, re.S), {}
    exec(example, names)
    assert len(names["damaged"]) == names["run"].counts["damaged"] > len(marks)
