"""What leaves a run: its evidence without people's names, and without their free columns."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

from damagemap.core.fingerprints import fingerprint
from damagemap.inputs.labels import Evidence
from damagemap.inputs.marks import Mark
from damagemap.inputs.vectors.tables import plain
from damagemap.results.store.ledger import MAP_FILES, UNCHECKED_FILES, Action
from damagemap.results.store.state import BLOB, KEPT, PHOTO, SPEC, VERSION
from tiles.errors import InputError

# How the names of those facts start that stay at home.
PRIVATE_FACTS = ("name:", SPEC, VERSION, BLOB + PHOTO, BLOB + KEPT)
SHEET_KEY = re.compile(r"(review|audit) \d+ copy \d+")


def anonymous(actions: Sequence[Action], kept_columns: Collection[str] = ()) -> list[Action]:
    """Return the actions with each person as a number, only the named columns, and no spec.

    A file of answers or visits is often named after its author, so it gets a number too.
    """
    people: dict[str | None, str | None] = {None: None}
    marks = [mark for action in actions for _, mark in action.adds]
    desk_files = {mark.file_key for mark in marks} - {
        m.file_key for m in marks if m.source != "mark"
    }

    def number_of(person: str | None) -> str | None:
        return people.setdefault(person, f"person {len(people)}")

    def unsigned(mark: Mark) -> Mark:
        columns = named_columns(mark.attributes, kept_columns)
        if mark.file_key not in desk_files and mark.file:
            sheet = SHEET_KEY.match(mark.file_key or "")
            key = sheet[0] if sheet else f"file {fingerprint(mark.file_key)[:8]}"
            mark = mark._replace(file=None, file_key=key)
        attributes = json.dumps(columns, ensure_ascii=False) if columns else None
        return mark._replace(by=None, person=number_of(mark.person), attributes=attributes)

    def public(facts: dict[str, Any]) -> Iterator[tuple[str, Any]]:
        for key, value in facts.items():
            if key.startswith("file:"):
                if key.removeprefix("file:") in desk_files:
                    yield key, value | {"reading": {}}
            elif key in (MAP_FILES, UNCHECKED_FILES):
                yield key, [file for file in value if file in desk_files]
            elif key.startswith("sheet:"):
                yield key, value | {"file": None}
            elif not key.startswith(PRIVATE_FACTS):
                yield key, value

    return [
        replace(
            action,
            person=number_of(action.person),
            token=None,
            adds=[Evidence(row, unsigned(mark)) for row, mark in action.adds],
            facts=dict(public(action.facts)),
        )
        for action in actions
    ]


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
