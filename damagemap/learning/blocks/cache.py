"""Where a run's finished blocks are kept, and how missing ones get computed."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from damagemap.core.fingerprints import fingerprint
from damagemap.core.progress import Progress, Stopwatch, silent
from damagemap.learning.blocks.interface import BlockFunction, BlockJob, Task, is_whole
from damagemap.learning.blocks.runner import Cluster, run_blocks

CACHE_VERSION = 3  # raise it when a block's content changes; old blocks are then not found


@dataclass
class BlockCache:
    """A run's folder of finished blocks, and the way to compute more."""

    root: Path
    progress: Progress = silent
    cluster: Cluster | None = None
    clock: Stopwatch = field(default_factory=Stopwatch)
    blocks_computed: int = 0
    _used: set[Path] = field(default_factory=set)

    def folder(self, kind: str, *key: object) -> Path:
        """Return the folder for results of this kind that follow from `key`."""
        path = self.root.resolve() / f"{kind}-{fingerprint(CACHE_VERSION, *key)}"
        path.mkdir(parents=True, exist_ok=True)
        self._used.add(path)
        return path

    def compute(
        self,
        function: BlockFunction,
        job: Callable[[], BlockJob],
        tasks: Sequence[Task],
        stage: str,
    ) -> None:
        """Run the tasks that have no result yet."""
        missing = [task for task in tasks if not is_whole(task.path)]
        finished = iter(range(len(tasks) - len(missing), len(tasks) + 1))

        def done() -> None:
            self.progress(stage, next(finished), len(tasks))

        if missing:
            done()
            run_blocks(function, job(), missing, done, self.cluster)
            self.blocks_computed += len(missing)

    def drop_unused(self) -> None:
        """Delete the folders that this job did not ask for."""
        for path in set(self.root.resolve().glob("*-" + "[0-9a-f]" * 20)) - self._used:
            shutil.rmtree(path, ignore_errors=True)
