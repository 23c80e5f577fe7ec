"""Read blocks in other processes. Threads would wait for Python's lock, and starve a GPU."""

import hashlib
import pickle
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, cast

from loky import get_reusable_executor
from loky.process_executor import BrokenProcessPool

from damagemap.learning.blocks.interface import BlockFunction, BlockJob, Task, Unencoded, run_task
from tiles.atomic import scratch_folder
from tiles.errors import DamagemapError
from tiles.grid import Array
from tiles.source import reading
from tiles.threads import one_thread_each

Read = dict[str, Array] | Unencoded | None  # None for a block that is encoded and stored already
Reader = Callable[[BlockFunction, Task], Read]

# A reader's caches fill up slowly, which loky would take for a leak.
ENVIRONMENT = {"LOKY_MAX_MEMORY_LEAK_SIZE": str(4 * 2**30)}

_starting = threading.Lock()
_workers: dict[str, Any] = {}  # in a reading process: the latest job's


class _Handover(NamedTuple):
    """What a process needs to know about a job."""

    job_file: Path
    threads: int
    only_read: bool  # because the network runs in the first process, on a GPU


@contextmanager
def open_readers(job: BlockJob, count: int, threads_each: int, folder: Path) -> Iterator[Reader]:
    """Start processes for a job, which they get through a file in `folder`.

    They end a few seconds after their last block, unless another job comes.
    """
    with _starting:
        # Unlike multiprocessing, loky does not run the user's script again in each process.
        pool = get_reusable_executor(
            count, initializer=_leave_interrupts_to_the_parent, env=ENVIRONMENT
        )
    content = pickle.dumps(job)

    def read(function: BlockFunction, task: Task) -> Read:
        try:
            return cast(Read, pool.submit(_read, handover, function, task).result())
        except BrokenProcessPool as error:
            raise DamagemapError(
                "A process that read the imagery was stopped, perhaps for lack of memory. Run the "
                "command again; finished blocks are kept."
            ) from error

    with scratch_folder(folder) as scratch:
        job_file = scratch / hashlib.sha256(content).hexdigest()
        job_file.write_bytes(content)
        handover = _Handover(job_file, threads_each, job.may_use_gpu)
        yield read


def _leave_interrupts_to_the_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _read(handover: _Handover, function: BlockFunction, task: Task) -> Read:
    if (key := handover.job_file.name) not in _workers:
        while _workers:
            _workers.popitem()[1].close()
        _workers[key] = pickle.loads(handover.job_file.read_bytes()).worker(handover.threads)
    with one_thread_each(), reading(""):
        if handover.only_read:
            return function(_workers[key], task.block)
        run_task(function, _workers[key], task)
    return None
