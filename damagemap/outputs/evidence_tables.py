"""Where people's marks disagree, and how field reports compare with the map."""

import numpy as np
import pandas as pd

from damagemap.core.status import STATUSES, Grade, Status, status_keys
from damagemap.inputs.labels import resolve
from damagemap.inputs.marks import as_properties
from damagemap.results.damage_map import DamageMap
from damagemap.results.store.folder import CONFLICTS, FIELD_CHECK


def evidence_tables(shown: DamageMap) -> dict[str, pd.DataFrame]:
    """Return both tables, by the names of their files."""
    return {CONFLICTS: _conflicts(shown), FIELD_CHECK: field_check_table(shown)}


def _conflicts(shown: DamageMap) -> pd.DataFrame:
    """List each mark on a building whose marks disagree."""
    verdicts, conflicts = shown.verdicts, shown.labels.conflicts
    rows = [
        {
            "building_id": row + 1,
            "latitude": round(mark.lat, 7),
            "longitude": round(mark.lon, 7),
            "says": Grade(mark.grade).key or mark.status,
            "source": mark.source,
            "observed": mark.observed,
            "file": as_properties(mark)["file"],
            "map_shows": Status(verdicts[row]).key,
            "decided_by": shown.labels.sources[row],
        }
        for row, mark in sorted(shown.labels.evidence, key=lambda each: each.row)
        if row >= 0 and conflicts[row] and mark.used
    ]
    return pd.DataFrame(rows)


def field_check_table(shown: DamageMap) -> pd.DataFrame:
    """Visited buildings by what the visit found, against what the map showed without it.

    That is the version before, where there is one: the present model has learned from the visits.
    """
    visited = shown.labels.sources == "field"
    if not visited.any():
        return pd.DataFrame()
    desk = [each for each in shown.labels.evidence if each.mark.source != "field"]
    if shown.assessment.previous:
        without = shown.assessment.previous.status
    else:
        without = DamageMap(shown.assessment, resolve(desk, len(shown))).verdicts
    labels = shown.labels
    plain = np.where(labels.values == Status.DAMAGED, Grade.DAMAGED, Grade.NO_VISIBLE_DAMAGE)
    grades = np.where(labels.grades == Grade.UNKNOWN, plain, labels.grades)
    found = pd.Series([Grade(grade).key for grade in grades[visited]], name="field")
    table = pd.crosstab(found, status_keys(without[visited])).reindex(
        columns=list(STATUSES), fill_value=0
    )
    return table.add_prefix("map_").rename_axis(columns=None).reset_index()
