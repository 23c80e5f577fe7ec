"""Run a function over blocks on this machine. Each result is kept the moment it is finished."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from pathlib import Path
from typing import Any

from damagemap.blocks.interface import BlockFunction, BlockJob, Task, Unencoded, save_arrays
from tiles.grid import Array
from tiles.source import reading
from tiles.threads import one_thread_each, usable_cores


class _Batcher:
    """Gathers blocks' samples into full batches. Whichever thread fills one also encodes it."""

    def __init__(self, worker: Any) -> None:
        self._worker, self._lock = worker, threading.Lock()
        self._waiting: deque[tuple[Path, int, Any]] = deque()
        self._blocks: dict[
            Path, tuple[Callable[[list[Array]], dict[str, Array]], int, dict[int, Array]]
        ] = {}

    def add(self, path: Path, block: dict[str, Array] | Unencoded) -> int:
        """Take in a block that was read. Returns how many blocks were finished by that."""
        if not isinstance(block, Unencoded) or not block.samples:
            save_arrays(path, block.finish([]) if isinstance(block, Unencoded) else block)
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
                    save_arrays(path, finish([encoded[place] for place in range(count)]))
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
    """Compute the tasks in threads. While one waits for an accelerator, the others read."""
    readers = min(max(2, usable_cores()), len(tasks))
    worker = job.worker(usable_cores(), readers)
    batcher = _Batcher(worker)

    def read(task: Task) -> int:
        with reading(""):  # GDAL is then set up once for the block
            block = function(worker, task.block)
        return batcher.add(task.path, block)

    with closing(worker), one_thread_each(), ThreadPoolExecutor(readers) as pool:
        try:
            for future in as_completed([pool.submit(read, task) for task in tasks]):
                for _ in range(future.result()):
                    done()
        finally:  # after a fault too, what was read is kept
            pool.shutdown(cancel_futures=True)
            last = batcher.encode(least=1)
    for _ in range(last):
        done()
