"""Which person has which building on their card, so that no two are asked the same."""

import json
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock
from pydantic import TypeAdapter

from damagemap.core.status import Question
from damagemap.results.snapshot import Asking, Snapshot
from damagemap.results.store.log import LOCK_TIMEOUT_S
from damagemap.results.store.sheets import Queue, rows_handed_out
from tiles.atomic import write_text, writing

HANDOUTS = ".handouts.json"
LEASE_S = 600  # after this, the buildings of someone who left go to the others


class Lease(NamedTuple):
    person: str
    until: float
    asked: str  # the queue, and how it was asked for
    questions: list[Question]


LEASES = TypeAdapter(list[Lease])


def hand_out(
    folder: Path, view: Snapshot, queue: Queue, asking: Asking, person: str, count: int
) -> list[Question]:
    """Return this person's next questions. Those that they have not answered yet stay theirs."""
    path, now, shown = folder / HANDOUTS, time.time(), view.damage_map
    asked = f"{queue} {asking} {count} {view.state.map_key} {view.area}"
    # The file lets the reservations outlive the server.
    with writing(path), FileLock(folder / f"{HANDOUTS}.lock", timeout=LOCK_TIMEOUT_S):
        leases = []
        with suppress(OSError, ValueError):  # at worst, two people are asked the same
            leases = [each for each in LEASES.validate_json(path.read_bytes()) if each.until > now]
        others = [lease for lease in leases if lease.person != person]
        passed = {each.row for lease in others for each in lease.questions}
        for row in shown.second_looks if others else ():  # in a team, that is another person's
            if any(mark.person == person for mark in shown.labels.answers[row]):
                passed.add(row)
        mine = (lease for lease in leases if (lease.person, lease.asked) == (person, asked))
        held = [question for lease in mine for question in lease.questions]
        if held and all(shown.is_unasked[each.row] or each.expected for each in held):
            questions = held
        elif queue == "audit":
            questions = [each for each in view.to_audit() if each.row not in passed][:count]
        else:
            questions = view.to_review(count, asking, passed | rows_handed_out(view.state))
            questions = questions or view.to_review(count, asking, passed)
        own = Lease(person, now + LEASE_S, asked, questions)
        write_text(path, json.dumps([*others, own]))
    return questions
