"""What a job, a block and a runner are."""

import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from tiles.atomic import atomic_path
from tiles.grid import Array

Finish = Callable[[Any, list[Array]], dict[str, Array]]
"""From a worker and its outputs for a block's samples, to the arrays to store."""


class Unencoded(NamedTuple):
    """A block that is read, and waits for the network. Batches may then span blocks.

    It can be pickled.
    """

    samples: list[Any]  # for the worker's `encode`
    finish: Finish


BlockFunction = Callable[[Any, Any], dict[str, Array] | Unencoded]
"""A pure function of a job's worker and one block."""


class Task(NamedTuple):
    """One block to compute."""

    path: Path  # where the result goes
    block: Any
    reading_s: float = 0  # about how long Python is busy with it, if that is most of the work


class BlockJob(Protocol):
    """All that any block needs. It can be pickled; the worker that it makes holds open files."""

    @property
    def may_use_gpu(self) -> bool: ...

    def worker(self, threads: int, callers: int = 1) -> Any:
        """Make a worker with `close`, `encode` and `batch_size`, for `callers` threads."""
        ...


def save_arrays(path: Path, arrays: dict[str, Any]) -> None:
    """Store a block's arrays, whole or not at all."""
    with atomic_path(path) as draft:
        np.savez(draft, **arrays)


def is_whole(path: Path) -> bool:
    """Whether stored arrays can be read. A full disk or a cut copy leaves some that cannot."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (OSError, EOFError, zipfile.BadZipFile):
        return False
