"""The damaged buildings, and the people in them, for any grouping of the buildings."""

from itertools import chain

import numpy as np
import pandas as pd

from damagemap.core.status import CHANGES, GRADES, Grade, Status
from damagemap.results.figures import DAMAGE_GRADES, People
from damagemap.results.places.residents import Residents
from damagemap.results.published_map import PublishedMap
from tiles.grid import Array

GRADE_TOTALS = {"destroyed": Grade.DESTROYED, "possibly_damaged": Grade.POSSIBLY_DAMAGED}
BUILDING_RANGE = ["estimate", "low", "high"]
GRADE_RANGES = {
    key: [f"estimate_{name}", f"{name}_low", f"{name}_high"] for key, name in DAMAGE_GRADES.items()
}
PEOPLE_RANGE = ["people", "people_low", "people_high"]


RANGES = [*BUILDING_RANGE, *PEOPLE_RANGE, *chain(*GRADE_RANGES.values())]
COUNTS = RANGES[::3]


def people_of(shown: PublishedMap, residents: Residents, source: str) -> People:
    """Count the people of the whole event."""
    estimate, people = shown.figures.listed_estimate, np.nan_to_num(residents.of_building)
    count, low, high = shown.model.damaged.in_all(people)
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
    n_groups: int,
) -> pd.DataFrame:
    """Total the buildings by each one's group. The groups add up to the event."""
    verdicts, figures, model = shown.verdicts, shown.figures, shown.model

    def total(values: Array) -> Array:
        return np.bincount(group_of, values * shown.is_building, n_groups).round()

    table = pd.DataFrame({status.key: total(verdicts == status) for status in Status})
    for key, grade in GRADE_TOTALS.items():
        is_known = figures.grades[key] or grade in model.heads
        table[key] = total(shown.grades == grade) if is_known else np.nan
    whole = model.damaged.shared_out(figures.listed_estimate, group_of, n_groups)
    table[BUILDING_RANGE] = np.column_stack(whole)
    for key, columns in GRADE_RANGES.items():
        table[columns], grade, most = np.nan, GRADES[key], None
        if grade in model.graded:
            if grade is Grade.DESTROYED:
                most = whole.middle - total(model.graded[Grade.DAMAGED].known)
            elif grade is Grade.DAMAGED:
                most = whole.middle - table["estimate_destroyed"].to_numpy()
            of_event = figures.grade_ranges[key]
            ranged = model.graded[grade].shared_out(of_event, group_of, n_groups, most=most)
            if grade >= Grade.DAMAGED:
                ranged = ranged._replace(high=np.minimum(ranged.high, whole.high))
            table[columns] = np.column_stack(ranged)
    table["estimate_ungraded"] = whole.middle * (Grade.DESTROYED not in model.graded)
    if shown.assessment.previous:
        changes = shown.changes()
        table = table.assign(**{key: total(changes == key) for key in CHANGES})
    if residents and all_people:
        people = np.nan_to_num(residents.of_building)
        table["population"] = total(people)
        ranged = model.damaged.shared_out(all_people, group_of, n_groups, people)
        table[PEOPLE_RANGE] = np.column_stack(ranged)
        for status in (Status.UNCERTAIN, Status.NOT_ASSESSED):
            table[f"people_{status.key}"] = total(people * shown.in_area * (verdicts == status))
    return table


def as_sums(parents: pd.DataFrame, areas: pd.DataFrame, parent_of: Array) -> pd.DataFrame:
    """Make each parent's counts the sums of its areas', which rounding may have missed."""
    for count, low, high in zip(COUNTS, RANGES[1::3], RANGES[2::3], strict=True):
        if count in areas:
            parents[count] = areas[count].groupby(parent_of).sum(min_count=1)
            parents[low] = parents[[low, count]].min(axis=1)
            parents[high] = parents[[high, count]].max(axis=1)
    parents["estimate_ungraded"] = areas["estimate_ungraded"].groupby(parent_of).sum()
    return parents


def as_stated(table: pd.DataFrame, is_counted: Array, *, is_bounded: bool) -> pd.DataFrame:
    """Add shares and ranks, and blank what is unknown: a 0 there would read as no damage."""
    table = table.astype("Int64")
    assessed = (table["damaged"] + table["uncertain"] + table["not_damaged"]).astype(float)
    ranges = table.columns.intersection([*RANGES, "estimate_ungraded"])
    table.loc[(assessed == 0) | ~is_counted, ranges] = None
    if not is_bounded:
        table.loc[:, table.columns.intersection(RANGES[2::3])] = None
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
