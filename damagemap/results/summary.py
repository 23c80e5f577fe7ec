"""The summary of a map: its figures for the event, for each area and for each facility."""

import copy
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from damagemap.core.columns import AREA_COLUMNS, BUILDING_COLUMNS
from damagemap.core.notices import SETTLED_BY_ANSWERS, Notice, count_notices, notice
from damagemap.core.status import URGENT_FIRST, Grade, Status, Symbol
from damagemap.learning.posterior import ENOUGH_ANSWERS
from damagemap.results.damage_map import REASONS
from damagemap.results.figures import Figures, People
from damagemap.results.layers import buildings_layer
from damagemap.results.looks.plan import Forecast, plan_of
from damagemap.results.places.geography import ELSEWHERE, NOT_CHOSEN, Geography
from damagemap.results.published_map import PublishedMap
from damagemap.results.store.extras import Extras
from damagemap.results.store.spec import Spec
from damagemap.results.store.state import RunState
from damagemap.results.totals import as_stated, as_sums, people_of, totals
from tiles.grid import LONLAT, Array
from tiles.masks import Quality

FACILITY_COLUMNS = ("status", "grade", "source", "grade_source", "checked", "reason", "building_id")


@dataclass(frozen=True, eq=False)
class Summary:
    """All that the outputs say."""

    shown: PublishedMap
    geography: Geography
    state: RunState
    more_notices: Sequence[Notice] = ()  # about the run's folder, or about one command
    # Which of the footprints' and the areas' own columns are shown. None for all.
    kept_columns: Collection[str] | None = None
    lang: str | None = None  # in place of the run's own

    def with_notices(self, notices: Sequence[Notice]) -> "Summary":
        """Return it with more notices. Its tables are not computed again."""
        twin = copy.copy(self)
        vars(twin)["more_notices"] = notices
        return twin

    @property
    def figures(self) -> Figures:
        return self.shown.figures

    @property
    def spec(self) -> Spec:
        return self.state.spec

    @property
    def title(self) -> str:
        return self.state.texts["title"] or self.state.name

    @property
    def own_areas(self) -> bool:
        return self.extras.areas is not None

    @cached_property
    def people(self) -> People | None:
        residents = self.geography.residents
        if not (residents and self.shown.diagnostics.has_model):
            return None
        return people_of(self.shown, residents, str(self.extras.population_source))

    @property
    def mapping_notices(self) -> list[Notice]:
        """The notices about the files, the imagery and the model that still hold."""
        settled = set(SETTLED_BY_ANSWERS if self.figures.answers_used >= ENOUGH_ANSWERS else ())
        if self.figures.ground.missed:
            settled.add("footprints_incomplete")
        notices = (*self.spec.notices, *self.shown.diagnostics.notices)
        return [each for each in notices if each.code not in settled]

    @property
    def publication_notices(self) -> list[Notice]:
        residents = self.geography.residents if self.people else None
        gaps = np.isnan(residents.of_building[self.shown.in_area]).sum() if residents else 0
        notices = [*self.more_notices, *self.figures.notices, *count_notices(population_gaps=gaps)]
        if len(names := self.geography.unplaced_facilities["name"].fillna("?")):
            some = ", ".join(names[:5]) + ", …" * (len(names) > 5)
            notices.append(notice("facilities_unplaced", count=len(names), names=some))
        return notices + [each for of_file in self.extras.notices.values() for each in of_file]

    @property
    def notices(self) -> list[Notice]:
        return self.mapping_notices + self.publication_notices

    @property
    def extras(self) -> Extras:
        return self.geography.extras

    @cached_property
    def areas(self) -> gpd.GeoDataFrame:
        """The totals by area, from the worst hit. The index is the row in `geography.areas`."""
        areas = self.geography.areas
        table = areas.assign(
            **self._stated(self._area_totals, areas["area"], self.geography.area_of)
        )
        if self.kept_columns is not None:
            table = table[
                [n for n in table if n in (*AREA_COLUMNS, "geometry", *self.kept_columns)]
            ]
        return self._ranked(table.assign(imaged_share=self.geography.imaged_shares))

    @cached_property
    def parents(self) -> pd.DataFrame | None:
        """The same for the areas' parents, if they have any."""
        areas = self.geography.areas
        if areas["parent"].isna().all():
            return None
        named = areas["parent"].fillna(areas["area"].where(areas["area"] == NOT_CHOSEN, ELSEWHERE))
        parent_of = pd.factorize(named)[0]
        names = pd.DataFrame({"area": named, "area_code": areas["parent_code"]})
        names, group_of = names.groupby(parent_of).first(), parent_of[self.geography.area_of]
        table = as_sums(self._totals(group_of, len(names)), self._area_totals, parent_of)
        return self._ranked(names.assign(**self._stated(table, names["area"], group_of)))

    @cached_property
    def plan(self) -> dict[str, Forecast]:
        """The further looks that each goal needs. There is none without a model."""
        return plan_of(self.shown) if self.shown.diagnostics.has_model else {}

    @cached_property
    def facilities(self) -> gpd.GeoDataFrame:
        """Each facility with its status: the damaged first, and the intact last."""
        listed, geography = self.geography.facilities, self.geography
        found = pd.DataFrame(map(self._facility, listed["rows"]), columns=FACILITY_COLUMNS)
        kinds = dict.fromkeys(found, "string") | {"checked": bool, "building_id": "Int64"}
        table = listed.drop(columns="rows").assign(**found.astype(kinds))
        points = self.shown.buildings.grid.to_pixels(table.geometry.to_numpy(), LONLAT)
        xy = shapely.get_coordinates(points)
        is_imaged = shapely.intersects_xy(geography.coverage_px, *xy.T)
        table.loc[table["building_id"].isna() & ~is_imaged, "reason"] = "no_imagery"
        table["area_name"] = geography.areas["area"].reindex(geography.area_at(xy)).array
        table = table.sort_values("grade", ascending=False, kind="stable")
        return table.sort_values(
            "status", key=lambda keys: keys.map(URGENT_FIRST.index), kind="stable"
        )

    @cached_property
    def all_facilities(self) -> pd.DataFrame:
        """The same with their coordinates, and then those that have no position."""
        points = self.facilities.geometry
        placed = pd.DataFrame(self.facilities.drop(columns="geometry"))
        placed = placed.assign(latitude=points.y.round(7), longitude=points.x.round(7))
        unknown = {"status": "not_assessed", "checked": False, "reason": "no_position"}
        unplaced = self.geography.unplaced_facilities.assign(**unknown)
        return pd.concat([placed.astype(object), unplaced], ignore_index=True)

    @property
    def damaged_hectares(self) -> float | None:
        """The zones' area, while it says more than a count: the outlines miss most ruins."""
        if self.spec.has_footprints or self.spec.pre or self.figures.ground.missed:
            return None
        return round(float(self.geography.zones["area_m2"].sum()) / 1e4, 1) or None

    @cached_property
    def buildings(self) -> gpd.GeoDataFrame:
        """The `buildings` layer, with each one's area, facility and residents.

        Its index is the row in the run. Outlines that are no buildings are left out.
        """
        geography = self.geography
        areas = geography.areas.iloc[geography.area_of]
        table = buildings_layer(self.shown, self.spec.dates).assign(area_name=areas["area"].array)
        if areas["area_code"].notna().any():
            table["area_code"] = areas["area_code"].array
        if geography.facility_rows:
            listed, names = geography.facilities, np.full(len(table), None, object)
            labels = listed["name"].fillna(listed["kind"]).fillna("facility")
            for label, rows in zip(labels, listed["rows"], strict=True):
                names[rows] = label
            table["facility"] = pd.array(names, "string")
        if geography.residents:
            table["residents"] = geography.residents.of_building.round(3)
        if self.kept_columns is not None:
            shown = {*BUILDING_COLUMNS, "geometry", *self.kept_columns}
            table = table[[name for name in table if name in shown]]
        return table[self.shown.is_building]

    @cached_property
    def zones(self) -> gpd.GeoDataFrame:
        """The `zones` layer. A zone is to be checked, until a person has seen damage in it."""
        zones, buildings = self.geography.zones, self.shown.buildings
        marks = shapely.points(buildings.anchors[self.shown.is_known_damaged])
        is_confirmed = zones.index.isin(self.geography.zone_index.query(marks, "intersects")[1])
        statuses = np.where(is_confirmed, Status.DAMAGED.key, Status.UNCERTAIN.key)
        table = zones.drop(columns="outline").assign(status=statuses, zone_id=zones.index + 1)
        outlines = buildings.grid.from_pixels(zones["outline"].to_numpy(), buildings.grid.crs)
        return gpd.GeoDataFrame(table, geometry=outlines, crs=buildings.grid.crs)

    def among(self, area: int | None) -> Array:
        """Return which buildings belong to an area; for None, to the event."""
        if area is None:
            return self.shown.in_area
        return np.asarray((self.geography.area_of == area) & self.shown.is_building)

    def tally(self, area: int | None = None) -> dict[str, int]:
        """Count the buildings of the event or of an area by Symbol, and the unseen by reason."""
        among = self.among(area)
        symbols, quality = self.shown.symbols[among], self.shown.quality[among]
        counts = {symbol.key: symbols == symbol for symbol in Symbol}
        unassessed = counts["not_assessed"]
        counts |= {reason: unassessed & (quality == code) for code, reason in REASONS.items()}
        return {key: int(found.sum()) for key, found in counts.items()}

    @cached_property
    def _area_totals(self) -> pd.DataFrame:
        return self._totals(self.geography.area_of, len(self.geography.areas))

    def _totals(self, group_of: Array, n_groups: int) -> pd.DataFrame:
        return totals(self.shown, self.geography.residents, self.people, group_of, n_groups)

    def _stated(self, table: pd.DataFrame, names: pd.Series, group_of: Array) -> pd.DataFrame:
        figures, texts = self.figures, self.state.texts
        is_bounded = figures.listed_estimate.high is not None
        is_counted = (names != NOT_CHOSEN).to_numpy(bool) & (not figures.only_ranks)
        return as_stated(table, is_counted, is_bounded=is_bounded).assign(
            counts_are=figures.counts_are,
            **self._days(group_of, len(table)),
            event_id=pd.array([texts["event_id"]] * len(table), "string"),
            licence=pd.array([texts["licence"]] * len(table), "string"),
        )

    def _days(self, group_of: Array, n_groups: int) -> dict[str, Any]:
        """Return the first and the last day of the imagery that each group's buildings rest on."""
        findings, is_seen = self.shown.assessment.findings, self.shown.quality <= Quality.HAZY
        of_scene = np.array([day or "" for day in self.spec.dates])[findings.imagery_version - 1]
        days = np.where(findings.day == "", of_scene, findings.day)
        seen = pd.DataFrame({"group": group_of, "day": days})[is_seen & (days != "")]
        seen = seen.drop_duplicates().astype({"day": "string"})
        # A scene of several days is dated "FIRST to LAST".
        first = seen["day"].str[:10].groupby(seen["group"]).min()
        last = seen["day"].str[-10:].groupby(seen["group"]).max()
        groups = range(n_groups)
        return {"first_date": first.reindex(groups).array, "date": last.reindex(groups).array}

    @property
    def last_day(self) -> str | None:
        """The day of the latest imagery."""
        dates = filter(None, self.spec.dates)
        return max((date[-10:] for date in dates), default=None)

    def _ranked(self, table: pd.DataFrame) -> Any:
        ours = [name for name in AREA_COLUMNS if name in table]
        table = table[[*ours, *table.columns.drop(ours)]]
        return table.sort_values(["estimate", "damaged"], ascending=False, kind="stable")

    def _facility(self, rows: Array) -> tuple[object, ...]:
        """Return the values of FACILITY_COLUMNS for a facility with these buildings."""
        rows = rows[self.shown.is_building[rows]]
        if not len(rows):
            return Status.NOT_ASSESSED.key, None, None, None, False, "no_building", None
        # A facility is as bad as its worst building, and intact only if all of them are.
        shown, verdicts = self.shown, self.shown.verdicts[rows]
        status = min(map(Status, verdicts), key=lambda each: URGENT_FIRST.index(each.key))
        deciding = rows[verdicts == status]
        row = max(deciding, key=lambda each: (shown.labels.known[each], shown.grades[each]))
        by_people = shown.labels.known[deciding]
        is_checked = by_people.any() if status is Status.DAMAGED else by_people.all()
        reason = REASONS.get(shown.quality[row]) if status is Status.NOT_ASSESSED else None
        sources = shown.labels.sources[row], shown.grade_sources[row]
        return status.key, Grade(shown.grades[row]).key, *sources, is_checked, reason, row + 1
