"""The store on disk: an SQLite table of actions that only grows, and the blobs that it names."""

import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock
from pydantic import BaseModel

from damagemap.core.fingerprints import file_fingerprint
from damagemap.results.store.folder import LOG, STATE, is_own_file
from damagemap.results.store.ledger import Action
from damagemap.results.store.state import RunState
from tiles.atomic import atomic_path, writing
from tiles.errors import InputError
from tiles.source import file_stamp

LOG_FORMAT = 3
LOCK_TIMEOUT_S = 60
SCHEMA = """
CREATE TABLE IF NOT EXISTS actions (
    position INTEGER PRIMARY KEY, at TEXT, kind TEXT, person TEXT, token TEXT, content TEXT
);
CREATE TABLE IF NOT EXISTS manifest (id INTEGER PRIMARY KEY, content TEXT);
"""


class Manifest(BaseModel):
    """The output files that damagemap has written. It replaces and deletes no others."""

    shows: str | None = None  # the time of the last action that all outputs show
    keys: dict[str, str] = {}  # of each output: what it was made from
    files: dict[str, list[str]] = {}  # of each output
    checksums: dict[str, list[str]] = {}  # of each file, as it was written


class Store:
    """One run's store. Any number of threads and programs may read it and commit to it."""

    def __init__(self, folder: Path, version: RunState | None = None) -> None:
        """With a `version`, the store holds only that, and cannot be changed."""
        self.folder, self._path, self.is_version = folder, folder / LOG, version is not None
        self._thread_lock = threading.RLock()
        self._file_lock = FileLock(folder / f".{LOG}.lock", timeout=LOCK_TIMEOUT_S)
        self._state, self._n_saved = version or RunState(folder), 0
        self._stamp: str | None = None  # of the file, when it was last read
        self.format = LOG_FORMAT
        self.manifest = Manifest()  # as of the last reading

    def read(self) -> RunState:
        """Return a copy of the present state. Changes to it stay a draft until they are merged."""
        with self._thread_lock:
            return self._current().copy()

    @contextmanager
    def reading(self) -> Iterator[RunState]:
        """Yield the present state itself, to look at."""
        with self._thread_lock:
            yield self._current()

    def save_manifest(self, manifest: Manifest) -> None:
        with self.commit():
            self.manifest = manifest

    @contextmanager
    def commit(self) -> Iterator[RunState]:
        """Yield the present state. The changes that are made to it are saved, all or none."""
        if self.is_version:
            raise InputError(self.folder, "is an earlier version", "Change the run itself")
        with self._thread_lock, writing(self._path), self._file_lock:
            state = self._current()
            length, blobs, manifest = len(state.actions), dict(state.blobs), self.manifest
            try:
                yield state
                _save_blobs(state)  # first: until an action names it, a blob is only litter
                if len(state.actions) > self._n_saved or self.manifest is not manifest:
                    self._save(state)
            except BaseException:
                self.manifest = manifest
                if len(state.actions) > length:
                    self._state = RunState(self.folder, state.actions[:length])
                    self._state.blobs = blobs
                raise
            if blobs != state.blobs:
                # A reader may not have loaded the blobs of the state before yet.
                kept = {each.path.name for each in (*blobs.values(), *state.blobs.values())}
                _drop_blobs(self.folder / STATE, kept)

    def _save(self, state: RunState) -> None:
        is_new = not self._path.exists()
        with atomic_path(self._path) if is_new else nullcontext(self._path) as path:
            _insert(path, state.actions, 0 if is_new else self._n_saved, self.manifest)
        self._n_saved, self._stamp = len(state.actions), file_stamp(str(self._path))
        self.format = LOG_FORMAT

    def _current(self) -> RunState:
        """Read the actions that others have added since the last time."""
        is_stored = self._path.exists() and not self.is_version
        if not is_stored or self._stamp == file_stamp(str(self._path)):
            return self._state
        with ExitStack() as stack:
            if os.access(self.folder, os.W_OK):  # else it has no writer to wait for
                with suppress(OSError):
                    stack.enter_context(self._file_lock)
            database = stack.enter_context(_connected(self._path))
            query = "SELECT at, kind, person, token, content FROM actions WHERE position >= ?"
            if known := self._state.actions:
                last = database.execute(f"{query} LIMIT 1", [len(known) - 1]).fetchone()
                if not last or last[0] != known[-1].at:  # the file is another run's now
                    self._state = RunState(self.folder)
            for row in database.execute(f"{query} ORDER BY position", [len(self._state.actions)]):
                self._state.add(Action.from_row(row))
            self.format = database.execute("PRAGMA user_version").fetchone()[0]
            if self.format == LOG_FORMAT:
                (content,) = database.execute("SELECT content FROM manifest").fetchone()
                self.manifest = Manifest.model_validate_json(content)
            self._n_saved, self._stamp = len(self._state.actions), file_stamp(str(self._path))
        return self._state


def _save_blobs(state: RunState) -> None:
    for blob in state.blobs.values():
        if blob.unsaved:
            with atomic_path(blob.path) as draft:
                draft.write_bytes(blob.unsaved)
            blob.unsaved = None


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


def _insert(path: Path, actions: Sequence[Action], first: int, manifest: Manifest) -> None:
    """Save the actions from this position on, and the manifest, in one transaction."""
    rows = [[position, *action.as_row()] for position, action in enumerate(actions[first:], first)]
    with _connected(path) as database:
        database.executescript(SCHEMA)
        database.execute("REPLACE INTO manifest VALUES (1, ?)", [manifest.model_dump_json()])
        database.executemany("INSERT INTO actions VALUES (?, ?, ?, ?, ?, ?)", rows)
        database.execute(f"PRAGMA user_version = {LOG_FORMAT}")


def _drop_blobs(folder: Path, kept: set[str]) -> None:
    """Delete the other blobs. Only a file that is named by its own content is one."""
    with suppress(OSError):  # the commit stands, with or without its litter
        for file in folder.glob("[0-9a-f]" * 20):
            is_unused = file.name not in kept and is_own_file(file, folder.parent)
            if is_unused and file_fingerprint(file) == file.name:
                file.unlink()
