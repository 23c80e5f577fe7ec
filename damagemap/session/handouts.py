"""Which person has which building on their card, so that no two are asked the same."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from damagemap.run.answer_sheet import Queue
from damagemap.session.snapshot import Snapshot
from tiles.atomic import write_text

HANDOUTS = ".handouts.json"
LEASE_S = 600  # after this, the buildings of someone who left go to the others


def hand_out(
    folder: Path, view: Snapshot, queue: Queue, person: str | None, count: int
) -> list[int]:
    """Return the next buildings for this person. Without a person, none is reserved."""
    if queue == "review":
        return _lease(folder, person, count, view.to_review, view.is_open_to_review)
    waiting = view.to_audit()
    return _lease(folder, person, count, lambda most: waiting[:most], waiting.__contains__)


def _lease(
    folder: Path,
    person: str | None,
    count: int,
    waiting: Callable[[int], list[int]],
    is_open: Callable[[int], bool],
) -> list[int]:
    """`waiting` gives so many rows in the order to ask. The file lets this outlive the server."""
    path, now = folder / HANDOUTS, time.time()
    with FileLock(folder / f"{HANDOUTS}.lock"):
        leases = []
        with suppress(OSError, ValueError):  # at worst, two people are asked the same
            leases = [
                (row, who, until)
                for row, who, until in json.loads(path.read_bytes())
                if until > now
            ]
        others = [lease for lease in leases if lease[1] != person]
        taken = {row for row, _, _ in others}
        kept = [row for row, who, _ in leases if who == person and is_open(row)]
        fresh = [row for row in waiting(count + len(taken)) if row not in taken]
        rows = list(dict.fromkeys(kept + fresh))[:count]
        if person:
            write_text(path, json.dumps(others + [(row, person, now + LEASE_S) for row in rows]))
    return rows
