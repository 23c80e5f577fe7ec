"""A run's past, as the viewer shows it: its versions, and what people said."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import pyogrio

from damagemap.core.status import Grade
from damagemap.inputs.labels import Labels
from damagemap.inputs.vectors.tables import plain
from damagemap.run.folder import GEOPACKAGE, RECORD, is_own_file, read_record
from damagemap.run.record import RunRecord
from damagemap.run.versions import version_folder
from damagemap.session.open_run import OpenRun
from damagemap.session.serializers import blind_building, describe_mark
from damagemap.session.snapshot import Snapshot

LISTED_ANSWERS = 300


def earlier_versions(opened: OpenRun) -> dict[int, Path]:
    """Return the folders of the earlier versions that are at hand, by number."""
    numbers = range(1, opened.assessment.record.version)
    folders = {number: version_folder(opened.folder, number) for number in numbers}
    return {
        n: folder for n, folder in folders.items() if is_own_file(folder / RECORD, opened.folder)
    }


def list_versions(opened: OpenRun) -> list[dict[str, Any]]:
    """Describe every version, from the first."""
    records: list[RunRecord] = [*map(read_record, earlier_versions(opened).values())]
    return [
        {
            "number": record.version,
            "date": record.acquired.post,
            "estimate": record.stated_estimate.model_dump(),
            "uncertain": record.counts.get("uncertain", 0),
            "not_assessed": record.counts["not_assessed"],
        }
        for record in (*records, opened.view.shown.record)
    ]


def building_history(opened: OpenRun, building_id: int) -> list[dict[str, Any]]:
    """Return what each earlier version published about a building."""
    history = []
    for number, folder in earlier_versions(opened).items():
        rows = pyogrio.read_dataframe(
            folder / GEOPACKAGE,
            layer="buildings",
            columns=["building_id", "status", "grade", "observed", "source"],
            read_geometry=False,
            where=f"building_id = {building_id:d}",
        ).drop(columns="building_id")
        history += [{"version": number, **row.dropna().astype(str)} for _, row in rows.iterrows()]
    return history


def answer_history(view: Snapshot, text: str) -> list[dict[str, Any]]:
    """List the answers with this name or building number: disagreements first, then the latest."""
    labels, wanted = view.shown.labels, plain(text)
    fitting = [
        (row, mark)
        for row, mark in labels.evidence
        if row >= 0 and mark.used and (wanted == str(row + 1) or wanted in plain(mark.by or ""))
    ]
    disputed, regraded = labels.disputed, _graded_differently(labels)
    fitting.sort(
        key=lambda each: (bool(disputed[each[0]]), each[0] in regraded, each[1].at or ""),
        reverse=True,
    )
    return [
        blind_building(view, row)
        | describe_mark(mark)
        | {"look": mark.look, "disputed": bool(disputed[row]), "grades_differ": row in regraded}
        for row, mark in fitting[:LISTED_ANSWERS]
    ]


def _graded_differently(labels: Labels) -> set[int]:
    """Return the rows that were called both destroyed and damaged, on the same imagery."""
    grades = defaultdict(set)
    for row, mark in labels.evidence:
        if mark.used and mark.grade >= Grade.DAMAGED:
            grades[row, mark.version].add(mark.grade)
    return {row for (row, _), given in grades.items() if len(given) > 1}
