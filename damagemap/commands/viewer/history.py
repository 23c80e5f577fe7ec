"""A run's past, as the viewer shows it: its versions, and what people said."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from damagemap.commands.viewer.serializers import blind_building, describe_mark
from damagemap.core.status import Grade, Status, Symbol
from damagemap.inputs.labels import Labels
from damagemap.inputs.marks import Mark
from damagemap.inputs.vectors.tables import plain
from damagemap.outputs.captions import Captions
from damagemap.results.snapshot import Snapshot
from damagemap.results.store.state import SPEC
from damagemap.run.open_run import OpenRun

LISTED = 300
ADDED = {"mark": "marks", "review": "answers", "audit": "answers", "field": "visits"}
CAUSES = {
    "ground": "a new image shows a change",
    "first_view": "it was seen for the first time",
    "person": "a person judged it",
    "model": "the model was revised",
}


def list_versions(opened: OpenRun) -> list[dict[str, Any]]:
    """Describe every version, from the first."""
    versions, before = [], Counter[str]()
    for view in (*opened.earlier_versions().values(), opened.view):
        state, summary = view.state, view.summary
        has = Counter(ADDED[mark.source] for _, mark in view.damage_map.labels.evidence)
        has["scenes from after"] = state.spec.imagery_version
        version = {
            "number": state.spec.version,
            "date": state.spec.dates[-1],
            "made": state.actions[state.set_at[f"{SPEC}version"]].at,
            "added": ", ".join(f"{name}: {count:,}" for name, count in (has - before).items()),
            "headline": Captions(summary, "en").headline(),
        }
        versions.append(version | summary.figures.counts)
        before = has
    return versions


def building_history(opened: OpenRun, building_id: int) -> list[dict[str, Any]]:
    """Return what each earlier version published about a building."""
    history = []
    for number, earlier in opened.earlier_versions().items():
        table = earlier.summary.buildings
        if building_id - 1 in table.index:
            row = table.loc[building_id - 1, ["status", "grade", "observed", "source"]]
            history.append({"version": number, **row.dropna().astype(str)})
    return history


def changed_buildings(view: Snapshot) -> list[dict[str, Any]]:
    """List the buildings that changed since the version before, from the newly damaged."""
    causes = view.shown.change_causes()
    changes, rows = view.shown.changes(), np.flatnonzero(view.has_changed)
    rows = rows[np.argsort(-view.shown.symbols[rows].astype(int), kind="stable")][:LISTED]
    return [
        blind_building(view, row)
        | {"change": changes[row].replace("_", " "), "cause": CAUSES.get(causes[row], "")}
        for row in rows.tolist()
    ]


def answer_history(view: Snapshot, text: str) -> list[dict[str, Any]]:
    """List all that was said about the buildings with this person's answer, or this number.

    Disagreements come first, and then the latest.
    """
    labels, wanted = view.shown.labels, plain(text).removeprefix("building").strip()
    said = [(row, mark) for row, mark in labels.evidence if row >= 0 and mark.used]
    disputed, regraded = labels.disputed, _graded_differently(labels)
    said.sort(
        key=lambda each: (bool(disputed[each[0]]), each[0] in regraded, each[1].at or ""),
        reverse=True,
    )
    fitting = [
        row for row, mark in said if wanted == str(row + 1) or wanted in plain(mark.by or "")
    ]
    listed = set(list(dict.fromkeys(fitting))[:LISTED])
    labels_of = Captions(view.summary, "en").grade_labels() | {"destroyed": "Destroyed"}
    return [
        blind_building(view, row)
        | describe_mark(mark)
        | {"look": mark.look, "disputed": bool(disputed[row]), "grades_differ": row in regraded}
        | {"shows": _what_the_map_shows(view, row, labels_of), "stands": _stands(labels, row, mark)}
        for row, mark in said
        if row in listed
    ]


def _stands(labels: Labels, row: int, mark: Mark) -> bool:
    """Whether the map follows this mark."""
    if not (mark.has_verdict and labels.known[row]):
        return not (mark.has_verdict or labels.known[row])
    is_alike = (mark.status == "damaged") == (labels.values[row] == Status.DAMAGED)
    return bool(is_alike and mark.grade in (Grade.UNKNOWN, labels.grades[row]))


def _what_the_map_shows(view: Snapshot, row: int, names: Mapping[str, str]) -> str:
    labels, why = view.shown.labels, "as it was answered"
    if not labels.known[row]:
        why = "because people disagree" if labels.disputed[row] else "because nobody could tell"
    elif labels.sources[row] == "field":
        why = "because a visit outranks a look at a desk"
    elif labels.conflicts[row]:
        why = "by the latest look, or else by the majority"
    name = "No building" if labels.no_building[row] else names[Symbol(view.shown.symbols[row]).key]
    return f"The map shows “{name}”, {why}."


def _graded_differently(labels: Labels) -> set[int]:
    """Return the rows that were called both destroyed and damaged, on the same imagery."""
    grades = defaultdict(set)
    for row, mark in labels.evidence:
        if mark.used and mark.grade >= Grade.DAMAGED:
            grades[row, mark.version].add(mark.grade)
    return {row for (row, _), given in grades.items() if len(given) > 1}
