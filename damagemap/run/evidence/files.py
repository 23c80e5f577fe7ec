"""Take files of marks and visits into the log. Desk marks replace what their file said before."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from damagemap.core.fingerprints import file_fingerprint, fingerprint
from damagemap.core.flags import flags_of
from damagemap.core.notices import Notice, notice, receipt
from damagemap.inputs.files import Inputs
from damagemap.inputs.labels import Evidence
from damagemap.inputs.marks import Marks
from damagemap.inputs.vectors.photos import photos_in, small_copy
from damagemap.results.store.folder import VIEWER_MARKS
from damagemap.results.store.ledger import MAP_FILES, UNCHECKED_FILES, Action, Ledger
from damagemap.results.store.state import PHOTO, RunState
from damagemap.run.evidence.visits import add_visits


def take_in_files(
    state: RunState,
    inputs: Inputs,
    marks: Marks,
    evidence: Sequence[Evidence],
    *,
    correct: bool = False,
) -> list[Notice]:
    """Record the marks of the inputs' files, and how they were read. Returns the receipts."""
    by_path = defaultdict(list)
    for each in evidence:
        by_path[each.mark.file_key].append(each)
    reading = inputs.model_dump(include={"crs", *flags_of(Inputs, "grades")}, exclude_none=True)
    keys: list[str] = []
    notices = []
    for path, rows, left_out, rejected in marks.files:
        if path == state.root / VIEWER_MARKS and state.entries:
            continue  # it was written from this log
        _keep_photos(state, path)
        visits = [each for each in by_path[str(path)] if each.mark.source == "field"]
        at_desks = [each for each in by_path[str(path)] if each.mark.source != "field"]
        new, gone = add_visits(state, visits, rejected, correct=correct)
        if at_desks:
            # The location moves with the run, and does not show the path.
            within = path.relative_to(state.root) if path.is_relative_to(state.root) else path
            location = fingerprint(within.as_posix(), inputs.marks_layer)
            keys.append(_key_of(state, path.name, location, at_desks, taken=keys))
            described = {"name": path.name, "location": location, "reading": reading}
            more, replaced = replace_source(state, keys[-1], described, at_desks)
            new, gone = new + more, gone + replaced
        used = {mark.line for _, mark in new}
        astray = used - {m.line for row, m in new if row >= 0 or state.spec.finds_buildings}
        left_out = left_out + Counter({"on no building": len(astray)})
        notices.append(receipt(path.name, len(used - astray), rows - len(used), left_out))
        if gone:
            notices.append(notice("file_replaced", file=path.name, count=gone))
    if keys:
        unchecked = set(state.facts.get(UNCHECKED_FILES, ()))
        unchecked = unchecked - set(keys) if inputs.grade_column else unchecked | set(keys)
        of_map = {MAP_FILES: keys} if state.spec.version == 1 else {}
        state.set_facts("files", {UNCHECKED_FILES: sorted(unchecked)} | of_map)
    return notices


def _keep_photos(state: RunState, path: Path) -> None:
    """Keep small copies of field teams' photos, for those who review. No export holds them."""
    for file in photos_in(path):
        if (kind := PHOTO + file_fingerprint(file)) not in state.blobs:
            state.put_bytes(kind, small_copy(file))


def replace_source(
    ledger: Ledger, key: str, described: dict[str, Any], evidence: Sequence[Evidence]
) -> tuple[list[Evidence], int]:
    """Make `evidence` all that this source says. Returns what is new, and how many marks went.

    A row that is unchanged keeps its entry, and so the imagery that it was first given on.
    """
    before = defaultdict(list)
    for number, each in ledger.standing().items():
        if each.mark.file_key == key and each.mark.source != "field":
            before[_statement(each)].append(number)
    new = []
    for each in evidence:
        if before[_statement(each)]:
            before[_statement(each)].pop()
        else:
            new.append(each)
    adds = [Evidence(r, m._replace(file_key=key, file=described["name"], line=0)) for r, m in new]
    withdraws = [number for numbers in before.values() for number in numbers]
    if adds or withdraws or ledger.facts.get(f"file:{key}") != described:
        ledger.add(Action("file", adds=adds, withdraws=withdraws, facts={f"file:{key}": described}))
    return new, len(withdraws)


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
    that was moved, lies somewhere else each time. Or it lies in the same place.
    """
    files = {
        fact.removeprefix("file:"): described["location"]
        for fact, described in ledger.facts.items()
        if fact.startswith("file:") and described["name"] == name
    }
    places = {_statement(each)[0] for each in evidence}
    earlier = defaultdict(set)
    for each in ledger.standing().values():
        if not each.mark.is_answer:
            earlier[each.mark.file_key].add(_statement(each)[0])
    for key in sorted(files.keys() - set(taken), key=lambda key: (files[key] != location, key)):
        is_alike = 2 * len(places & earlier[key]) > max(len(places), len(earlier[key]))
        is_grown = len(earlier[key]) > 2 and earlier[key] <= places
        if files[key] == location or is_grown or is_alike:
            return key
    return f"{name} {len(files) + 1}"
