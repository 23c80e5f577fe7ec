"""Add visits to the log. A file of them only adds: each statement has an identity of its own."""

import json
from collections import defaultdict
from collections.abc import Sequence

from damagemap.inputs.labels import Evidence
from damagemap.inputs.marks import Mark
from damagemap.inputs.vectors.submissions import Submission, submission_of
from damagemap.results.store.ledger import Action, Ledger, now

REJECTED = "rejected submissions"  # a fact: the revision at which each was rejected


def add_visits(
    ledger: Ledger, visits: Sequence[Evidence], rejected: Sequence[Submission], *, correct: bool
) -> tuple[list[Evidence], int]:
    """Add the visits that are new. Returns those, and how many earlier ones they replace.

    A later version of a submission replaces it. With `correct`, a visit replaces its team's
    earlier ones to that building. What was replaced does not come back with an old file.
    """
    standing = {n: each for n, each in ledger.standing().items() if each.mark.source == "field"}
    replaced = [
        ledger.entries[n] for a in ledger.actions if a.kind == "visits" for n in a.withdraws
    ]
    said = {_statement(row, mark) for row, mark in standing.values() if not _submission(mark)}
    said_by_any = {_statement(*each) for each in standing.values()}
    outdated = {(_statement(-1, mark), _submission(mark)) for _, mark in replaced}
    rejections = dict(ledger.facts.get(REJECTED, {}))
    revisions, numbers = dict(rejections), defaultdict(set)
    for number, (_, mark) in standing.items():
        if submission := _submission(mark):
            numbers[submission.key].add(number)
            revisions[submission.key] = max(revisions.get(submission.key, 0), submission.revision)

    new, withdraws = [], set()
    for key, revision in rejected:
        if revision >= revisions.get(key, 0) and rejections.get(key) != revision:
            rejections[key] = revisions[key] = revision
            withdraws |= numbers[key]
    for row, mark in visits:
        statement, submission = _statement(row, mark), _submission(mark)
        is_old = (_statement(-1, mark), submission) in outdated
        earlier = numbers[submission.key] if submission else set()
        if submission:
            is_old |= submission.revision < revisions.get(submission.key, 0)
        is_known = statement in {_statement(*standing[number]) for number in earlier}
        is_known |= not earlier and statement in (said if submission else said_by_any)
        if not is_known and (correct or not is_old):
            new.append(Evidence(row, mark))
            said_by_any.add(statement)
            withdraws |= earlier
    if correct:
        restated, teams = {_statement(*each) for each in visits}, {r: m.by for r, m in visits}
        for number, (row, mark) in standing.items():
            is_own = row in teams and len({teams[row], mark.by} - {None}) < 2
            if row >= 0 and is_own and mark.used and _statement(row, mark) not in restated:
                withdraws.add(number)

    facts = {REJECTED: rejections} if rejections != ledger.facts.get(REJECTED, {}) else {}
    if new or withdraws or facts:
        at = now()  # an undated visit counts from here
        adds = [Evidence(row, m._replace(file_key="visits", at=at, line=0)) for row, m in new]
        ledger.add(Action("visits", adds=adds, withdraws=sorted(withdraws), facts=facts))
    return new, len(withdraws)


def _statement(row: int, mark: Mark) -> tuple[object, ...]:
    """Return what tells one visit from another: its building, its finding and its date."""
    place = row if row >= 0 else (round(mark.lon, 7), round(mark.lat, 7))
    return place, mark.status, mark.grade, mark.observed, mark.photo_key


def _submission(mark: Mark) -> Submission | None:
    if mark.submission:
        return Submission(*mark.submission)
    return submission_of(json.loads(mark.attributes or "{}"))  # as earlier releases kept it
