"""The conditions of Windows and macOS, imposed here."""

import itertools
import os
import shutil
import sqlite3
import subprocess
import sys
import threading
from pathlib import Path, PurePosixPath, PureWindowsPath
from types import SimpleNamespace

import numpy as np
import pyogrio
import pytest
import typer.core

import damagemap
from damagemap.inputs.synthetic_town import ORIGIN
from damagemap.inputs.untrusted import sqlite_address
from damagemap.learning.encoders import devices
from damagemap.learning.encoders.pretrained import load_pretrained
from damagemap.learning.encoders.torch_encoder import TorchEncoder
from tests.programs import command, flags
from tests.towns import agreement, assess, changed, truth_of, write_image
from tiles.atomic import scratch_folder
from tiles.radiometry import read_values
from ui.cli import main
from ui.terminal import quoted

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


@pytest.mark.slow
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


def test_a_windows_share_has_an_address_that_sqlite_takes(tmp_path):
    assert (
        sqlite_address(PureWindowsPath(r"\\office\maps\a b.gpkg"))
        == "file:////office/maps/a%20b.gpkg"
    )
    sqlite3.connect(sqlite_address(PurePosixPath(f"/{tmp_path}/a b.db")), uri=True).close()


def test_printed_commands_have_the_quotes_of_cmd_exe(monkeypatch):
    monkeypatch.setattr("ui.terminal.sys", SimpleNamespace(platform="win32"))
    assert [quoted(path) for path in (r"C:\run", r"C:\my run")] == [r"C:\run", r'"C:\my run"']


def test_a_driver_that_is_too_old_is_named(monkeypatch):
    monkeypatch.setattr(devices, "_has_nvidia_driver", lambda: True)
    monkeypatch.setattr("torch.version.cuda", "13.0")
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert "may be too old" in devices.idle_card_warning("auto")


def test_all_runs_share_one_thread_of_mps_and_halve_their_batch_when_it_is_full(monkeypatch):
    threads = set()

    def batch_on_mps(encoder, recipe, batch, size):
        threads.add(threading.get_ident())
        if len(batch) > 2:
            raise RuntimeError("MPS backend out of memory (MPS allocated: 9 GB)")
        return [batch[:, 0, 0, 0]]

    monkeypatch.setattr("torch.nn.Module.to", lambda *_, **__: None)
    monkeypatch.setattr("torch.mps.empty_cache", lambda: threads.add(threading.get_ident()))
    monkeypatch.setattr(TorchEncoder, "_batch", batch_on_mps)
    backbone, images = load_pretrained("resnet18", None), np.zeros((9, 64, 64, 3), np.uint8)
    encoders = [TorchEncoder(backbone, "mps", 1, mixed=False) for _ in range(2)]
    assert [len(each.run(None, images)[0]) for each in encoders] == [9, 9]
    assert threads == {devices.on_device("mps", threading.get_ident)}
