"""How one person's word joins those of others. You can only change an answer that you have seen."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

from damagemap.core.settings import TEXT_KEYS
from damagemap.core.status import Grade
from damagemap.inputs.labels import Evidence
from damagemap.inputs.marks import Mark
from damagemap.results.store.ledger import Action, Ledger, now
from tiles.errors import InputError
from tiles.source import parse_date

OnBuilding = Mapping[int, Mark]  # one building's marks, by their numbers in the ledger


class Speaker(NamedTuple):
    """Who sends a request."""

    person: str | None = None  # stays the same when the name changes
    name: str | None = None
    seen_until: int | None = None  # the version of the map on their screen; None if they saw none
    token: str | None = None  # the same if the request is sent again


class Change(NamedTuple):
    """What one statement does to one building's marks."""

    adds: list[Evidence]
    withdraws: list[int]


def own_marks(marks: OnBuilding, new: Mark, speaker: Speaker) -> dict[int, Mark]:
    """Return what this person has said in the same way as `new`, about the same image."""
    return {
        number: mark
        for number, mark in marks.items()
        if mark.person == speaker.person
        and mark.file_key is None
        and (mark.source, mark.version, mark.look) == (new.source, new.version, new.look)
    }


def removable_marks(marks: OnBuilding, new: Mark, speaker: Speaker) -> dict[int, Mark]:
    """Return what a removal takes away: the person's own, or else marks that are nobody's.

    It only takes marks of the source of `new`, so clearing marks never touches an answer.
    """
    own = {
        number: mark
        for number, mark in marks.items()
        if (mark.person, mark.file_key, mark.source) == (speaker.person, None, new.source)
        and mark.look == new.look
    }
    if own or new.is_answer:
        return own
    of_files = {n: m for n, m in marks.items() if m.source == "mark" and m.person is None}
    return {n: mark for n, mark in of_files.items() if mark.used and _has_seen(speaker, mark)}


def repeats(shown: Mark, new: Mark) -> bool:
    """Whether `new` says nothing else than `shown`, so that a click with it toggles it off."""
    # A plain click on a ruin must not take its mark away.
    is_as_given = new.grade == shown.grade or (
        new.grade == Grade.UNKNOWN and shown.grade != Grade.DESTROYED
    )
    usual = Grade.DAMAGED, Grade.NO_VISIBLE_DAMAGE
    is_plain = shown.grade == Grade.UNKNOWN and new.grade in usual
    return shown.status == new.status and (is_as_given or is_plain)


def add_mark(marks: OnBuilding, new: Evidence, speaker: Speaker) -> Change:
    """Add a mark in place of the person's own. It outranks the others only if they were seen."""
    replaced = own_marks(marks, new.mark, speaker)
    staying = (mark for number, mark in marks.items() if number not in replaced)
    at_desks = [mark for mark in staying if mark.used and mark.source != "field"]
    turn = max((mark.turn for mark in at_desks), default=0)
    if at_desks and all(_has_seen(speaker, mark) for mark in at_desks):
        turn += 1
    days = [mark.observed for mark in (new.mark, *at_desks) if mark.version == new.mark.version]
    signed = new.mark._replace(
        person=speaker.person,
        by=speaker.name,
        at=now(),
        turn=turn,
        chance=next((each.chance for each in (new.mark, *replaced.values()) if each.chance), None),
        observed=max(filter(None, days), default=None),
    )
    return Change([Evidence(new.row, signed)], list(replaced))


def record_changes(ledger: Ledger, kind: str, speaker: Speaker, changes: Sequence[Change]) -> None:
    """Add the changes as one action, which one undo takes back."""
    adds = [each for change in changes for each in change.adds]
    withdraws = [number for change in changes for number in change.withdraws]
    if (adds or withdraws) and speaker.token not in ledger.tokens:
        record_name(ledger, speaker)
        ledger.add(Action(kind, speaker.person, speaker.token, adds=adds, withdraws=withdraws))


def record_facts(ledger: Ledger, kind: str, speaker: Speaker, facts: Mapping[str, Any]) -> None:
    """Set those of the facts that differ, as one action."""
    changed = {k: v for k, v in facts.items() if k not in ledger.facts or ledger.facts[k] != v}
    if changed and speaker.token not in ledger.tokens:
        ledger.add(Action(kind, speaker.person, speaker.token, facts=changed))


def record_texts(ledger: Ledger, speaker: Speaker, texts: Mapping[str, Any]) -> None:
    """Change the title, credits and the like. An empty text clears one; None leaves it."""
    given = {key: texts[key].strip() for key in TEXT_KEYS if texts.get(key) is not None}
    if typed := given.get("event_date"):
        given["event_date"] = parse_date(typed)
        if not given["event_date"]:
            raise InputError("--event-date", f"{typed!r} is not a date", "Write it as YYYY-MM-DD")
    record_facts(ledger, "texts", speaker, given)


def record_name(ledger: Ledger, speaker: Speaker) -> None:
    """Note the name that a person goes by now."""
    if speaker.person and speaker.name and ledger.name_of(speaker.person) != speaker.name:
        ledger.add(Action("name", speaker.person, facts={f"name:{speaker.person}": speaker.name}))


def undo(ledger: Ledger, speaker: Speaker, of_token: str | None = None) -> Action | None:
    """Take back the person's last action, or the one that they sent with `of_token`.

    Returns that action. What somebody else has changed since stays as it is.
    """
    latest_first = reversed(ledger.undoable.get(speaker.person, []))
    steps = (s for s in latest_first if of_token in (None, ledger.actions[s.position].token))
    step = next(steps, None)
    if step is None or speaker.token in ledger.tokens:
        return None
    action = ledger.actions[step.position]

    def is_from_replaced_file(number: int) -> bool:
        return ledger.set_at.get(f"file:{ledger.entries[number].mark.file_key}", -1) > step.position

    restores = [number for number in action.withdraws if not is_from_replaced_file(number)]
    facts = {k: v for k, v in step.facts_before.items() if ledger.facts[k] == action.facts[k]}
    changes: dict[str, Any] = {"withdraws": list(step.added), "restores": restores, "facts": facts}
    ledger.add(Action("undo", speaker.person, speaker.token, undoes=step.position, **changes))
    return replace(action, adds=[ledger.entries[number] for number in step.added])


def _has_seen(speaker: Speaker, mark: Mark) -> bool:
    if speaker.seen_until is None:
        return False
    given_us = datetime.fromisoformat(mark.at).timestamp() * 1e6 if mark.at else 0
    return given_us <= speaker.seen_until or mark.person == speaker.person
