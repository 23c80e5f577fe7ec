"""When an open run writes its files, and its hold on the folder meanwhile."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from damagemap.run.folder import RECORD, exclusive
from tiles.errors import DamagemapError, InputError
from tiles.source import file_stamp

QUIET_S = 2.0  # a burst of clicks is saved once
MOST_TIME_SAVING = 0.15  # a large run waits longer, or a team's server would do little else


class FolderHold:
    """Holds a folder against other programs. The threads of one open run share it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._stamp = file_stamp(str(folder / RECORD))
        self._lock = threading.Lock()
        self._holders = 0
        self._held = ExitStack()

    @property
    def is_outdated(self) -> bool:
        """Whether another program has written a run here since."""
        return not self._holders and self._stamp != file_stamp(str(self._folder / RECORD))

    @contextmanager
    def holding(self) -> Iterator[None]:
        with self._lock:
            if self.is_outdated:
                raise InputError(self._folder, "was changed by another run", "Reload the page")
            if not self._holders:
                self._held.enter_context(exclusive(self._folder))
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._stamp = file_stamp(str(self._folder / RECORD))
                self._holders -= 1
                if not self._holders:
                    self._held.close()


class DelayedSave:
    """Calls `save` in the background, once the changes have paused."""

    def __init__(self, save: Callable[[], object]) -> None:
        self.error: DamagemapError | OSError | None = None  # of the last try
        self._save = save
        self._took_s = 0.0
        self._timer: threading.Timer | None = None
        self._lock = threading.Lock()

    def schedule(self) -> None:
        """Start the wait again."""
        with self._lock:
            if self._timer:
                self._timer.cancel()
            self._timer = threading.Timer(max(QUIET_S, self._took_s / MOST_TIME_SAVING), self._run)
            self._timer.daemon = False  # the last change is saved even while the server stops
            self._timer.start()

    def cancel(self) -> None:
        with self._lock:
            if self._timer:
                self._timer.cancel()

    def _run(self) -> None:
        started = time.perf_counter()
        try:
            self._save()
        except (DamagemapError, OSError) as error:
            self.error = error
        else:
            self.error, self._took_s = None, time.perf_counter() - started
