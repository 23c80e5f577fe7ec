"""Which person has which building on their card, so that no two are asked the same."""

import json
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from damagemap.results.snapshot import Snapshot
from damagemap.results.store.sheets import Queue
from tiles.atomic import write_text

HANDOUTS = ".handouts.json"
LEASE_S = 600  # after this, the buildings of someone who left go to the others


class Lease(NamedTuple):
    row: int
    person: str
    until: float


def hand_out(folder: Path, view: Snapshot, queue: Queue, person: str, count: int) -> list[int]:
    """Return the next buildings for this person."""
    path, now = folder / HANDOUTS, time.time()
    # The file lets the reservations outlive the server.
    with FileLock(folder / f"{HANDOUTS}.lock"):
        leases = []
        with suppress(OSError, ValueError):  # at worst, two people are asked the same
            leases = [Lease(*each) for each in json.loads(path.read_bytes())]
        others = [lease for lease in leases if lease.person != person and lease.until > now]
        passed = {lease.row for lease in others}
        if others:  # in a team, a second look is another person's
            answers = view.damage_map.labels.answers
            for row in view.second_looks:
                if any(mark.person == person for mark in answers[row]):
                    passed.add(row)
        held = [lease.row for lease in leases if lease.person == person and lease.until > now]
        if queue == "review":
            kept = list(filter(view.is_open_to_review, held))
            waiting = view.to_review(count + len(passed))
        else:
            waiting = view.to_audit()
            kept = [row for row in held if row in waiting]
        kept = [row for row in kept if row not in view.second_looks]  # those wait for their turn
        rows = [row for row in dict.fromkeys(kept + waiting) if row not in passed][:count]
        write_text(path, json.dumps(others + [Lease(r, person, now + LEASE_S) for r in rows]))
    return rows
