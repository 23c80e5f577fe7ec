"""A run that is killed, interrupted or out of disk resumes to the outputs of an unbroken one."""

import errno
import itertools
import shutil

import pytest

import damagemap
from damagemap import InputError
from damagemap.learning.features.chips import encode_block
from damagemap.outputs import publish
from tests.programs import flags, killed_command
from tests.towns import QUICK, probabilities

SMALL_BLOCKS = QUICK.model_copy(update={"block_px": 512})


@pytest.fixture(scope="module")
def unbroken(inputs, tmp_path_factory):
    return damagemap.map_damage(inputs, tmp_path_factory.mktemp("whole"), settings=SMALL_BLOCKS)


def assert_resumes(inputs, folder, unbroken, *, is_committed=False):
    """A map that was committed before its outputs failed is whole."""
    if is_committed:
        assert damagemap.open_run(folder).buildings().equals(unbroken.buildings())
    else:
        with pytest.raises(InputError, match="no finished run"):
            damagemap.open_run(folder)
    kept = len(list(folder.glob("cache/features-*/" + "[0-9a-f]" * 20 + ".npz")))
    run = damagemap.map_damage(inputs, folder, settings=SMALL_BLOCKS)
    computed = unbroken.record["blocks_computed"]
    assert run.record["blocks_computed"] in (computed - kept, *[computed] * is_committed)
    assert run.buildings().equals(unbroken.buildings())
    for name in ("model.safetensors", "areas.csv"):
        assert (folder / name).read_bytes() == (unbroken.folder / name).read_bytes()
    assert probabilities(run) == probabilities(unbroken)
    assert not list(folder.rglob(".partial-*"))
    return kept


@pytest.mark.slow
@pytest.mark.parametrize(
    ("suffix", "spared", "least_kept"),
    [(".npz", 2, 1), (".npy", 0, 4), ("run.json", 0, 4)],
)
def test_sigkill(suffix, spared, least_kept, inputs, unbroken, tmp_path):
    (tmp_path / "c.yaml").write_text("learner: nsu\nblock_px: 512")
    arguments = ["map", *flags(inputs), f"--config={tmp_path}/c.yaml", f"--out={tmp_path}/run"]
    killed_command(suffix, spared, *arguments)
    kept = assert_resumes(inputs, tmp_path / "run", unbroken, is_committed=suffix == "run.json")
    assert kept >= least_kept


@pytest.mark.slow
def test_ctrl_c(inputs, unbroken, tmp_path):
    def interrupt(stage, done, total):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        damagemap.map_damage(inputs, tmp_path, settings=SMALL_BLOCKS, progress=interrupt)
    assert assert_resumes(inputs, tmp_path, unbroken) >= 1


@pytest.mark.slow
def test_a_full_disk(inputs, unbroken, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(InputError, match="No space"):
        patch.setattr(publish, "write_report", full)
        damagemap.map_damage(inputs, tmp_path, settings=SMALL_BLOCKS)
    assert not list(tmp_path.glob("damage.*"))
    assert_resumes(inputs, tmp_path, unbroken, is_committed=True)


@pytest.mark.slow
@pytest.mark.parametrize("failing", [0, 2])
def test_a_read_error_at_any_block_keeps_the_others(
    failing, inputs, unbroken, tmp_path, monkeypatch
):
    calls = itertools.count()

    def flaky(worker, block):
        if next(calls) == failing:
            raise InputError("post.tif", "cannot be read", "Try again")
        return encode_block(worker, block)

    with monkeypatch.context() as patch, pytest.raises(InputError, match="cannot be read"):
        patch.setattr("damagemap.learning.features.extraction.encode_block", flaky)
        damagemap.map_damage(inputs, tmp_path / "new", settings=SMALL_BLOCKS)
    assert assert_resumes(inputs, tmp_path / "new", unbroken) >= failing


@pytest.mark.slow
def test_a_truncated_block_is_computed_again(inputs, unbroken, tmp_path):
    folder = shutil.copytree(unbroken.folder, tmp_path / "run")
    block = next(folder.glob("cache/features-*/" + "[0-9a-f]" * 20 + ".npz"))
    block.write_bytes(block.read_bytes()[:999])
    run = damagemap.map_damage(inputs, folder, settings=SMALL_BLOCKS)
    assert run.record["blocks_computed"] == 1
    assert run.buildings().equals(unbroken.buildings())
