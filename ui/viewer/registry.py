"""The runs that a server offers, by ids that are no paths."""

import threading
from collections import OrderedDict
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from damagemap.commands.viewer import ServedRun, run_list

OPEN_AT_ONCE = 4

run_id = run_list.folder_id


class RunRegistry:
    """The runs in the folder `runs`, and the one that was named on the command line."""

    def __init__(self, runs: Path, named_run: Path | None, machine: dict[str, Any] | None) -> None:
        self.runs, self.named_run, self._machine = runs, named_run, machine
        self._served: OrderedDict[str, ServedRun] = OrderedDict()
        self._lock = threading.RLock()

    def folders(self) -> dict[str, Path]:
        """Return the folders by their ids: the named run, then the others from the newest."""
        found = (self.named_run, *run_list.find_runs(self.runs))
        return {run_id(folder): folder.resolve() for folder in found if folder}

    def served(self, identifier: str) -> ServedRun | None:
        """Return the run with this id, opening it if needed; None if there is none.

        A run's id, a "v" and a number name one of its earlier versions.
        """
        with self._lock:
            served = self._served.get(identifier)
            if served is None:
                if (served := self._open(identifier)) is None:
                    return None
                self._served[identifier] = served
            self._served.move_to_end(identifier)
            for key, old in list(self._served.items())[:-OPEN_AT_ONCE]:
                if not old.job.progress and not (old.autosave and old.is_behind):
                    self._served.pop(key).imagery.close()
            return served

    def _open(self, identifier: str) -> ServedRun | None:
        of_run, _, number = identifier.partition("v")
        if not number:
            folder = self.folders().get(identifier)
            return ServedRun(folder, self._machine, autosave=True) if folder else None
        if (latest := self.served(of_run)) is None:
            return None
        folders = {str(n): each.state.folder for n, each in latest.earlier_versions().items()}
        if number not in folders:
            return None
        earlier = ServedRun(folders[number], self._machine)
        earlier.latest = latest
        return earlier

    def delete(self, served: ServedRun) -> None:
        """Take a run off the list, and move its folder aside."""
        identifier = run_id(served.folder)
        served.close()
        with self._lock:
            versions = [key for key in self._served if key.startswith(identifier)]
            for key in versions:  # Windows moves no folder while an image in it is open
                self._served[key].close()
            run_list.move_aside(served)
            for key in versions:
                del self._served[key]
            if self.named_run and run_id(self.named_run) == identifier:
                self.named_run = None

    def close(self) -> None:
        """Stop all updates, and save every run."""
        with ExitStack() as each:  # one run's fault must not cost another its last save
            for served in self._served.values():
                if served.autosave:
                    each.callback(served.save)
                each.callback(served.close)
