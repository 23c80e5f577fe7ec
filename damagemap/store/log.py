"""The store on disk: an SQLite table of actions that only grows, and the blobs that it names."""

import json
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock

from damagemap.core.status import Grade
from damagemap.inputs.labels import Evidence
from damagemap.inputs.marks import Mark
from damagemap.store.folder import LOG, STATE, is_own_file
from damagemap.store.ledger import Action
from damagemap.store.state import RunState
from tiles.atomic import atomic_path, writing
from tiles.errors import InputError
from tiles.source import file_stamp

LOG_FORMAT = 2
SCHEMA = """
CREATE TABLE actions (
    position INTEGER PRIMARY KEY, at TEXT, kind TEXT, person TEXT, token TEXT, content TEXT
);
"""


class Store:
    """One run's store. Any number of threads and programs may read it and commit to it."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._path = folder, folder / LOG
        self._thread_lock = threading.RLock()
        self._file_lock = FileLock(folder / f".{LOG}.lock")
        self._state, self._n_saved = RunState(folder), 0
        self._stamp: str | None = None  # of the file, when it was last read

    def read(self) -> RunState:
        """Return a copy of the present state. Changes to it stay a draft until they are merged."""
        with self._thread_lock:
            return self._current().copy()

    @contextmanager
    def reading(self) -> Iterator[RunState]:
        """Yield the present state itself, to look at."""
        with self._thread_lock:
            yield self._current()

    @contextmanager
    def commit(self) -> Iterator[RunState]:
        """Yield the present state. The changes that are made to it are saved, all or none."""
        with self._thread_lock, writing(self._path), self._file_lock:
            state = self._current()
            length, blobs = len(state.actions), dict(state.blobs)
            try:
                yield state
                self._save(state)
            except BaseException:
                if len(state.actions) > length:
                    self._state = RunState(self.folder, state.actions[:length])
                    self._state.blobs = blobs
                raise
            if blobs != state.blobs:
                # A reader may not have loaded the blobs of the state before yet.
                self._drop_blobs_but(
                    {each.path for each in (*blobs.values(), *state.blobs.values())}
                )

    def hold_unsaved(self, draft: RunState) -> None:
        """Take a draft as the state, though it cannot be written. The next commit tries again."""
        with self._thread_lock:
            self._current().merge(draft)

    def _save(self, state: RunState) -> None:
        """Write the blobs, and then the actions. Until those name it, a blob is only litter."""
        for blob in state.blobs.values():
            if blob.unsaved:
                with atomic_path(blob.path) as draft:
                    draft.write_bytes(blob.unsaved)
        if not self._path.exists():
            _create_log(self._path, state.actions)
        elif len(state.actions) > self._n_saved:
            with _connected(self._path) as database:
                _insert(database, state.actions[self._n_saved :], self._n_saved)
        self._n_saved, self._stamp = len(state.actions), file_stamp(str(self._path))
        for blob in state.blobs.values():
            blob.unsaved = None

    def _drop_blobs_but(self, kept: set[Path]) -> None:
        with suppress(OSError):  # the commit stands, with or without its litter
            for file in (self.folder / STATE).iterdir():
                if file not in kept and is_own_file(file, self.folder):
                    file.unlink()

    def _current(self) -> RunState:
        """Read the actions that others have added since the last time."""
        if not self._path.exists() or self._stamp == file_stamp(str(self._path)):
            return self._state
        with ExitStack() as stack:
            with suppress(OSError):  # a folder that cannot be written has no writer to wait for
                stack.enter_context(self._file_lock)
            database = stack.enter_context(_connected(self._path))
            query = "SELECT at, kind, person, token, content FROM actions WHERE position >= ?"
            if known := self._state.actions:
                last = database.execute(f"{query} LIMIT 1", [len(known) - 1]).fetchone()
                if not last or last[0] != known[-1].at:  # the file is another run's now
                    self._state = RunState(self.folder)
            for row in database.execute(f"{query} ORDER BY position", [len(self._state.actions)]):
                self._state.add(_decode(*row))
            self._n_saved, self._stamp = len(self._state.actions), file_stamp(str(self._path))
        return self._state


def write_copy(state: RunState, folder: Path) -> None:
    """Write a new store that holds this state."""
    (folder / STATE).mkdir(parents=True, exist_ok=True)
    for blob in state.blobs.values():
        (folder / STATE / blob.path.name).write_bytes(blob.content())
    _create_log(folder / LOG, state.actions)


def _create_log(path: Path, actions: Sequence[Action]) -> None:
    with atomic_path(path) as draft, _connected(draft) as database:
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
    database.execute(f"PRAGMA user_version = {LOG_FORMAT}")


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
