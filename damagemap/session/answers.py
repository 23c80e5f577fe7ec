"""How one person's word joins those of others. Nobody's answer is replaced unseen."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from damagemap.inputs.marks import Mark


class Speaker(NamedTuple):
    name: str | None = None
    seen_until: int | None = None  # the version of the map on their screen; None if they saw none


def _has_seen(speaker: Speaker, mark: Mark) -> bool:
    given_us = datetime.fromisoformat(mark.at).timestamp() * 1e6 if mark.at else 0
    return speaker.seen_until is not None and given_us <= speaker.seen_until


def own_mark(marks: Sequence[Mark], speaker: Speaker, version: int) -> Mark | None:
    """What this person said on the present imagery."""
    return next(
        (m for m in marks if (m.by, m.file, m.version) == (speaker.name, None, version)), None
    )


def give(marks: Sequence[Mark], new: Mark, speaker: Speaker) -> list[Mark]:
    """One building's marks with `new`. It decides only if the others were in view."""
    own = own_mark(marks, speaker, new.version)
    others = [mark for mark in marks if mark is not own]
    desk = [mark for mark in others if mark.used and mark.source != "field"]
    turn = max((mark.turn for mark in desk), default=0)
    if desk and all(_has_seen(speaker, mark) for mark in desk):
        turn += 1
    observed = max(filter(None, (mark.observed for mark in (new, *desk))), default=None)
    now = datetime.now(UTC).isoformat()
    return [*others, new._replace(by=speaker.name, at=now, turn=turn, observed=observed)]


def withdraw(marks: Sequence[Mark], speaker: Speaker, version: int) -> list[Mark]:
    """Without this person's mark. If they have none, marks that bear no name are set aside."""
    if own := own_mark(marks, speaker, version):
        return [mark for mark in marks if mark is not own]
    return [
        mark._replace(used=False)
        if mark.by is None and mark.source != "field" and _has_seen(speaker, mark)
        else mark
        for mark in marks
    ]
