import numpy as np
import pytest

from damagemap import Settings
from damagemap.core.progress import silent
from damagemap.learning.blocks import runner
from damagemap.learning.blocks.cache import BlockCache
from damagemap.learning.blocks.interface import Task, Unencoded
from damagemap.learning.blocks.runner import run_blocks
from damagemap.learning.features.job import Job, Worker
from damagemap.results.store.state import RunState
from damagemap.run.first_map import open_job
from damagemap.run.pipeline.assess import encoding_of
from damagemap.run.pipeline.new_run import start_run
from tiles.threads import usable_cores


class Doubling:
    batch_size, may_use_gpu = 10, False

    def __init__(self):
        self.batches = []

    def worker(self, threads, callers):
        return self

    def encode(self, samples):
        self.batches.append(len(samples))
        return 2 * np.array(samples)

    def close(self):
        pass


def test_batches_are_filled_across_blocks_and_each_block_gets_its_own_back(tmp_path):
    job, finished = Doubling(), []
    blocks = np.split(np.arange(93), [3, 3, 7, 40, 41, 60])
    tasks = [Task(tmp_path / f"{index}.npz", block) for index, block in enumerate(blocks)]
    run_blocks(
        lambda _, block: Unencoded(list(block), lambda _, outputs: {"x": np.array(outputs)}),
        job,
        tasks,
        lambda: finished.append(1),
    )
    assert job.batches == [10] * 9 + [3]
    assert len(finished) == len(tasks)
    assert [np.load(task.path)["x"].tolist() for task in tasks] == [
        (2 * b).tolist() for b in blocks
    ]


@pytest.mark.slow
@pytest.mark.skipif(usable_cores() < 2, reason="one core reads in one process")
@pytest.mark.parametrize("has_gpu", [False, True])
def test_other_processes_give_the_same_features(has_gpu, inputs, tmp_path, monkeypatch):
    def features(name):
        job = open_job("learn", inputs, Settings(block_px=512), None, tmp_path, silent)
        start_run(state := RunState(tmp_path), job)
        store = encoding_of(state, job, BlockCache(tmp_path / name)).run().store
        return store.features(np.arange(len(store.buildings)))

    expected, encoded_here = features("threads"), []
    encode = Worker.encode
    monkeypatch.setattr(runner, "PROCESSES_FROM_S", 0)
    monkeypatch.setattr(Worker, "encode", lambda *given: encoded_here.append(1) or encode(*given))
    monkeypatch.setattr(Job, "may_use_gpu", has_gpu)
    assert np.array_equal(features("processes"), expected)
    assert bool(encoded_here) == has_gpu
    assert not list(tmp_path.rglob(".partial-*"))
