"""What goes on beside a person's clicks: saving, and one long job at a time."""

import threading
import time
import traceback
from collections.abc import Callable

from damagemap.core.progress import Progress
from tiles.errors import DamagemapError, InputError

QUIET_S = 2.0  # a burst of clicks is saved once
MOST_TIME_SAVING = 0.15  # a large run waits longer, or a team's server would do little else


class DelayedSave:
    """Calls `save` in the background, a while after a change."""

    def __init__(self, save: Callable[[], object]) -> None:
        self.error: DamagemapError | OSError | None = None  # of the last try
        self._save = save
        self._took_s = 0.0
        self._timer: threading.Timer | None = None
        self._lock = threading.Lock()

    def schedule(self) -> None:
        """Start the wait, unless it has begun: steady clicking must not put the save off."""
        with self._lock:
            if self._timer is None:
                wait_s = max(QUIET_S, self._took_s / MOST_TIME_SAVING)
                self._timer = threading.Timer(wait_s, self._run)
                self._timer.daemon = False  # the last change is saved even while the server stops
                self._timer.start()

    def cancel(self) -> None:
        with self._lock:
            if self._timer:
                self._timer.cancel()
            self._timer = None

    def _run(self) -> None:
        self.cancel()
        started = time.perf_counter()
        try:
            self._save()
        except (DamagemapError, OSError) as error:
            self.error = error
        else:
            self.error, self._took_s = None, time.perf_counter() - started


class CancelledError(Exception):
    """Raised in a job's thread, to stop it."""


class BackgroundJob:
    """One long job at a time, in a thread of its own."""

    def __init__(self, when_done: Callable[[], None]) -> None:
        self.progress: dict[str, object] | None = None  # None while there is no job
        self.failure: Exception | None = None  # of the last one
        self.cancellations = 0
        self._when_done = when_done
        self._cancelled = threading.Event()
        self._busy = threading.Lock()

    def start(self, work: Callable[[Progress], object]) -> None:
        if not self._busy.acquire(blocking=False):
            raise InputError("The map", "is being updated", "Wait, or cancel that")
        self._cancelled.clear()
        self.failure = None
        self._report("Starting", 0, 0)
        threading.Thread(target=self._do, args=[work]).start()

    def cancel(self) -> None:
        """Ask the job to stop at its next step."""
        if self.progress:
            self._cancelled.set()
            self.progress = {"stage": "Cancelling", "done": 0, "total": 0}

    def stop(self) -> None:
        """Cancel the job, and wait for that."""
        self.cancel()
        with self._busy:
            self.progress = None

    def _report(self, stage: str, done: int, total: int) -> None:
        if self._cancelled.is_set():
            raise CancelledError
        self.progress = {"stage": stage, "done": done, "total": total}

    def _do(self, work: Callable[[Progress], object]) -> None:
        try:
            work(self._report)
        except CancelledError:
            self.cancellations += 1
        except Exception as error:
            if not isinstance(error, DamagemapError | OSError):
                traceback.print_exc()
            self.failure = error
        finally:
            self.progress = None
            self._busy.release()
        if not (self.failure or self._cancelled.is_set()):
            self._when_done()
