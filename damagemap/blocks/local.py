"""Run a function over blocks on this machine. Each result is kept the moment it is finished."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, contextmanager

import cv2
from threadpoolctl import threadpool_limits

from damagemap.blocks.interface import BlockFunction, BlockJob, Task, run_task
from damagemap.core.machine import usable_cores

MOST_READERS = 8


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
    function: BlockFunction, job: BlockJob, tasks: Sequence[Task], done: Callable[[], None]
) -> None:
    """Several blocks are in flight, so that one is read while another is encoded."""
    readers = min(MOST_READERS, max(2, usable_cores()), len(tasks))
    worker = job.worker(usable_cores(), readers)
    with closing(worker), _one_thread_each(), ThreadPoolExecutor(readers) as pool:
        try:
            for future in as_completed(
                [pool.submit(run_task, function, worker, task) for task in tasks]
            ):
                future.result()
                done()
        finally:
            pool.shutdown(cancel_futures=True)
