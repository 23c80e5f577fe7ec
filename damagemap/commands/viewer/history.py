"""A run's past, as the viewer shows it: its versions, and what people said."""

from collections import defaultdict
from typing import Any

import numpy as np

from damagemap.commands.viewer.serializers import blind_building, describe_mark
from damagemap.core.status import Grade
from damagemap.inputs.labels import Labels
from damagemap.inputs.vectors.tables import plain
from damagemap.results.snapshot import Snapshot
from damagemap.run.open_run import OpenRun

LISTED = 300


def list_versions(opened: OpenRun) -> list[dict[str, Any]]:
    """Describe every version, from the first."""
    summaries = [each.summary for each in (*opened.earlier_versions().values(), opened.view)]
    return [
        {
            "number": summary.spec.version,
            "date": summary.spec.dates[-1],
            "estimate": summary.figures.estimate.model_dump(),
            "uncertain": summary.figures.counts["uncertain"],
            "not_assessed": summary.figures.counts["not_assessed"],
        }
        for summary in summaries
    ]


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
    changes, rows = view.shown.changes(), np.flatnonzero(view.has_changed)
    rows = rows[np.argsort(-view.shown.symbols[rows].astype(int), kind="stable")][:LISTED]
    return [
        blind_building(view, row) | {"change": changes[row].replace("_", " ")}
        for row in rows.tolist()
    ]


def answer_history(view: Snapshot, text: str) -> list[dict[str, Any]]:
    """List all that was said about the buildings with this person's answer, or this number.

    Disagreements come first, and then the latest.
    """
    labels, wanted = view.shown.labels, plain(text)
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
    return [
        blind_building(view, row)
        | describe_mark(mark)
        | {"look": mark.look, "disputed": bool(disputed[row]), "grades_differ": row in regraded}
        for row, mark in said
        if row in listed
    ]


def _graded_differently(labels: Labels) -> set[int]:
    """Return the rows that were called both destroyed and damaged, on the same imagery."""
    grades = defaultdict(set)
    for row, mark in labels.evidence:
        if mark.used and mark.grade >= Grade.DAMAGED:
            grades[row, mark.version].add(mark.grade)
    return {row for (row, _), given in grades.items() if len(given) > 1}
