"""The evidence log on disk: an SQLite table of actions, which is only ever appended to."""

import json
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock

from damagemap.core.status import Grade
from damagemap.inputs.labels import Evidence
from damagemap.inputs.marks import Mark
from damagemap.run.evidence.ledger import Action, Ledger
from damagemap.run.folder import LOG
from tiles.atomic import atomic_path, writing
from tiles.errors import InputError
from tiles.source import file_stamp

LOG_FORMAT = 1
SCHEMA = f"""
PRAGMA user_version = {LOG_FORMAT};
CREATE TABLE actions (
    position INTEGER PRIMARY KEY, at TEXT, kind TEXT, person TEXT, token TEXT, content TEXT
);
"""


class EvidenceLog:
    """One run's log. Any number of threads and programs may read it and add to it."""

    def __init__(self, folder: Path, first_actions: Callable[[], list[Action]] = list) -> None:
        """`first_actions` gives what the folder held before it had a log."""
        self._path = folder / LOG
        self._first_actions = first_actions
        self._thread_lock = threading.RLock()
        self._file_lock = FileLock(folder / f".{LOG}.lock")
        self._ledger: Ledger | None = None
        self._stamp: str | None = None  # of the file, when it was last read

    @property
    def exists(self) -> bool:
        return self._path.exists()

    def revision(self) -> int:
        """Return a number that grows with each action that can change an output."""
        with self._thread_lock:
            return self._current().revision

    def read(self) -> Ledger:
        """Return the present state."""
        with self._thread_lock:
            return self._current().copy()

    @contextmanager
    def transaction(self) -> Iterator[Ledger]:
        """Yield the present state. The actions that are added to it are saved, all or none."""
        with self._thread_lock, writing(self._path), self._file_lock:
            if not self.exists:
                write_log(self._path.parent, self._current().actions)
            ledger = self._current()
            saved = len(ledger.actions)
            try:
                yield ledger
                if len(ledger.actions) > saved:
                    with _connected(self._path) as database:
                        _insert(database, ledger.actions[saved:], saved)
                    self._stamp = file_stamp(str(self._path))
            except BaseException:
                if len(ledger.actions) > saved:
                    self._ledger = self._stamp = None
                raise

    def _current(self) -> Ledger:
        """Read the actions that were added since the last time."""
        if not self.exists:
            self._ledger = self._ledger or Ledger(self._first_actions())
        elif self._ledger is None or self._stamp != file_stamp(str(self._path)):
            # What was read from older files may differ from the log that another program made.
            ledger = self._ledger if self._ledger and self._stamp else Ledger()
            with self._reading(), _connected(self._path) as database:
                query = "SELECT at, kind, person, token, content FROM actions WHERE position >= ?"
                for row in database.execute(f"{query} ORDER BY position", [len(ledger.actions)]):
                    ledger.add(_decode(*row))
                self._ledger, self._stamp = ledger, file_stamp(str(self._path))
        return self._ledger

    @contextmanager
    def _reading(self) -> Iterator[None]:
        with ExitStack() as stack:
            with suppress(OSError):  # a folder that cannot be written has no writer to wait for
                stack.enter_context(self._file_lock)
            yield


def write_log(folder: Path, actions: Sequence[Action]) -> None:
    """Create a log that holds these actions."""
    with atomic_path(folder / LOG) as draft, _connected(draft) as database:
        database.executescript(SCHEMA)
        _insert(database, actions, 0)


@contextmanager
def _connected(path: Path) -> Iterator[sqlite3.Connection]:
    # SQLite's own locks fail on many network shares, so a lock file stands in for them.
    address = f"file:{quote(str(path.resolve()), safe='')}?nolock=1"
    try:
        with closing(sqlite3.connect(address, uri=True)) as database, database:
            if database.execute("PRAGMA user_version").fetchone()[0] > LOG_FORMAT:
                raise InputError(path, "was saved by a later damagemap", "Upgrade damagemap")
            yield database
    except sqlite3.Error as error:
        fix = "Check that the disk has room; if the file is damaged, restore it from a copy"
        raise InputError(path, f"cannot be read or written ({error})", fix) from error


def _insert(database: sqlite3.Connection, actions: Sequence[Action], first: int) -> None:
    rows = [
        (position, action.at, action.kind, action.person, action.token, _encode(action))
        for position, action in enumerate(actions, first)
    ]
    database.executemany("INSERT INTO actions VALUES (?, ?, ?, ?, ?, ?)", rows)


def _encode(action: Action) -> str:
    """Return the action's content as JSON, without what is empty or has its default."""
    adds = []
    for row, mark in action.adds:
        defaults = Mark._field_defaults
        fields = {k: v for k, v in mark._asdict().items() if k not in defaults or v != defaults[k]}
        adds.append({"row": row} | fields)
    content = {
        "adds": adds,
        "withdraws": action.withdraws,
        "restores": action.restores,
        "amends": action.amends,
        "facts": action.facts,
        "undoes": action.undoes,
    }
    return json.dumps({key: value for key, value in content.items() if value not in (None, [], {})})


def _decode(at: str, kind: str, person: str | None, token: str | None, text: str) -> Action:
    content = json.loads(text)
    adds = []
    for fields in content.pop("adds", []):
        row, grade = fields.pop("row"), Grade(fields.pop("grade", Grade.UNKNOWN))
        adds.append(Evidence(row, Mark(**fields, grade=grade)))
    amends = {int(number): changes for number, changes in content.pop("amends", {}).items()}
    return Action(kind, person, token, at, adds, amends=amends, **content)
