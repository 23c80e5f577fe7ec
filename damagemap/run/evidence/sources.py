"""Files and sheets as sources of marks. Giving one again replaces what it said before."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from damagemap.core.fingerprints import fingerprint
from damagemap.core.notices import Notice, notice
from damagemap.inputs.files import Inputs, listed
from damagemap.inputs.labels import Evidence
from damagemap.run.evidence.ledger import Action, Ledger
from damagemap.run.folder import VIEWER_MARKS
from damagemap.run.photos import keep_photos

MAP_FILES = "map files"  # the fact that lists the files that `map` was given


def location_of(path: Path, folder: Path, layer: str | None = None) -> str:
    """Return a key for where a file lies, which moves with the run and does not show the path."""
    path, folder = path.resolve(), folder.resolve()
    within = path.relative_to(folder) if path.is_relative_to(folder) else path
    return fingerprint(within.as_posix(), layer)


def take_in_files(
    ledger: Ledger, folder: Path, inputs: Inputs, evidence: Sequence[Evidence]
) -> tuple[list[str], list[Notice]]:
    """Record the marks of the inputs' files. Returns the files' keys, and what was replaced."""
    by_path = defaultdict(list)
    for each in evidence:
        by_path[each.mark.file_key].append(each)
    keep_photos(folder, inputs)
    keys: list[str] = []
    notices = []
    for path in map(Path, dict.fromkeys((*listed(inputs.marks), *listed(inputs.field_marks)))):
        if path == (folder / VIEWER_MARKS).resolve() and ledger.entries:
            continue  # it was written from this log
        location = location_of(path, folder, inputs.marks_layer)
        keys.append(_key_of(ledger, path.name, location, by_path[str(path)], taken=keys))
        gone = replace_source(ledger, keys[-1], path.name, location, by_path[str(path)])
        if gone:
            notices.append(notice("file_replaced", file=path.name, count=gone))
    return keys, notices


def replace_source(
    ledger: Ledger, key: str, name: str, location: str, evidence: Sequence[Evidence]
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
            adds.append(Evidence(each.row, each.mark._replace(file_key=key, file=name)))
    withdraws = [number for numbers in before.values() for number in numbers]
    known = ledger.facts.get(f"file:{key}") or {}
    if adds or withdraws or known.get("location") != location:
        described = {
            "name": name,
            "location": location,
            "version": known.get("version", 0) + 1,
            "position": len(ledger.actions),
        }
        ledger.add(Action("file", adds=adds, withdraws=withdraws, facts={f"file:{key}": described}))
    return len(withdraws)


def set_aside(ledger: Ledger, rows: Collection[tuple[str | None, str | None]]) -> None:
    """Stop using these rows, each given as its file's name and its attributes."""
    amends = {
        number: {"used": False}
        for number, (_, mark) in ledger.standing().items()
        if mark.used and (mark.file, mark.attributes) in rows
    }
    if amends:
        ledger.add(Action("set aside", amends=amends))


def _statement(evidence: Evidence) -> tuple[object, ...]:
    row, mark = evidence
    place = row if row >= 0 else (round(mark.lon, 7), round(mark.lat, 7))
    said = (mark.status, mark.grade, mark.source, mark.observed, mark.attributes)
    return place, *said, mark.used


def _key_of(
    ledger: Ledger, name: str, location: str, evidence: Sequence[Evidence], taken: list[str]
) -> str:
    """Return the key of the earlier file that this one is a new version of, or else a new key.

    That is the file at the same place. Failing that, it is one of the same name that speaks of
    mostly the same buildings: an upload, or a file that was moved, lies somewhere else each time.
    """
    files = {
        fact.removeprefix("file:"): described
        for fact, described in ledger.facts.items()
        if fact.startswith("file:") and described["name"] == name
    }
    for key, described in files.items():
        if described["location"] == location:
            return key
    places = {_statement(each)[0] for each in evidence}
    earlier = defaultdict(set)
    for each in ledger.standing().values():
        if not each.mark.is_answer:
            earlier[each.mark.file_key].add(_statement(each)[0])
    for key in files:
        is_same = 2 * len(places & earlier[key]) > max(len(places), len(earlier[key]))
        is_grown = len(earlier[key]) > 2 and earlier[key] <= places
        if key not in taken and (is_same or is_grown):
            return key
    return f"{name} {len(files) + 1}"
