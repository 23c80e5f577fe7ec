"""The runs that a server offers, by ids that are no paths, and the long work going on in each."""

import threading
import traceback
from collections import OrderedDict
from pathlib import Path
from typing import Any

from damagemap import DamagemapError, InputError
from damagemap.session import PROJECT_FILE, RECORD, Imagery, OpenRun, fingerprint

OPEN_AT_ONCE = 4


class CancelledError(Exception):
    pass


class ServedRun:
    """An open project, its imagery, and its one update at a time."""

    def __init__(self, project: OpenRun) -> None:
        self.project = project
        pair = project.event.pair if project.event else None
        scenes = {"before": pair.pre, "after": pair.post} if pair else {}
        self.scenes = {name: scene for name, scene in scenes.items() if scene}
        self.imagery = {name: Imagery(scene) for name, scene in self.scenes.items()}
        self.progress: dict[str, Any] | None = None
        self.failure: str | None = None
        self._cancelled, self._busy = threading.Event(), threading.Lock()

    def start_update(self, learner: str, *, find_again: bool) -> None:
        if not self._busy.acquire(blocking=False):
            raise InputError(self.project.folder.name, "is being updated", "Wait, or cancel that")
        self._cancelled.clear()
        self.failure = None
        self._report("Starting", 0, 0)
        threading.Thread(target=self._update, args=(learner, find_again)).start()

    def cancel(self) -> None:
        self._cancelled.set()

    def _report(self, stage: str, done: int, total: int) -> None:
        if self._cancelled.is_set():
            raise CancelledError
        self.progress = {"stage": stage, "done": done, "total": total}

    def _update(self, learner: str, find_again: bool) -> None:
        try:
            self.project.update(learner, self._report, find_again=find_again)
        except CancelledError:
            pass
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
    def __init__(self, runs: Path, named_run: Path | None, weights: Path | None) -> None:
        self.runs, self.named_run, self._weights = runs, named_run, weights
        self._served: OrderedDict[str, ServedRun] = OrderedDict()
        self._lock = threading.Lock()

    def folders(self) -> dict[str, Path]:
        """The named run, then the others from the newest."""
        found = [
            file.parent
            for name in (RECORD, PROJECT_FILE)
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
                served = self._served[identifier] = ServedRun(OpenRun(folder, self._weights))
            self._served.move_to_end(identifier)
            for key, old in list(self._served.items())[:-OPEN_AT_ONCE]:
                if not old.progress and not old.project.saver.is_behind:
                    del self._served[key]
            return served

    def close(self) -> None:
        for served in self._served.values():
            served.cancel()
            served.project.saver.save_now()
