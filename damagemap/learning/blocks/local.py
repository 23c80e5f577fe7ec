"""Run a function over blocks on this machine. Each result is kept the moment it is finished."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from damagemap.learning.blocks.interface import (
    BlockFunction,
    BlockJob,
    Finish,
    Task,
    Unencoded,
    save_arrays,
)
from damagemap.learning.blocks.processes import open_readers
from tiles.grid import Array
from tiles.source import reading
from tiles.threads import one_thread_each, usable_cores

PROCESSES_FROM_S = 8  # of reading; starting them takes about one
MOST_PROCESSES = 12  # each takes about 400 MB


class _Batcher:
    """Gathers blocks' samples into full batches. Whichever thread fills one also encodes it."""

    def __init__(self, worker: Any) -> None:
        self._worker, self._lock = worker, threading.Lock()
        self._waiting: deque[tuple[Path, int, Any]] = deque()
        self._blocks: dict[Path, tuple[Finish, int, dict[int, Array]]] = {}

    def add(self, path: Path, block: dict[str, Array] | Unencoded) -> int:
        """Take in a block that was read. Returns how many blocks were finished by that."""
        if not isinstance(block, Unencoded) or not block.samples:
            save_arrays(
                path, block.finish(self._worker, []) if isinstance(block, Unencoded) else block
            )
            return 1
        with self._lock:
            self._blocks[path] = block.finish, len(block.samples), {}
            self._waiting += [(path, place, sample) for place, sample in enumerate(block.samples)]
        return self.encode(least=self._worker.batch_size)

    def encode(self, least: int) -> int:
        """Encode batches while at least `least` samples wait. Returns the blocks finished."""
        finished = 0
        while batch := self._take(least):
            outputs = self._worker.encode([sample for *_, sample in batch])
            for (path, place, _), output in zip(batch, outputs, strict=True):
                with self._lock:
                    finish, count, encoded = self._blocks[path]
                    encoded[place] = output
                    is_whole = len(encoded) == count and self._blocks.pop(path)
                if is_whole:
                    save_arrays(path, finish(self._worker, [encoded[i] for i in range(count)]))
                    finished += 1
        return finished

    def _take(self, least: int) -> list[tuple[Path, int, Any]]:
        with self._lock:
            if len(self._waiting) < least:
                return []
            return [
                self._waiting.popleft()
                for _ in range(min(self._worker.batch_size, len(self._waiting)))
            ]


def run_locally(
    function: BlockFunction, job: BlockJob, tasks: Sequence[Task], done: Callable[[], None]
) -> None:
    """Compute the tasks in threads, and long reading in processes. This one alone uses a GPU."""
    cores = usable_cores()
    threads = min(max(2, cores), len(tasks))  # while one waits for a GPU, the others read
    worker = job.worker(cores, threads)
    batcher, read_elsewhere = _Batcher(worker), None

    def read(task: Task) -> int:
        if read_elsewhere:
            block = read_elsewhere(function, task)
        else:
            with reading(""):  # GDAL is then set up once for the block
                block = function(worker, task.block)
        return 1 if block is None else batcher.add(task.path, block)

    with closing(worker), one_thread_each(), ExitStack() as stack:
        if cores > 1 and sum(task.reading_s for task in tasks) >= PROCESSES_FROM_S:
            count = min(cores, MOST_PROCESSES)
            read_elsewhere = stack.enter_context(
                open_readers(job, count, cores // count, tasks[0].path.parent)
            )
            threads = count + 1  # so that the next block is always waiting
        pool = stack.enter_context(ThreadPoolExecutor(threads))
        try:
            for future in as_completed([pool.submit(read, task) for task in tasks]):
                for _ in range(future.result()):
                    done()
        finally:  # after a fault too, what was read is kept
            pool.shutdown(cancel_futures=True)
            last = batcher.encode(least=1)
    for _ in range(last):
        done()
