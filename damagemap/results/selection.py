"""Choose the buildings of an export, and add the columns that the user keeps."""

from collections.abc import Sequence

import geopandas as gpd
import numpy as np

from damagemap.core.status import CHANGES, GRADES, STATUSES
from damagemap.inputs.vectors.tables import plain
from damagemap.results.places.routes import FACILITY, team_stops
from damagemap.results.published_map import PublishedMap
from damagemap.results.store.privacy import named_columns, require_columns
from damagemap.results.summary import Summary
from tiles.errors import InputError
from tiles.grid import Array


def wanted_buildings(
    summary: Summary, only: Sequence[str], area: str | None, *, for_crews: bool
) -> Array:
    """Choose among the buildings. By default, crews get those that may be damaged."""
    table = summary.buildings
    rows, is_wanted = table.index, np.ones(len(table), bool)
    if only:
        is_wanted = _is_one_of(table, only)
    elif for_crews:
        is_wanted = _is_one_of(table, ["damaged", "uncertain"]) & summary.shown.in_area[rows]
        is_facility = np.isin(rows, summary.geography.facility_rows)
        is_wanted |= is_facility & _is_one_of(table, ["not_assessed"])
    if area:
        return is_wanted & np.isin(summary.geography.area_of[rows], areas_called(summary, area))
    return is_wanted


def with_kept_columns(
    table: gpd.GeoDataFrame, shown: PublishedMap, names: Sequence[str]
) -> gpd.GeoDataFrame:
    """Add the named columns of marks and visits, each from a building's leading mark."""
    require_columns(shown.labels.evidence, names)
    columns: dict[str, Array] = {}
    for row, mark in sorted(shown.labels.evidence, key=lambda each: each.mark.authority):
        for name, value in named_columns(mark.attributes, names).items():
            if row >= 0 and mark.used and value is not None:
                columns.setdefault(name, np.full(len(shown), None, object))[row] = str(value)
    taken = set(map(plain, table.columns))
    shown_as = {name: f"{name}_visit" if plain(name) in taken else name for name in columns}
    return table.assign(**{shown_as[name]: columns[name][table.index] for name in columns})


def _is_one_of(table: gpd.GeoDataFrame, only: Sequence[str]) -> Array:
    wanted = {plain(word).replace(" ", "_") for word in only}
    choices = dict.fromkeys((*STATUSES, *GRADES, *CHANGES, "unsure", "no_access"))
    if unknown := wanted - choices.keys():
        fix = f"Choose among {', '.join(choices)}"
        raise InputError("--only", f"cannot be {min(unknown)!r}", fix)
    is_wanted = table[["status", "grade", "change"]].isin(wanted).any(axis=1)
    if "visit" in table:
        is_wanted |= table["visit"].isin(wanted & {"unsure", "no_access"})
    return np.asarray(is_wanted)


def areas_called(summary: Summary, name: str) -> list[int]:
    """Return the area with this code or name; or else all areas of the parent with it."""
    areas = summary.areas
    for column in ("area_code", "area", "parent_code", "parent"):
        known = areas[column].dropna()
        for is_called in (known == name, known.map(plain) == plain(name)):
            if is_called.any():
                return list(known.index[is_called])
    similar = areas["area"][areas["area"].map(plain).str.startswith(plain(name))]
    fix = f"Choose one of {', '.join((similar if len(similar) else areas['area'])[:12])}"
    raise InputError("--area", f"cannot be {name!r}", fix)


def days_routes(
    summary: Summary, only: Sequence[str], area: str | None, teams: int, stops: int, day: int
) -> tuple[list[Array], Array]:
    """Return each team's rows for that day, and the rows that are left for later ones.

    A visit is worth most at a facility, and else by the chance of damage and the people inside.
    """
    shown, residents = summary.shown, summary.geography.residents
    rows = summary.buildings.index[wanted_buildings(summary, only, area, for_crews=True)].to_numpy()
    if not {"unsure", "no access"} & set(map(plain, only)):
        rows = np.setdiff1d(rows, list(shown.labels.visits))
    worth = np.nan_to_num(shown.final_probability(), nan=0.5) + 1e-6
    if residents:  # an empty building is still worth half of a usual one
        people = np.nan_to_num(residents.of_building)
        worth *= (1 + people / max(people.mean(), 1e-9)) / 2
    worth[summary.geography.facility_rows] += FACILITY
    xy_m = shown.buildings.anchors * summary.spec.grid.resolution_m
    for _ in range(day):
        if len(rows) < teams:
            fix = "Give fewer --teams or an earlier --day; or other buildings with --only or --area"
            raise InputError(
                "The field pack", f"has only {len(rows):,} buildings left to visit", fix
            )
        routes = [rows[each] for each in team_stops(xy_m[rows], worth[rows], teams, stops)]
        rows = np.setdiff1d(rows, np.concatenate(routes))
    return routes, rows
