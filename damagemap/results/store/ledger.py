"""People's actions, and the state that they add up to."""

import copy
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Self

from damagemap.core.status import Grade
from damagemap.inputs.labels import Evidence
from damagemap.inputs.marks import Mark
from tiles.errors import InputError

# Two facts that list files by their keys.
MAP_FILES = "map files"  # those that `map` was given
UNCHECKED_FILES = "unchecked files"  # those that may hold intact rows, in a column of grades
KEPT_AUDIT = "kept audit"  # a fact: the figures that an earlier release gave its audit
CONTENT = ("withdraws", "restores", "amends", "facts", "undoes")
UNDOABLE_KINDS = ("mark", "review", "audit", "ground", "texts", "area", "outline")


def now() -> str:
    return datetime.now(UTC).isoformat()


@dataclass(frozen=True)
class Action:
    """One thing that a person or a command did. It is never changed once it is in the log.

    Entries are numbered from 0 in the order in which they were added.
    """

    kind: str
    person: str | None = None
    token: str | None = None  # chosen by the sender, so that a request sent twice counts once
    at: str = field(default_factory=now)
    adds: list[Evidence] = field(default_factory=list)
    withdraws: list[int] = field(default_factory=list)
    restores: list[int] = field(default_factory=list)
    amends: dict[int, dict[str, Any]] = field(default_factory=dict)  # an entry's row or fields
    facts: dict[str, Any] = field(default_factory=dict)  # such as the title, or the audit's sample
    undoes: int | None = None  # an action's position

    def as_row(self) -> list[Any]:
        """Return it as the log stores it. What is empty, or has its default, is left out."""
        content = {name: getattr(self, name) for name in CONTENT}
        content["adds"] = [{"row": row} | _stated_fields(mark) for row, mark in self.adds]
        stated = {key: value for key, value in content.items() if value not in (None, [], {})}
        return [self.at, self.kind, self.person, self.token, json.dumps(stated)]

    @classmethod
    def from_row(cls, stored: Sequence[Any]) -> Self:
        at, kind, person, token, text = stored
        content, adds = json.loads(text), []
        for fields in content.pop("adds", []):
            row, grade = fields.pop("row"), Grade(fields.pop("grade", Grade.UNKNOWN))
            adds.append(Evidence(row, Mark(**fields, grade=grade)))
        amends = {int(number): changes for number, changes in content.pop("amends", {}).items()}
        return cls(kind, person, token, at, adds, amends=amends, **content)


def _stated_fields(mark: Mark) -> dict[str, Any]:
    defaults = Mark._field_defaults
    return {k: v for k, v in mark._asdict().items() if k not in defaults or v != defaults[k]}


@dataclass(frozen=True)
class Undoable:
    """What it takes to undo an action."""

    position: int
    added: range
    facts_before: dict[str, Any]


