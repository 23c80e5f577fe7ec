"""The runs that a server offers, by ids that are no paths, and the long work going on in each."""

import shutil
import threading
import traceback
from collections import OrderedDict
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from damagemap import DamagemapError, InputError
from damagemap.session import OpenRun, RunImagery, history, shelf
from ui.viewer.wording import error_text

OPEN_AT_ONCE = 4

run_id = shelf.folder_id


class CancelledError(Exception):
    """Raised in an update's thread, to stop it."""


class ServedRun:
    """An open run, its imagery, and its one update at a time."""

    def __init__(self, opened: OpenRun, latest: OpenRun | None = None) -> None:
        self.opened = opened
        self.latest = latest  # the run itself, if `opened` is one of its earlier versions
        self.imagery = RunImagery(opened.scenes)
        self.progress: dict[str, Any] | None = None
        self.failure: str | None = None
        self.cancellations = 0
        self._cancelled = threading.Event()
        self._busy = threading.Lock()

    def start_update(self, learner: str | None, *, find_again: bool) -> None:
        """Train the learner again, in the background."""
        self._start(lambda: self.opened.retrain(learner, self._report, find_again=find_again))

    def update_if_due(self) -> None:
        """Train the learner again, if enough is new for it."""
        view = self.opened.view
        if self.opened.scenes and view.is_assessed and view.needs_retraining:
            with suppress(InputError):  # an update is under way
                self.start_update(None, find_again=False)

    def start_version(self, changes: dict[str, Any], files: Path) -> None:
        """Make the next version in the background. If that fails, the uploaded `files` go."""

        def make_version() -> None:
            version = self.opened.assessment.record.version
            try:
                self.opened.make_next_version(changes, self._report)
            finally:
                if self.opened.assessment.record.version == version:
                    shutil.rmtree(files, ignore_errors=True)
            self.reopen_imagery()

        try:
            self._start(make_version)
        except InputError:
            shutil.rmtree(files, ignore_errors=True)
            raise

    def reopen_imagery(self) -> None:
        self.imagery = RunImagery(self.opened.scenes)

    def cancel(self) -> None:
        """Ask the update to stop at its next step."""
        if self.progress:
            self._cancelled.set()
            self.progress = {"stage": "Cancelling", "done": 0, "total": 0}

    def close(self) -> None:
        """Stop any update, wait for that, and close the imagery."""
        self.cancel()
        with self._busy:
            self.progress = None
            self.imagery.close()

    def _start(self, work: Callable[[], None]) -> None:
        if not self._busy.acquire(blocking=False):
            raise InputError("The map", "is being updated", "Wait, or cancel that")
        self._cancelled.clear()
        self.failure = None
        self._report("Starting", 0, 0)
        threading.Thread(target=self._do, args=[work]).start()

    def _report(self, stage: str, done: int, total: int) -> None:
        if self._cancelled.is_set():
            raise CancelledError
        self.progress = {"stage": stage, "done": done, "total": total}

    def _do(self, work: Callable[[], None]) -> None:
        try:
            work()
        except CancelledError:
            self.cancellations += 1
        except (DamagemapError, OSError) as error:
            self.failure = error_text(error)
        except Exception as error:
            traceback.print_exc()
            self.failure = f"The update failed ({error}). Your marks are safe."
        finally:
            self.progress = None
            self._busy.release()


class RunRegistry:
    """The runs in the folder `runs`, and the one that was named on the command line."""

    def __init__(self, runs: Path, named_run: Path | None, machine: dict[str, Any] | None) -> None:
        self.runs, self.named_run, self._machine = runs, named_run, machine
        self._served: OrderedDict[str, ServedRun] = OrderedDict()
        self._lock = threading.RLock()

    def folders(self) -> dict[str, Path]:
        """Return the folders by their ids: the named run, then the others from the newest."""
        found = (self.named_run, *shelf.find_runs(self.runs))
        return {run_id(folder): folder.resolve() for folder in found if folder}

    def served(self, identifier: str) -> ServedRun | None:
        """Return the run with this id, opening it if needed; None if there is none.

        A run's id, a "v" and a number name one of its earlier versions.
        """
        with self._lock:
            served = self._served.get(identifier)
            if served is None or served.opened.hold.is_outdated:
                if (served := self._open(identifier)) is None:
                    return None
                self._served[identifier] = served
            self._served.move_to_end(identifier)
            for key, old in list(self._served.items())[:-OPEN_AT_ONCE]:
                if not old.progress and not old.opened.is_behind:
                    del self._served[key]
            return served

    def _open(self, identifier: str) -> ServedRun | None:
        of_run, _, number = identifier.partition("v")
        if not number:
            folder = self.folders().get(identifier)
            return ServedRun(OpenRun(folder, self._machine, autosave=True)) if folder else None
        if (latest := self.served(of_run)) is None:
            return None
        folders = {str(n): path for n, path in history.earlier_versions(latest.opened).items()}
        folder = folders.get(number)
        return ServedRun(OpenRun(folder, self._machine), latest.opened) if folder else None

    def delete(self, served: ServedRun) -> None:
        """Take a run off the list, and move its folder aside."""
        identifier = run_id(served.opened.folder)
        served.close()
        with self._lock:
            shelf.move_aside(served.opened)
            for key in [key for key in self._served if key.startswith(identifier)]:
                del self._served[key]
            if self.named_run and run_id(self.named_run) == identifier:
                self.named_run = None

    def close(self) -> None:
        """Stop all updates, and save every run."""
        with ExitStack() as each:  # one run's fault must not cost another its last save
            for served in self._served.values():
                if served.opened.autosave:
                    each.callback(served.opened.autosave.cancel)
                if not served.opened.hold.is_outdated and not served.latest:
                    each.callback(served.opened.save)
                each.callback(served.close)
