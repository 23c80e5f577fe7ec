"""The runs that a server offers, by ids that are no paths, and the long work going on in each."""

import secrets
import shutil
import threading
import traceback
from collections import OrderedDict
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from damagemap import DamagemapError, InputError
from damagemap.session import (
    FEWEST_MARKS,
    PROJECT_FILE,
    ROUND_SIZE,
    Imagery,
    OpenRun,
    earlier_imagery,
    fingerprint,
    names,
    read_record,
    writing,
)

OPEN_AT_ONCE = 4
DELETED = ".deleted"


class CancelledError(Exception):
    pass


class ServedRun:
    """An open run, its imagery, and its one update at a time."""

    def __init__(self, project: OpenRun) -> None:
        self.project = project
        self.progress: dict[str, Any] | None = None
        self.failure: str | None = None
        self.cancellations = 0
        self._cancelled = threading.Event()
        self._busy = threading.Lock()
        self._earlier: dict[int, Imagery | None] = {}
        self._open_imagery()

    def _open_imagery(self) -> None:
        pair = self.project.event.pair if self.project.event else None
        scenes = {"before": pair.pre, "after": pair.post} if pair else {}
        self.imagery = {name: Imagery(scene) for name, scene in scenes.items() if scene}

    def imagery_of(self, date: str, row: int) -> Imagery:
        """From after, the building's latest clear view."""
        base = self.project.view.base
        version = int(base.imagery_version[row])
        if date == "before" or version == base.record.imagery_version:
            return self.imagery[date]
        if version not in self._earlier:
            self._earlier[version] = earlier_imagery(self.project.folder, base.record, version)
        return self._earlier[version] or self.imagery[date]

    def start_update(self, learner: str | None, *, find_again: bool) -> None:
        self._start(lambda: self.project.update(learner, self._report, find_again=find_again))

    def update_if_due(self) -> None:
        """A review updates the map by itself, between rounds."""
        view = self.project.view
        can_learn = (
            view.is_mapped
            or sum(mark.status == "damaged" and mark.used for mark in view.marks) >= FEWEST_MARKS
        )
        if can_learn and view.unlearned >= ROUND_SIZE and self.imagery:
            with suppress(InputError):  # one is under way
                self.start_update(None, find_again=False)

    def start_version(self, changes: dict[str, Any], files: Path) -> None:
        """`files` is the folder of the uploads, which is removed if they lead to no version."""

        def carry_forward() -> None:
            version = self.project.view.base.record.version
            try:
                self.project.carry_forward(changes, self._report)
            finally:
                if read_record(self.project.folder).version == version:
                    shutil.rmtree(files, ignore_errors=True)
            self._open_imagery()

        self._start(carry_forward)

    def cancel(self) -> None:
        if self.progress:
            self._cancelled.set()
            self.progress = {"stage": "Cancelling", "done": 0, "total": 0}

    def close(self) -> None:
        """Waits for any update to stop."""
        self.cancel()
        with self._busy:
            self.progress = None
            for imagery in filter(None, (*self.imagery.values(), *self._earlier.values())):
                imagery.close()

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
            self.failure = str(error)
        except Exception as error:
            traceback.print_exc()
            self.failure = f"The update failed ({error}). Your marks are safe."
        finally:
            self.progress = None
            self._busy.release()


def run_id(folder: Path) -> str:
    return fingerprint(str(folder.resolve()))


class RunRegistry:
    def __init__(self, runs: Path, named_run: Path | None, machine: dict[str, Any] | None) -> None:
        self.runs, self.named_run, self._machine = runs, named_run, machine
        self._served: OrderedDict[str, ServedRun] = OrderedDict()
        self._lock = threading.Lock()

    def folders(self) -> dict[str, Path]:
        """The named run, then the others from the newest."""
        found = [
            file.parent
            for name in (names.RECORD, PROJECT_FILE)
            for file in self.runs.glob(f"[!.]*/{name}")
        ]
        found.sort(key=lambda folder: -folder.stat().st_mtime)
        return {run_id(folder): folder.resolve() for folder in (self.named_run, *found) if folder}

    def served(self, identifier: str) -> ServedRun | None:
        with self._lock:
            served = self._served.get(identifier)
            if served is None or served.project.saver.is_outdated:
                if (folder := self.folders().get(identifier)) is None:
                    return None
                served = self._served[identifier] = ServedRun(OpenRun(folder, self._machine))
            self._served.move_to_end(identifier)
            for key, old in list(self._served.items())[:-OPEN_AT_ONCE]:
                if not old.progress and not old.project.saver.is_behind:
                    del self._served[key]
            return served

    def delete(self, served: ServedRun) -> None:
        """It only moves aside, so that a slip of the hand loses nobody's answers."""
        folder, saver = served.project.folder, served.project.saver
        served.close()
        with self._lock, saver.writing, writing(folder):
            saver.forget()
            (folder.parent / DELETED).mkdir(exist_ok=True)
            folder.rename(folder.parent / DELETED / f"{folder.name}-{secrets.token_hex(3)}")
            self._served.pop(run_id(folder), None)
            if self.named_run and run_id(self.named_run) == run_id(folder):
                self.named_run = None

    def close(self) -> None:
        with ExitStack() as each:  # one run's fault must not cost another its last save
            for served in self._served.values():
                each.callback(served.project.saver.save_now)
                each.callback(served.close)
