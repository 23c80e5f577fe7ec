"""Which area and facility each building belongs to, and who lives in it.

None of that depends on a verdict, so an open run works it out once.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from scipy import sparse

from damagemap.core.columns import AREA_COLUMNS
from damagemap.inputs.buildings import with_storable_columns
from damagemap.inputs.extras.areas import area_columns, named_areas
from damagemap.inputs.extras.facilities import tagged_facilities
from damagemap.inputs.extras.population import people_in
from damagemap.inputs.labels import nearest_buildings
from damagemap.inputs.vectors.layers import valid_lonlat
from damagemap.results.places.residents import Residents, share_out
from damagemap.results.places.zones import find_zones
from damagemap.results.store.assessment import Assessment
from damagemap.results.store.extras import Extras
from tiles.grid import LONLAT, Array, crs_name
from tiles.masks import Quality

SQUARE_SIDES_M = (250, 500, 1000, 2000, 5000, 10_000, 20_000)
MOST_SQUARES = 150
CAMPUS_M = 500
ELSEWHERE = "Outside all areas"
NOT_CHOSEN = "Outside the chosen area"


@dataclass(frozen=True, eq=False)
class Geography:
    """A run's extras, placed on its buildings."""

    assessment: Assessment
    extras: Extras

    @cached_property
    def coverage_px(self) -> Any:
        grid = self.assessment.buildings.grid
        return shapely.make_valid(grid.to_pixels(self.assessment.coverage, LONLAT))

    @property
    def areas(self) -> gpd.GeoDataFrame:
        """The user's areas, or else squares. Rows without geometry take the other buildings."""
        return self._areas[0]

    @property
    def area_of(self) -> Array:
        """Each building's row in `areas`. It counts once, in the smallest area that holds it."""
        return self._areas[1]

    @cached_property
    def area_outlines(self) -> Array:
        """The areas, in the grid's pixels."""
        return self._in_pixels(self.areas)

    @cached_property
    def imaged_shares(self) -> Array:
        """The share of each area's ground that was mapped. Buildings elsewhere are in no count."""
        imaged = shapely.area(shapely.intersection(self.area_outlines, self.coverage_px))
        shares = imaged / shapely.area(self.area_outlines).clip(1e-9)
        return np.asarray(shares.round(3).clip(0.001) * (imaged >= 1))  # a little is never 0

    @cached_property
    def context_outlines(self) -> list[tuple[Any, str | None]]:
        """The context's shapes in the grid's pixels, each with its name."""
        if (context := self.extras.context) is None:
            return []
        names = [None if pd.isna(name) else name for name in context["name"]]
        return list(zip(self._in_pixels(context), names, strict=True))

    @cached_property
    def roads_m(self) -> Array:
        """The context's roads, in metres on the grid."""
        if (context := self.extras.context) is None:
            return np.empty(0, object)
        lines = self._in_pixels(
            context[(context.geom_type == "LineString") & context.get("is_road", True)]
        )
        return np.asarray(
            shapely.transform(lines, lambda xy: xy * self.assessment.buildings.grid.resolution_m)
        )

    @cached_property
    def residents(self) -> Residents | None:
        buildings, source = self.assessment.buildings, self.extras.population_source
        if self.extras.population:
            return share_out(self.extras.population, buildings, self.assessment.coverage)
        if source not in buildings.frame:
            return None
        people = people_in(buildings.frame[source])
        return Residents(people, without_building=0, total=float(np.nansum(people)))

    @cached_property
    def zones(self) -> pd.DataFrame:
        """The damaged ground, from the largest zone. See `find_zones` for the columns."""
        return find_zones(self.assessment, self.extras.population)

    @cached_property
    def zone_index(self) -> shapely.STRtree:
        return shapely.STRtree(self.zones["outline"].to_numpy())

    @cached_property
    def facilities(self) -> gpd.GeoDataFrame:
        """Each facility's name, kind and point, and the `rows` of its buildings."""
        buildings, given = self.assessment.buildings, self.extras.facilities
        if given is None:
            return self._tagged_facilities()
        given = given[given.geometry.notna()].reset_index(drop=True)
        shapes = self._in_pixels(given)
        facility, inside = shapely.STRtree(shapely.points(buildings.anchors)).query(
            shapes, "intersects"
        )
        rows = []
        for index, nearest in enumerate(
            nearest_buildings(shapely.point_on_surface(shapes), buildings)
        ):
            held = inside[facility == index]
            rows.append(held if len(held) or nearest < 0 else np.array([nearest]))
        table = given.set_geometry(given.representative_point())
        return table.assign(rows=pd.Series(rows, dtype=object))

    @property
    def unplaced_facilities(self) -> pd.DataFrame:
        """The name and kind of each facility whose list gives no position."""
        if (given := self.extras.facilities) is None:
            return pd.DataFrame(columns=["name", "kind"])
        return pd.DataFrame(given.loc[given.geometry.isna(), ["name", "kind"]])

    def _tagged_facilities(self) -> gpd.GeoDataFrame:
        """Make facilities of the footprints' tags. Nearby blocks of one name and kind are one."""
        buildings = self.assessment.buildings
        tagged = tagged_facilities(buildings.frame)
        points = shapely.points(buildings.anchors[tagged.index] * buildings.grid.resolution_m)
        pairs = shapely.STRtree(points).query(points, "dwithin", CAMPUS_M)
        labels = (tagged["name"].str.casefold() + tagged["kind"]).to_numpy(object, na_value=np.nan)
        pairs = pairs[:, labels[pairs[0]] == labels[pairs[1]]]
        links = sparse.coo_array((np.ones(pairs.shape[1]), pairs), shape=(len(points),) * 2)
        _, campus = sparse.csgraph.connected_components(links, directed=False)
        blocks = [rows.to_numpy() for rows in tagged.groupby(campus).groups.values()]
        firsts = np.array([rows[0] for rows in blocks], int)
        table = (
            tagged.loc[firsts].reset_index(drop=True).assign(rows=pd.Series(blocks, dtype=object))
        )
        return gpd.GeoDataFrame(
            table, geometry=shapely.points(buildings.lonlat[firsts]), crs=LONLAT
        )

    @cached_property
    def facility_rows(self) -> list[int]:
        """All buildings that belong to a facility."""
        return sorted({int(row) for rows in self.facilities["rows"] for row in rows})

    def area_at(self, xy: Array) -> Array:
        """Return the row in `areas` that holds each place in pixels, or -1."""
        return _smallest_holding(self.area_outlines, xy)

    @cached_property
    def _areas(self) -> tuple[gpd.GeoDataFrame, Array]:
        assessment = self.assessment
        is_chosen = ~assessment.outside & (assessment.findings.quality != Quality.OUTSIDE_AREA)
        areas = self._squares(is_chosen) if self.extras.areas is None else self._own_areas()
        area_of = _smallest_holding(self._in_pixels(areas), assessment.buildings.anchors)
        for name, taken in ((ELSEWHERE, is_chosen & (area_of < 0)), (NOT_CHOSEN, ~is_chosen)):
            if taken.any():
                area_of[taken] = len(areas)
                areas = areas.reindex(range(len(areas) + 1))
                areas.loc[len(areas) - 1, "area"] = name
        return areas, area_of

    def _own_areas(self) -> gpd.GeoDataFrame:
        """Name the user's polygons. Those of one name and code are the parts of one area."""
        given = self.extras.areas
        assert given is not None
        columns = area_columns(given, self.extras.area_name, self.extras.area_code)
        names = named_areas(given, columns)
        used = [column for key, column in columns._asdict().items() if column == key]
        attributes, _ = with_storable_columns(given.drop(columns=used), AREA_COLUMNS)
        areas = gpd.GeoDataFrame(pd.concat([names, attributes], axis=1))
        if areas["area"].is_unique:
            return areas
        valid = areas.set_geometry(areas.make_valid())
        return valid.dissolve("area", as_index=False, sort=False)[areas.columns]

    def _squares(self, included: Array) -> gpd.GeoDataFrame:
        grid = self.assessment.buildings.grid
        xy = self.assessment.buildings.anchors[included] * (grid.resolution_m, -grid.resolution_m)
        for side in SQUARE_SIDES_M:
            squares = np.unique(np.floor(xy[:, 0] / side) + 1j * np.floor(xy[:, 1] / side)) * side
            if len(squares) <= MOST_SQUARES:
                break
        boxes = shapely.box(squares.real, squares.imag, squares.real + side, squares.imag + side)
        shapes = gpd.GeoSeries(boxes, crs=grid.crs)
        centres = shapes.centroid.to_crs(LONLAT)
        names = [f"{side:,} m square at {point.y:.4f}, {point.x:.4f}" for point in centres]
        columns = {"area": names, "area_code": None, "parent": None, "parent_code": None}
        return gpd.GeoDataFrame(pd.DataFrame(columns, dtype="string"), geometry=shapes)

    def _in_pixels(self, frame: gpd.GeoDataFrame) -> Array:
        lonlat = valid_lonlat(frame.geometry.to_numpy(), crs_name(frame.crs))
        pixels = self.assessment.buildings.grid.to_pixels(lonlat, LONLAT)
        return np.asarray(shapely.make_valid(pixels))


def _smallest_holding(outlines: Array, xy: Array) -> Array:
    area, point = shapely.STRtree(shapely.points(xy)).query(outlines, "intersects")
    holder = np.full(len(xy), -1)
    largest_first = np.argsort(-shapely.area(outlines)[area], kind="stable")
    holder[point[largest_first]] = area[largest_first]
    return holder
