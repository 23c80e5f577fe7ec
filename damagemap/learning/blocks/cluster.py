"""Run blocks on a Dask cluster. Workers read the scenes and write their results themselves."""

import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from damagemap.core.progress import Progress, silent
from damagemap.learning.blocks.interface import BlockFunction, BlockJob, Runner, Task, run_task
from damagemap.learning.blocks.local import run_locally
from tiles.errors import DamagemapError, InputError
from tiles.threads import usable_cores

CONNECT_TIMEOUT_S = 20
WORKER_TIMEOUT_S = 300
MOST_SENDINGS = 4

_workers: dict[str, Any] = {}  # in a worker's process: the current job's
_building = threading.Lock()


@dataclass(frozen=True)
class _Parcel:
    """Keeps Dask from looking into a job or a block."""

    key: str
    content: Any


def _run_on_worker(
    function: BlockFunction, job: _Parcel, task: _Parcel, threads: int | None
) -> None:
    """Compute one block in a Dask worker, which builds the job's worker only once."""
    folder = task.content.path.parent
    if not folder.is_dir():
        fix = "Mount the scenes and the output folder at the same paths on every machine"
        raise InputError(folder, "is not there on a worker", fix)
    with _building:
        if job.key not in _workers:
            _workers.clear()
            _workers[job.key] = job.content.worker(threads or usable_cores())
        worker = _workers[job.key]
    run_task(function, worker, task.content)


@dataclass(frozen=True)
class ClusterRunner:
    """Runs tasks on a cluster, and sends those of lost workers again."""

    client: Any
    threads: int | None
    progress: Progress = silent

    def __call__(
        self,
        function: BlockFunction,
        job: BlockJob,
        tasks: Sequence[Task],
        done: Callable[[], None],
    ) -> None:
        """Compute the tasks on the cluster's workers."""
        from distributed import KilledWorker, as_completed

        waiting = list(tasks)
        for _ in range(MOST_SENDINGS):
            self._wait_for_a_worker()
            key = uuid.uuid4().hex
            # Straight to every worker: the weights and int8's sample chips bypass the scheduler.
            sent = self.client.scatter(_Parcel(key, job), broadcast=True, direct=True, hash=False)
            futures = {
                self.client.submit(
                    _run_on_worker, function, sent, _Parcel(key, task), self.threads, pure=False
                ): task
                for task in waiting
            }
            waiting = []
            try:
                for future in as_completed(futures):  # type: ignore[no-untyped-call]
                    # A scattered job dies with the last worker that holds it, and so do its tasks.
                    if future.cancelled() or isinstance(future.exception(), KilledWorker):
                        waiting.append(futures[future])
                    else:
                        future.result()
                        done()
            finally:
                self.client.cancel(list(futures))
            if not waiting:
                return
        raise DamagemapError(
            "The cluster's workers keep dying. Check their memory and their logs; finished "
            "blocks are kept."
        )

    def _wait_for_a_worker(self) -> None:
        if not self.client.nthreads():
            self.progress(f"Waiting up to {WORKER_TIMEOUT_S} s for a Dask worker", 0, 0)
        try:
            self.client.wait_for_workers(1, timeout=WORKER_TIMEOUT_S)
        except TimeoutError as error:
            raise InputError(
                "--scheduler", "has no workers", "Start one with `dask worker ADDRESS`"
            ) from error


@contextmanager
def open_runner(
    workers: int | None = None, scheduler: str | None = None, progress: Progress = silent
) -> Iterator[Runner]:
    """Yield a runner: for this process, for a local cluster, or for a scheduler's cluster."""
    if not workers and not scheduler:
        yield run_locally
        return
    if workers and scheduler:
        raise InputError("--workers", "was given together with --scheduler", "Give one of them")
    try:
        from distributed import Client, LocalCluster
    except ImportError as error:
        fix = 'In the project\'s folder, run: pip install ".[dask]"'
        raise InputError("--scheduler" if scheduler else "--workers", "needs Dask", fix) from error
    with ExitStack() as stack:
        address: Any = scheduler or stack.enter_context(
            LocalCluster(  # type: ignore[no-untyped-call]
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                memory_limit=0,
            )
        )
        try:
            client = stack.enter_context(Client(address, timeout=CONNECT_TIMEOUT_S))  # type: ignore[no-untyped-call]
        except (OSError, ValueError) as error:
            raise InputError(str(scheduler), "no scheduler answers", "Check its address") from error
        yield ClusterRunner(
            client, max(1, usable_cores() // workers) if workers else None, progress
        )
