"""What the outputs say about areas, facilities and other places."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import shapely

from damagemap.outputs.captions import WHOLLY_IMAGED, Captions
from damagemap.results.places.geography import ELSEWHERE, NOT_CHOSEN
from damagemap.results.totals import BUILDING_RANGE, GRADE_RANGES, PEOPLE_RANGE
from tiles.grid import Window

NEAR_M = 5000
Table = dict[str, Any]
"""A `title`, a `note`, a `header` and `rows`. The first `texts` columns hold words."""


@dataclass(frozen=True)
class PlaceCaptions:
    captions: Captions

    def area_name(self, name: str) -> str:
        _ = self.captions.words
        ours = {ELSEWHERE: _("Outside all areas"), NOT_CHOSEN: _("Outside the chosen area")}
        if not self.captions.summary.own_areas and name not in ours:
            return _("Square at {place}", place=name.rpartition(" at ")[2])
        return ours.get(name, name)

    def area_cells(self, row: pd.Series) -> dict[str, str]:
        """Word one row of the summary's areas or parents, by the heading of each column."""
        captions, _ = self.captions, self.captions.words
        is_counted, imaged = not pd.isna(row["estimate"]), row.get("imaged_share", 1)
        unknown = _("to be checked") if row["uncertain"] else _("not assessed")
        is_part = captions.summary.own_areas and imaged < WHOLLY_IMAGED
        names = _("Destroyed"), _("Damaged"), _("Minor damage")
        graded = (
            zip(names, GRADE_RANGES.values(), strict=True) if captions.figures.grade_ranges else ()
        )
        ranks = dict.fromkeys(map(str, row[["rank_best", "rank_worst"]]))
        return {
            _("Area"): self.area_name(row["area"]),
            _("Imaged"): _.percent(imaged) if is_part else "",
            **{name: captions.ranged(*row[columns]) for name, columns in graded},
            _("Damaged or destroyed"): captions.ranged(*row[BUILDING_RANGE])
            if is_counted
            else unknown,
            _("Share"): _.percent(row["estimate_share"]) if is_counted else "–",
            _("People"): captions.ranged(*row[PEOPLE_RANGE]) if "people" in row else "",
            _("To be checked"): _.number(row["uncertain"]),
            _("Not assessed"): _.number(row["not_assessed"]),
            _("Rank"): "–".join(ranks) if is_counted else "",
        }

    def area_tables(self, most: int | None = None) -> list[Table]:
        """Return the totals by area, and one level up."""
        _, summary, tables = self.captions.words, self.captions.summary, []
        notes = [*self.worst_hit(), _("Figures and ranks are for each area’s imaged part only.")]
        for title, table in ((_("By area"), summary.areas), (_("One level up"), summary.parents)):
            if table is None or not len(table):
                continue
            cells = pd.DataFrame([self.area_cells(row) for _row, row in table[:most].iterrows()])
            if most and len(table) > most:
                notes.append(_("{n} more are in areas.csv.", n=len(table) - most))
            tables.append(_table(title, " ".join(notes), cells, texts=1))
            notes = []
        return tables

    def worst_hit(self) -> list[str]:
        """Name the first area by count, by share and by people; and say if that is in doubt."""
        _, areas = self.captions.words, self.captions.summary.areas
        if not self.captions.summary.own_areas or (areas["estimate"] > 0).sum() < 2:
            return []

        def name_of(index: int) -> str:
            name = self.area_name(areas["area"][index])
            is_part = areas["imaged_share"][index] < WHOLLY_IMAGED
            return _("the imaged part of {area}", area=name) if is_part else name

        firsts = {"rank": _("Most damaged buildings"), "rank_share": _("Highest share")}
        firsts |= {"rank_people": _("Most people")} if "rank_people" in areas else {}
        sentences = [
            _("{what}: {which}.", what=text, which=name_of(areas[column].idxmin()))
            for column, text in firsts.items()
        ]
        rivals = [self.area_name(name) for name in areas["area"][areas["rank_best"] == 1]]
        if len(rivals) > 1:
            names = ", ".join(rivals[:4]) + (", …" if rivals[4:] else "")
            sentences.append(
                _("The ranges overlap, so any of these may be first: {names}.", names=names)
            )
        return sentences

    def facility_line(self, row: pd.Series) -> tuple[str, str]:
        """Return a facility's name; and its grade, with who gave it."""
        _ = self.captions.words
        kinds = {
            "hospital": _("hospital"),
            "clinic": _("clinic"),
            "school": _("school"),
            "fire station": _("fire station"),
            "police": _("police"),
            "town hall": _("town hall"),
        }
        name = _("Unnamed") if pd.isna(row["name"]) else row["name"]
        if not pd.isna(row["kind"]):
            name = f"{name} ({kinds.get(row['kind'], row['kind'])})"
        if pd.isna(row["grade"]):
            why = self.captions.reason_labels().get(str(row["reason"]))
        elif not row["checked"]:
            why = _("by the model")
        else:
            why = _("seen on a visit") if row["source"] == "field" else _("checked at a desk")
        return name, " · ".join(filter(None, [self.captions.verdict(row), why]))

    def facility_tables(self) -> list[Table]:
        """Return the table of all facilities, those without a position too; if there are any."""
        _, summary, rows = self.captions.words, self.captions.summary, []
        for _row, row in summary.all_facilities.iterrows():
            name, status = self.facility_line(row)
            area = row["area_name"] if summary.own_areas and not pd.isna(row["area_name"]) else ""
            rows.append({_("Name"): name, _("Area"): area, _("On the map"): status})
        return [_table(_("Facilities"), "", pd.DataFrame(rows), texts=3)] if rows else []

    def facilities_hit(self, area: int | None = None) -> str:
        """Count the facilities by their grades; empty if there are none."""
        _, summary = self.captions.words, self.captions.summary
        table = summary.all_facilities
        if area is not None:
            table = table[table["area_name"].isin([summary.areas["area"][area]])]
        counts = table["grade"].fillna(table["status"]).value_counts()
        labels = self.captions.grade_labels() | {"destroyed": _("Destroyed")}
        parts = [
            f"{labels[key].lower()} {_.number(counts[key])}" for key in labels if key in counts
        ]
        return _("{what}: {which}.", what=_("Facilities"), which=" · ".join(parts)) if parts else ""

    def place_name(self, window: Window) -> str:
        """Name a place by its area and the nearest named place; or else by its direction."""
        _, summary = self.captions.words, self.captions.summary
        geography, middle = summary.geography, shapely.box(*window.bounds).centroid
        (area,) = geography.area_at(shapely.get_coordinates(middle))
        parts = [geography.areas["area"][area]] if summary.own_areas and area >= 0 else []
        context = [(shape, name) for shape, name in geography.context_outlines if name]
        named = [(s.geom_type != "Point", s.distance(middle), name) for s, name in context]
        reach_px = NEAR_M / summary.spec.grid.resolution_m
        if near := min((each for each in named if each[1] < reach_px), default=None):
            parts.append(_("near {place}", place=near[2]))
        left, top, right, bottom = geography.coverage_px.bounds
        ninths = (
            (_("North-west"), _("North"), _("North-east")),
            (_("West"), _("Centre"), _("East")),
            (_("South-west"), _("South"), _("South-east")),
        )
        shares = np.array([(middle.y - top) / (bottom - top), (middle.x - left) / (right - left)])
        row, col = (3 * shares).astype(int).clip(0, 2)
        return ", ".join(parts) or str(ninths[row][col])


def position_text(lon: float, lat: float) -> str:
    """Write a position as a GPS takes it. It keeps its order in a text from right to left."""
    return f"\u2066{lat:.5f}, {lon:.5f}\u2069"


def _table(title: str, note: str, cells: pd.DataFrame, texts: int) -> Table:
    """Drop the empty columns, and give each of the others a width that suits its texts."""
    cells = cells.loc[:, (cells != "").any()]
    longest = [max(*map(len, name.split()), cells[name].str.len().max()) for name in cells]
    return {
        "title": title,
        "note": note,
        "header": list(cells),
        "rows": cells.to_numpy().tolist(),
        "widths": [float(2 + np.clip(each, 7, 28)) for each in longest],
        "texts": texts,
    }
