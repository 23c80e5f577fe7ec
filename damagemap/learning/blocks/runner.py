"""Run a function over blocks, here or on an executor. Each result is kept when it is finished."""

import hashlib
import pickle
import signal
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from loky import get_reusable_executor
from loky.process_executor import BrokenProcessPool

from damagemap.learning.blocks.interface import (
    BlockFunction,
    BlockJob,
    Finish,
    Task,
    Unencoded,
    save_arrays,
)
from tiles.atomic import scratch_folder
from tiles.errors import DamagemapError, InputError
from tiles.grid import Array
from tiles.source import reading
from tiles.threads import one_thread_each, usable_cores

PROCESSES_FROM_S = 8  # of reading; starting them takes about one
MOST_PROCESSES = 12  # each takes about 400 MB
# A reader's caches fill up slowly, which loky would take for a leak.
ENVIRONMENT = {"LOKY_MAX_MEMORY_LEAK_SIZE": str(4 * 2**30)}

_starting = threading.Lock()
_workers: dict[str, Any] = {}  # in another process: the latest job's


class Pool(NamedTuple):
    """Other processes, on this machine or on a cluster. They share the run's folder."""

    executor: Executor
    size: int
    threads_each: int | None  # None for all that their machine has
    death: type[Exception]  # what it raises when a process is lost for good


Cluster = Callable[[], Pool]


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
            size = min(self._worker.batch_size, len(self._waiting))
            return [self._waiting.popleft() for _ in range(size)]


def run_blocks(
    function: BlockFunction,
    job: BlockJob,
    tasks: Sequence[Task],
    done: Callable[[], None],
    cluster: Cluster | None = None,
) -> None:
    """Compute the tasks in threads; long reading in processes; or all of it on a cluster."""
    cores, pool = usable_cores(), cluster() if cluster else None
    if not pool and cores > 1 and sum(task.reading_s for task in tasks) >= PROCESSES_FROM_S:
        pool = _processes(cores)  # threads would wait for Python's lock, and starve a GPU
    # While one thread waits for a GPU or for a process, another has the next block ready.
    threads = min(pool.size + 1 if pool else max(2, cores), len(tasks))
    worker = None if cluster else job.worker(cores, threads)
    batcher, only_read = _Batcher(worker), job.may_use_gpu and not cluster

    def compute(task: Task) -> int:
        if pool is None:
            with reading(""):  # GDAL is then set up once for the block
                return batcher.add(task.path, function(worker, task.block))
        given = job_file, pool.threads_each, function, task, only_read
        try:
            block = pool.executor.submit(_compute_elsewhere, *given).result()
        except pool.death as error:
            raise DamagemapError(
                "A process that read the imagery was stopped, perhaps for lack of memory. Run the "
                "command again; finished blocks are kept."
            ) from error
        return batcher.add(task.path, block) if only_read else 1

    with one_thread_each(), ExitStack() as stack:
        if worker:
            stack.callback(worker.close)
        if pool:
            content, scratch = pickle.dumps(job), scratch_folder(tasks[0].path.parent)
            job_file = stack.enter_context(scratch) / hashlib.sha256(content).hexdigest()
            job_file.write_bytes(content)
        here = stack.enter_context(ThreadPoolExecutor(threads))
        try:
            for future in as_completed([here.submit(compute, task) for task in tasks]):
                for _ in range(future.result()):
                    done()
        finally:  # after a fault too, what was read is kept
            here.shutdown(cancel_futures=True)
            last = batcher.encode(least=1)
    for _ in range(last):
        done()


def _processes(cores: int) -> Pool:
    """Start processes. They end a few seconds after their last block, unless another job comes."""
    count, ignore_interrupts = min(cores, MOST_PROCESSES), (signal.SIGINT, signal.SIG_IGN)
    with _starting:
        # Unlike multiprocessing, loky does not run the user's script again in each process.
        executor = get_reusable_executor(
            count, initializer=signal.signal, initargs=ignore_interrupts, env=ENVIRONMENT
        )
    return Pool(executor, count, cores // count, BrokenProcessPool)


def _compute_elsewhere(
    job_file: Path, threads: int | None, function: BlockFunction, task: Task, only_read: bool
) -> Any:
    """Compute and store a block in another process; or only read it, for the first one's GPU."""
    if not job_file.exists():
        fix = "Mount the scenes and the output folder at the same paths on every machine"
        raise InputError(task.path.parent, "is not there on a worker", fix)
    with _starting:
        if job_file.name not in _workers:
            _workers.clear()
            job = pickle.loads(job_file.read_bytes())
            _workers[job_file.name] = job.worker(threads or usable_cores())
        worker = _workers[job_file.name]
    with one_thread_each(), reading(""):
        block = function(worker, task.block)
        if only_read:
            return block
        (batcher := _Batcher(worker)).add(task.path, block)
        return batcher.encode(least=1)
