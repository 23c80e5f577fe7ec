"""A run that is killed, interrupted or out of disk resumes to the outputs of an unbroken one."""

import errno

import pytest

import damagemap
from damagemap import InputError
from damagemap.outputs import publish
from tests.programs import flags, killed_command
from tests.towns import QUICK

SMALL_BLOCKS = QUICK.model_copy(update={"block_px": 512})


@pytest.fixture(scope="module")
def unbroken(inputs, tmp_path_factory):
    return damagemap.map_damage(inputs, tmp_path_factory.mktemp("whole"), settings=SMALL_BLOCKS)


def assert_resumes(inputs, folder, unbroken):
    with pytest.raises(InputError, match="no finished run"):
        damagemap.open_run(folder)
    kept = len(list(folder.glob("cache/features-*/" + "[0-9a-f]" * 20 + ".npz")))
    run = damagemap.map_damage(inputs, folder, settings=SMALL_BLOCKS)
    assert run.record["blocks_computed"] == unbroken.record["blocks_computed"] - kept
    assert run.buildings().equals(unbroken.buildings())
    for name in ("probability.tif", "model.safetensors", "areas.csv"):
        assert (folder / name).read_bytes() == (unbroken.folder / name).read_bytes()
    assert not list(folder.rglob(".partial-*"))
    return kept


@pytest.mark.parametrize(
    ("suffix", "spared", "least_kept"),
    [(".npz", 0, 0), (".npz", 2, 1), (".npy", 0, 4), (".gpkg", 0, 4), ("run.json", 0, 4)],
)
def test_sigkill(suffix, spared, least_kept, inputs, unbroken, tmp_path):
    (tmp_path / "c.yaml").write_text("learner: nsu\nblock_px: 512")
    arguments = ["map", *flags(inputs), f"--config={tmp_path}/c.yaml", f"--out={tmp_path}/run"]
    killed_command(suffix, spared, *arguments)
    assert assert_resumes(inputs, tmp_path / "run", unbroken) >= least_kept


def test_ctrl_c(inputs, unbroken, tmp_path):
    def interrupt(stage, done, total):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        damagemap.map_damage(inputs, tmp_path, settings=SMALL_BLOCKS, progress=interrupt)
    assert assert_resumes(inputs, tmp_path, unbroken) >= 1


def test_a_full_disk(inputs, unbroken, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(publish, "write_report", full)
        damagemap.map_damage(inputs, tmp_path, settings=SMALL_BLOCKS)
    assert not list(tmp_path.glob("damage.*"))
    assert_resumes(inputs, tmp_path, unbroken)
