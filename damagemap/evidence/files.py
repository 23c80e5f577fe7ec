"""Files of marks and visits. A new version of one replaces what it said before."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from damagemap.core.fingerprints import fingerprint
from damagemap.core.flags import flags_of
from damagemap.core.notices import Notice, notice
from damagemap.inputs.files import Inputs, listed
from damagemap.inputs.labels import Evidence
from damagemap.store.folder import VIEWER_MARKS
from damagemap.store.ledger import Action, Ledger
from damagemap.store.state import RunState

# Two facts that list files by their keys.
MAP_FILES = "map files"  # those that `map` was given
UNCHECKED_FILES = "unchecked files"  # those that may hold intact rows, in a column of grades


def take_in_files(state: RunState, inputs: Inputs, evidence: Sequence[Evidence]) -> list[Notice]:
    """Record the marks of the inputs' files, and how they were read. Tells what was replaced."""
    by_path = defaultdict(list)
    for each in evidence:
        by_path[each.mark.file_key].append(each)
    reading = inputs.model_dump(include={"crs", *flags_of(Inputs, "grades")}, exclude_none=True)
    keys: list[str] = []
    notices = []
    for path in map(Path, dict.fromkeys((*listed(inputs.marks), *listed(inputs.field_marks)))):
        if path == state.root / VIEWER_MARKS and state.entries:
            continue  # it was written from this log
        # The location moves with the run, and does not show the path.
        within = path.relative_to(state.root) if path.is_relative_to(state.root) else path
        location = fingerprint(within.as_posix(), inputs.marks_layer)
        keys.append(_key_of(state, path.name, location, by_path[str(path)], taken=keys))
        described = {"name": path.name, "location": location, "reading": reading}
        if gone := replace_source(state, keys[-1], described, by_path[str(path)]):
            notices.append(notice("file_replaced", file=path.name, count=gone))
    if keys:
        unchecked = set(state.facts.get(UNCHECKED_FILES, ()))
        unchecked = unchecked - set(keys) if inputs.grade_column else unchecked | set(keys)
        of_map = {MAP_FILES: keys} if state.spec.version == 1 else {}
        state.set_facts("files", {UNCHECKED_FILES: sorted(unchecked)} | of_map)
    return notices


def replace_source(
    ledger: Ledger, key: str, described: dict[str, Any], evidence: Sequence[Evidence]
) -> int:
    """Make `evidence` all that this source says. Returns how many of its marks were withdrawn.

    A row that is unchanged keeps its entry, and so the imagery that it was first given on.
    """
    before = defaultdict(list)
    for number, each in ledger.standing().items():
        if each.mark.file_key == key:
            before[_statement(each)].append(number)
    adds = []
    for each in evidence:
        if before[_statement(each)]:
            before[_statement(each)].pop()
        else:
            adds.append(
                Evidence(each.row, each.mark._replace(file_key=key, file=described["name"]))
            )
    withdraws = [number for numbers in before.values() for number in numbers]
    if adds or withdraws or ledger.facts.get(f"file:{key}") != described:
        ledger.add(Action("file", adds=adds, withdraws=withdraws, facts={f"file:{key}": described}))
    return len(withdraws)


def _statement(evidence: Evidence) -> tuple[object, ...]:
    row, mark = evidence
    place = row if row >= 0 else (round(mark.lon, 7), round(mark.lat, 7))
    said = (mark.status, mark.grade, mark.source, mark.observed, mark.attributes)
    return place, *said, mark.used


def _key_of(
    ledger: Ledger, name: str, location: str, evidence: Sequence[Evidence], taken: list[str]
) -> str:
    """Return the key of the earlier file that this one is a new version of, or else a new key.

    That is one of the same name that speaks of mostly the same buildings: an upload, or a file
    that was moved, lies somewhere else each time. For desk marks, the same place is enough. For
    visits it is not, because each team's export has the same name.
    """
    files = {
        fact.removeprefix("file:"): described["location"]
        for fact, described in ledger.facts.items()
        if fact.startswith("file:") and described["name"] == name
    }
    places = {_statement(each)[0] for each in evidence}
    earlier, of_visits = defaultdict(set), set()
    for each in ledger.standing().values():
        if not each.mark.is_answer:
            earlier[each.mark.file_key].add(_statement(each)[0])
        if each.mark.source == "field":
            of_visits.add(each.mark.file_key)
    for key in sorted(files.keys() - set(taken), key=lambda key: (files[key] != location, key)):
        shared, sizes = len(places & earlier[key]), (len(places), len(earlier[key]))
        is_edited = files[key] == location and (key not in of_visits or 2 * shared > min(sizes))
        is_grown = len(earlier[key]) > 2 and earlier[key] <= places
        if is_edited or is_grown or 2 * shared > max(sizes):
            return key
    return f"{name} {len(files) + 1}"
