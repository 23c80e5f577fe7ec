"""Progress reports, and the time that each stage takes."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Progress = Callable[[str, int, int], None]
"""Called with a stage's name, the steps done and the steps in all. It may raise, to cancel."""


def silent(stage: str, done: int, total: int) -> None:
    """The Progress that shows nothing."""


_process_start: list[float] = []  # of a command, until its first job has accounted for it


def start_clock() -> None:
    """Note when this command's process began. Until now it only computed, and never waited."""
    _process_start[:] = [time.perf_counter() - time.process_time()]


class Stopwatch:
    """The seconds of each stage of a job."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self._began = time.perf_counter()

    def add_opening(self, opening_s: float) -> None:
        """Add what came before this stopwatch: opening the files, and starting the command."""
        self._began -= opening_s
        if _process_start:
            self.seconds["start"] = round(self._began - _process_start[0], 2)
            self._began = _process_start.pop()
        self.seconds["open"] = round(opening_s, 2)

    def account(self) -> dict[str, float]:
        """Return all seconds so far. Those outside every stage are called "other"."""
        other = time.perf_counter() - self._began - sum(self.seconds.values())
        return self.seconds | {"other": round(max(other, 0), 2)}

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[name] = round(self.seconds.get(name, 0) + time.perf_counter() - start, 2)
