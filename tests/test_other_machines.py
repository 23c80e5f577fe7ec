"""The conditions of Windows and macOS, imposed here."""

import itertools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pyogrio
import pytest
import typer.core

import damagemap
from damagemap.inputs.synthetic_town import ORIGIN
from tests.programs import command, flags
from tests.towns import agreement, assess, changed, truth_of, write_image
from tiles.atomic import scratch_folder
from tiles.radiometry import read_values
from ui.cli import main

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it has the conditions already")


@pytest.mark.slow
def test_many_tiles_are_mapped_with_256_open_files(inputs, town, tmp_path):
    for date, row, col in itertools.product(("pre", "post"), *[range(0, 768, 64)] * 2):
        write_image(
            tmp_path / date / f"{row}-{col}.tif",
            getattr(town, date)[row : row + 64, col : col + 64],
            transform=ORIGIN * ORIGIN.translation(col, row),
        )
    script = (
        "import os, resource; resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256));"
        "os.sched_getaffinity = lambda _: range(8); from ui.cli import main; main()"
    )
    tiled = flags(changed(inputs, pre=tmp_path / "pre", post=tmp_path / "post"))
    subprocess.run(
        [sys.executable, "-c", script, "map", *tiled, "--learner=nsu", f"--out={tmp_path}/run"],
        check=True,
    )
    assert damagemap.evaluate(tmp_path / "run", truth_of(inputs))["f1"] > 0.9


@pytest.mark.slow
def test_a_legacy_code_page_prints_what_it_can(inputs, tmp_path):
    done = command(
        "inspect", shutil.copy(inputs.post, tmp_path / "Київ.tif"), PYTHONIOENCODING="ascii"
    )
    assert done.returncode == 0
    assert "????.tif" in done.stdout


def test_a_quoted_glob_is_one_scene(inputs, monkeypatch, capsys):
    """On Windows, the command-line library would expand it into one argument for each file."""

    class WindowsOs:
        name = "nt"

        def __getattr__(self, name):
            return getattr(os, name)

    monkeypatch.setattr(typer.core, "os", WindowsOs())
    pattern = str(Path(inputs.post).with_name("*-post.tif"))
    monkeypatch.setattr(sys, "argv", ["damagemap", "inspect", pattern])
    with pytest.raises(SystemExit):
        main()
    assert capsys.readouterr().out.startswith(pattern)


def test_drafts_have_their_parents_access(tmp_path):
    (tmp_path / "plain").mkdir()
    with scratch_folder(tmp_path) as draft:
        assert draft.stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_no_geopackage_is_written_on_the_runs_own_disk(run, monkeypatch):
    write = pyogrio.write_dataframe

    def without_locks(frame, path, **options):
        if Path(path).is_relative_to(run.folder):
            raise pyogrio.errors.DataSourceError("database is locked")
        write(frame, path, **options)

    monkeypatch.setattr(pyogrio, "write_dataframe", without_locks)
    assert damagemap.report(run.folder).counts == run.counts


@pytest.mark.parametrize("tiled", [True, False])
def test_a_fine_scene_without_overviews_is_decoded_once(
    tiled, inputs, town, clean_run, tmp_path, monkeypatch
):
    fine = write_image(
        tmp_path / "drone.tif",
        town.post.repeat(5, 0).repeat(5, 1),
        transform=ORIGIN * ORIGIN.scale(0.2),
        tiled=tiled,
    )
    pixels = []

    def counting(dataset, source, window, shape):
        pixels.append(window.width * window.height * (source.path == str(fine)))
        return read_values(dataset, source, window, shape)

    for module in ("mosaic", "reduced_copies"):
        monkeypatch.setattr(f"tiles.{module}.read_values", counting)
    run = assess(inputs, post=fine)
    assert sum(pixels) < 1.05 * (5 * 768) ** 2
    assert agreement(run, clean_run) == 1
    assert "no overviews" in " ".join(run.warnings)
