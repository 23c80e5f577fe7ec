"""Run a function over blocks on this machine. Each result is kept the moment it is finished."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from damagemap.encoding.encoder import usable_cores
from damagemap.survey.job import Job, Worker
from tiles.atomic import atomic_path
from tiles.grid import Array

MOST_READERS = 8

BlockFunction = Callable[[Worker, Any], dict[str, Array]]
Task = tuple[Path, Any]  # where the result goes, and the block


class Runner(Protocol):
    def __call__(
        self, function: BlockFunction, job: Job, tasks: Sequence[Task], done: Callable[[], None]
    ) -> None: ...


def save_arrays(path: Path, arrays: dict[str, Any]) -> None:
    with atomic_path(path) as draft:
        np.savez(draft, **arrays)


def run_task(function: BlockFunction, worker: Worker, task: Task) -> None:
    path, block = task
    save_arrays(path, function(worker, block))


@contextmanager
def _one_thread_each() -> Iterator[None]:
    """The arrays here are small: numpy's and OpenCV's own threads would only spin."""
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1, "blas"):
            yield
    finally:
        cv2.setNumThreads(before)


def run_locally(
    function: BlockFunction, job: Job, tasks: Sequence[Task], done: Callable[[], None]
) -> None:
    """Several blocks are in flight, so that one is read while another is encoded."""
    readers = min(MOST_READERS, max(2, usable_cores()), len(tasks))
    worker = Worker(job, usable_cores(), readers)
    with worker.reader, _one_thread_each(), ThreadPoolExecutor(readers) as pool:
        try:
            for future in as_completed(
                [pool.submit(run_task, function, worker, task) for task in tasks]
            ):
                future.result()
                done()
        finally:
            pool.shutdown(cancel_futures=True)
