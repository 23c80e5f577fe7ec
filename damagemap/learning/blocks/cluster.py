"""A Dask cluster as an executor. Workers read the scenes and write their results themselves."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from damagemap.core.progress import Progress, silent
from damagemap.learning.blocks.runner import Cluster, Pool
from tiles.errors import InputError
from tiles.threads import usable_cores

MOST_IN_FLIGHT = 256  # blocks, so that workers who join late get some
CONNECT_TIMEOUT_S = 20
WORKER_TIMEOUT_S = 300


@contextmanager
def open_cluster(
    workers: int | None = None, scheduler: str | None = None, progress: Progress = silent
) -> Iterator[Cluster | None]:
    """Yield a local cluster, or a scheduler's; or None, if neither is asked for."""
    if not workers and not scheduler:
        yield None
        return
    if workers and scheduler:
        raise InputError("--workers", "was given together with --scheduler", "Give one of them")
    try:
        from distributed import Client, KilledWorker, LocalCluster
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

        def pool() -> Pool:
            if not client.nthreads():
                progress(f"Waiting up to {WORKER_TIMEOUT_S} s for a Dask worker", 0, 0)
            try:
                client.wait_for_workers(1, timeout=WORKER_TIMEOUT_S)
            except TimeoutError as error:
                fix = "Start one with `dask worker ADDRESS`"
                raise InputError("--scheduler", "has no workers", fix) from error
            threads = max(1, usable_cores() // workers) if workers else None
            return Pool(client.get_executor(pure=False), MOST_IN_FLIGHT, threads, KilledWorker)

        yield pool
