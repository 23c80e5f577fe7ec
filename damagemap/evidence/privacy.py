"""What leaves a run: its evidence without people's names, and without their free columns."""

import json
from collections.abc import Collection, Sequence
from dataclasses import replace

from damagemap.inputs.labels import Evidence
from damagemap.inputs.vectors.tables import plain
from damagemap.store.ledger import Action
from damagemap.store.state import SPEC
from tiles.errors import InputError


def anonymous(actions: Sequence[Action], kept_columns: Collection[str] = ()) -> list[Action]:
    """Return the actions with each person as a number, only the named columns, and no spec."""
    numbers: dict[str | None, str | None] = {None: None}

    def number_of(person: str | None) -> str | None:
        return numbers.setdefault(person, f"person {len(numbers)}")

    cleaned = []
    for action in actions:
        adds = []
        for row, mark in action.adds:
            columns = named_columns(mark.attributes, kept_columns)
            attributes = json.dumps(columns, ensure_ascii=False) if columns else None
            unsigned = mark._replace(by=None, person=number_of(mark.person), attributes=attributes)
            adds.append(Evidence(row, unsigned))
        facts = {
            key: value | {"reading": {}} if key.startswith("file:") else value
            for key, value in action.facts.items()
            if not key.startswith(("name:", SPEC))
        }
        person = number_of(action.person)
        cleaned.append(replace(action, person=person, token=None, adds=adds, facts=facts))
    return cleaned


def named_columns(attributes: str | None, names: Collection[str]) -> dict[str, object]:
    """Return those of a mark's attributes that the user named, in any letter case."""
    if not (attributes and names):
        return {}
    wanted = set(map(plain, names))
    return {key: value for key, value in json.loads(attributes).items() if plain(key) in wanted}


def require_columns(evidence: Sequence[Evidence], names: Collection[str]) -> None:
    """Stop if one of the names is no column of any file of marks or visits."""
    if not names:
        return
    known = {key for _, mark in evidence for key in json.loads(mark.attributes or "{}")}
    for name in names:
        if plain(name) not in map(plain, known):
            fix = f"Choose among {', '.join(sorted(known))}" if known else "Leave it out"
            raise InputError("--keep-columns", f"no mark or visit has a column {name!r}", fix)
