import numpy as np

from damagemap.blocks.interface import Task, Unencoded
from damagemap.blocks.local import run_locally


class Doubling:
    batch_size = 10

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
    run_locally(
        lambda _, block: Unencoded(list(block), lambda outputs: {"x": np.array(outputs)}),
        job,
        tasks,
        lambda: finished.append(1),
    )
    assert job.batches == [10] * 9 + [3]
    assert len(finished) == len(tasks)
    assert [np.load(task.path)["x"].tolist() for task in tasks] == [
        (2 * b).tolist() for b in blocks
    ]
