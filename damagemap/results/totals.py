"""The damaged buildings, and the people in them, for any grouping of the buildings."""

import numpy as np
import pandas as pd

from damagemap.core.status import CHANGES, Grade, Status
from damagemap.results.by_grade import GRADE_KEYS
from damagemap.results.counting import model_counts
from damagemap.results.figures import Estimate, People
from damagemap.results.parts import Parts, Ranged, agreeing
from damagemap.results.places.residents import Residents
from damagemap.results.published_map import PublishedMap
from tiles.grid import Array

GRADE_TOTALS = {"destroyed": Grade.DESTROYED, "possibly_damaged": Grade.POSSIBLY_DAMAGED}
BUILDING_RANGE = ["estimate", "low", "high"]
BY_GRADE = [f"estimate_{key}" for key in GRADE_KEYS]
PEOPLE_RANGE = ["people", "people_low", "people_high"]


def people_of(shown: PublishedMap, residents: Residents, source: str) -> People:
    """Count the people of the whole event. Their range follows that of the buildings."""
    estimate = shown.figures.listed_estimate
    people = np.nan_to_num(residents.of_building)
    parts = _people_parts(shown, people, np.zeros(len(shown), int), _as_whole(estimate))
    count, low, high = (round(float(x[0])) for x in (parts.expected, parts.low, parts.high))
    is_assessed = shown.verdicts != Status.NOT_ASSESSED
    places = {
        "in_assessed_buildings": round(people[shown.in_area & is_assessed].sum()),
        "in_unassessed_buildings": round(people[shown.in_area & ~is_assessed].sum()),
        "without_building": round(residents.without_building),
    }
    total = max(round(residents.total), sum(places.values()))
    return People(
        count=count,
        low=low,
        high=None if estimate.high is None else high,
        source=source,
        in_uncertain_buildings=round(people[shown.verdicts == Status.UNCERTAIN].sum()),
        elsewhere=total - sum(places.values()),
        total=total,
        **places,
    )


def totals(
    shown: PublishedMap,
    residents: Residents | None,
    all_people: People | None,
    group_of: Array,
    whole_of: Array,
    wholes: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """Total the buildings by group, in agreement with the wholes that the groups make up.

    Args:
        shown: The map, with the event's figures.
        residents: Who lives in each building, if that is known.
        all_people: The event's people, if that is known.
        group_of: Each building's group.
        whole_of: Each group's row in `wholes`.
        wholes: The totals of a coarser grouping; by default, the event's.
    """
    verdicts, grades = shown.verdicts, shown.grades

    def total(values: Array) -> Array:
        return np.bincount(group_of, values * shown.is_building, len(whole_of))

    def whole(columns: list[str], of_event: Estimate | People) -> Ranged:
        return _as_whole(of_event) if wholes is None else Ranged(*wholes[columns].to_numpy(int).T)

    table = pd.DataFrame({status.key: total(verdicts == status) for status in Status}).astype(int)
    for key, grade in GRADE_TOTALS.items():
        table[key] = total(grades == grade).astype(int)
    parts = _building_parts(shown, group_of, len(whole_of))
    buildings = agreeing(parts, whole(BUILDING_RANGE, shown.figures.listed_estimate), whole_of)
    table[BUILDING_RANGE] = np.transpose(buildings)
    if shown.assessment.previous:
        changes = shown.changes()
        table = table.assign(**{key: total(changes == key).astype(int) for key in CHANGES})
    if residents and all_people:
        people = np.nan_to_num(residents.of_building)
        table["population"] = total(people).round().astype(int)
        parts = _people_parts(shown, people, group_of, buildings)
        fitted = agreeing(parts, whole(PEOPLE_RANGE, all_people), whole_of)
        table[PEOPLE_RANGE] = np.transpose(fitted)
        for status in (Status.UNCERTAIN, Status.NOT_ASSESSED):
            there = people * (shown.in_area & (verdicts == status))
            table[f"people_{status.key}"] = total(there).round().astype(int)
    return table


def as_stated(table: pd.DataFrame, is_counted: Array, *, is_bounded: bool) -> pd.DataFrame:
    """Add shares and ranks, and blank what is unknown: a 0 there would read as no damage."""
    table = table.astype("Int64")
    assessed = (table["damaged"] + table["uncertain"] + table["not_damaged"]).astype(float)
    ranges = table.columns.intersection(BUILDING_RANGE + PEOPLE_RANGE + BY_GRADE)
    table.loc[(assessed == 0) | ~is_counted, ranges] = None
    if not is_bounded:
        table.loc[:, table.columns.intersection(["high", "people_high"])] = None
    table["damaged_share"] = (table["damaged"].astype(float) / assessed).round(4)
    table["estimate_share"] = (table["estimate"].astype(float) / assessed).round(4)
    table["assessed_share"] = (assessed / (assessed + table["not_assessed"].astype(float))).round(4)

    ranked = {"rank": "estimate", "rank_share": "estimate_share", "rank_people": "people"}
    for name, column in ranked.items():
        if column in table:
            values = table[column].astype(float)
            table[name] = values.rank(method="min", ascending=False).astype("Int64")
    known = table[table["estimate"].notna()]
    lows = known["low"].to_numpy(float)
    highs = known["high"].to_numpy(float, na_value=np.inf)
    surely_above = len(known) - np.searchsorted(np.sort(lows), highs, "right")
    surely_below = np.searchsorted(np.sort(highs), lows, "left")
    table["rank_best"] = pd.Series(1 + surely_above, known.index, "Int64")
    table["rank_worst"] = pd.Series(len(known) - surely_below, known.index, "Int64")
    return table


def _as_whole(figure: Estimate | People) -> Ranged:
    """Return the event as the one whole. Without an upper bound, its `high` is never shown."""
    high = figure.count if figure.high is None else figure.high
    return Ranged(*np.array([[figure.count], [figure.low], [high]]))


def _building_parts(shown: PublishedMap, group_of: Array, n_groups: int) -> Parts:
    rows = np.flatnonzero(shown.decided_by_model)
    known = np.bincount(group_of, shown.is_known_damaged, n_groups)
    expected, low, high = known + model_counts(shown, rows, group_of[rows], n_groups)
    # An area's range also holds its count at the best single cut.
    flagged = np.bincount(group_of, shown.is_flagged, n_groups)
    return Parts(
        expected=expected,
        low=np.minimum(low, flagged),
        high=np.maximum(high, flagged),
        least=known,
        most=known + np.bincount(group_of[rows], minlength=n_groups),
    )


def _people_parts(shown: PublishedMap, people: Array, group_of: Array, buildings: Ranged) -> Parts:
    """Turn each group's damaged buildings into people, by the size of its likely damaged ones."""

    def total(values: Array) -> Array:
        return np.bincount(group_of, values, len(buildings.estimate))

    known = shown.is_known_damaged
    chances = np.where(shown.decided_by_model, shown.final_probability() + 1e-9, 0)
    in_each = total(people * chances) / total(chances).clip(1e-12)
    least = total(people * known)
    most = least + total(people * shown.decided_by_model)
    expected, low, high = (
        np.minimum(least + in_each * (n - total(known)), most) for n in buildings
    )
    return Parts(expected, low, high, least, most)