class Ledger:
    """The state after a list of actions. Adding one costs the same however many there are."""

    def __init__(self, actions: Iterable[Action] = ()) -> None:
        self.actions: list[Action] = []
        self.stamp = ""  # names the last action that can change an output
        self.facts: dict[str, Any] = {}
        self.set_at: dict[str, int] = {}  # the position of the action that last set each fact
        self.tokens: set[str] = set()
        self.undoable: dict[str | None, list[Undoable]] = {}  # by person, the latest last
        self.entries: list[Evidence] = []  # all that were ever added
        self._standing: dict[int, set[int]] = {}  # the entries in force, by their row
        self.copied_at = (0, 0)  # how many actions and entries its original had
        for action in actions:
            self.add(action)

    def copy(self) -> Self:
        """Return a ledger that can be changed by itself, and later be merged into this one."""
        twin = copy.copy(self)
        twin.copied_at = len(self.actions), len(self.entries)
        for name in ("actions", "facts", "set_at", "tokens", "entries"):
            setattr(twin, name, copy.copy(getattr(self, name)))
        twin.undoable = {person: list(stack) for person, stack in self.undoable.items()}
        twin._standing = {row: set(numbers) for row, numbers in self._standing.items()}
        return twin

    def add(self, action: Action) -> None:
        """Apply an action."""
        added = range(len(self.entries), len(self.entries) + len(action.adds))
        self._track_undo(action, added)
        self.entries += action.adds
        for number in (*added, *action.restores):
            self._set_standing(number, True)
        for number in action.withdraws:
            self._set_standing(number, False)
        for number, changes in action.amends.items():
            self._amend(number, changes)
        self.facts |= action.facts
        self.set_at |= dict.fromkeys(action.facts, len(self.actions))
        if action.token:
            self.tokens.add(action.token)
        self.actions.append(action)
        if action.kind != "sheet":
            self.stamp = f"{len(self.actions)} {action.at}"

    def set_facts(self, kind: str, facts: dict[str, Any]) -> None:
        """Set those of the facts that differ, as one action."""
        if changed := {key: value for key, value in facts.items() if self.facts.get(key) != value}:
            self.add(Action(kind, facts=changed))

    def merge(self, draft: Self) -> None:
        """Apply what was done to a copy of this ledger, after all that others did meanwhile."""
        n_actions, n_entries = draft.copied_at
        added_meanwhile = len(self.entries) - n_entries
        set_meanwhile = {key for key, position in self.set_at.items() if position >= n_actions}

        def moved(number: int) -> int:
            return number + added_meanwhile if number >= n_entries else number

        for action in draft.actions[n_actions:]:
            if any(
                self.facts[key] != draft.facts[key] for key in set_meanwhile & set(action.facts)
            ):
                raise InputError("The run", "was changed by someone else meanwhile", "Try again")
            amends = {moved(number): changes for number, changes in action.amends.items()}
            self.add(replace(action, withdraws=list(map(moved, action.withdraws)), amends=amends))

    def on_row(self, row: int) -> dict[int, Mark]:
        """Return one building's marks by their numbers. Row -1 has those on no building."""
        return {number: self.entries[number].mark for number in sorted(self._standing.get(row, ()))}

    def standing(self) -> dict[int, Evidence]:
        """Return all entries that are in force, by their numbers."""
        numbers = sorted(number for on_row in self._standing.values() for number in on_row)
        return {number: self.entries[number] for number in numbers}

    def evidence(self) -> list[Evidence]:
        """Return all marks that are in force, each with its person's present name."""
        named = []
        for row, mark in self.standing().values():
            name = self.name_of(mark.person) or mark.by
            named.append(Evidence(row, mark if name == mark.by else mark._replace(by=name)))
        return named

    def count_damage_marks(self) -> int:
        """Count the damage marks that are in force and not set aside."""
        return sum(mark.used and mark.status == "damaged" for _, mark in self.standing().values())

    @property
    def audit(self) -> dict[int, float]:
        """The rows of the audit's sample, each with the chance of one question for it."""
        sample = self.facts.get("audit") or {"rows": [], "chances": []}
        return dict(zip(sample["rows"], sample["chances"], strict=True))

    def name_of(self, person: str | None) -> str | None:
        name: str | None = self.facts.get(f"name:{person}")
        return name

    def _track_undo(self, action: Action, added: range) -> None:
        if action.kind in UNDOABLE_KINDS or (action.kind == "sample" and action.person):
            before = {key: self.facts.get(key) for key in action.facts}
            step = Undoable(len(self.actions), added, before)
            self.undoable.setdefault(action.person, []).append(step)
        elif action.kind == "undo":
            stack = self.undoable[action.person]
            stack.pop(
                next(i for i in reversed(range(len(stack))) if stack[i].position == action.undoes)
            )
        elif action.kind == "restart":
            self.undoable = {}

    def _set_standing(self, number: int, is_standing: bool) -> None:
        on_row = self._standing.setdefault(self.entries[number].row, set())
        if is_standing:
            on_row.add(number)
        else:
            on_row.discard(number)

    def _amend(self, number: int, changes: dict[str, Any]) -> None:
        row, mark = self.entries[number]
        fields = {name: value for name, value in changes.items() if name != "row"}
        is_standing = number in self._standing.get(row, ())
        self._set_standing(number, False)
        self.entries[number] = Evidence(changes.get("row", row), mark._replace(**fields))
        self._set_standing(number, is_standing)
