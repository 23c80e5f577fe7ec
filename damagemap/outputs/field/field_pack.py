"""A field pack: for each team a route, as pages to print, a GPX, a table and a form."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from damagemap.inputs.vectors.findings import BETWEEN_LANGUAGES, FINDINGS
from damagemap.outputs.captions import Captions
from damagemap.outputs.field.xlsform import write_xlsform
from damagemap.outputs.gis.geopackage import write_layers
from damagemap.outputs.maps.atlas import Atlas
from damagemap.outputs.maps.frames import fitted
from damagemap.outputs.metadata import metadata_of, readme_text
from damagemap.outputs.pages import qgis_styles, write_page
from damagemap.outputs.paper.typesetting import typeset
from damagemap.outputs.place_captions import PlaceCaptions, position_text
from damagemap.outputs.spreadsheet import write_csv
from damagemap.results.places.routes import Roads, walking_order
from damagemap.results.store.scenes import Scenes
from tiles.grid import LONLAT, Array

STOPS_A_PAGE, WIDEST_PAGE_M, NARROWEST_PAGE_M = 22, 1500, 150
MAP_PX, MAP_ASPECT = 1000, 1.35
TO_FILL_IN = ("found", "date", "notes")


def write_field_pack(
    folder: Path, routes: Sequence[Array], left: Array, captions: Captions, scenes: Scenes | None
) -> None:
    """Write the pack's files. `routes` has each team's rows, and `left` those for another day."""
    _, summary, findings = captions.words, captions.summary, _findings(captions)
    by_team, shown = [], summary.shown
    with closing(Atlas(captions, scenes)) as atlas:
        for team, rows in enumerate(routes, 1):
            (own := folder / f"team-{team}").mkdir(parents=True)
            xy_m = shown.buildings.anchors[rows] * summary.spec.grid.resolution_m
            roads = Roads(summary.geography.roads_m, xy_m)
            order = walking_order(roads.distances)
            by_team.append(stops := _stops(summary.buildings.loc[rows[order]], team, captions))
            name = f"{captions.title} · {_('Team {n}', n=team)}"
            write_csv(stops, own / "visits.csv")
            waypoints = stops.assign(chance=shown.final_probability()[rows[order]]).to_dict(
                "records"
            )
            write_page(own / "route.gpx", "route.gpx", captions, stops=waypoints, name=name)
            write_xlsform(own / "form.xlsx", stops, name, findings, captions)
            legs = [
                _leg(atlas, stops, page, roads.way(order[max(page.start - 1, 0) : page.stop + 1]))
                for page in _pages(xy_m[order])
            ]
            header = [_("Stop"), _("Building"), _("Latitude, longitude")]
            header += [_("On the map"), _("Found in the field")]
            data = {"legs": legs, "header": header, "findings": " · ".join(findings.values())}
            (own / "route.pdf").write_bytes(typeset("route.typ", captions, data))
    stops = pd.concat(by_team, ignore_index=True)
    points = shapely.points(stops.pop("longitude"), stops.pop("latitude"))
    style = qgis_styles().visits(
        findings, stops.columns.drop(list(TO_FILL_IN)), _("To visit"), _("Done")
    )
    layers = {"visits": gpd.GeoDataFrame(stops, geometry=points, crs=LONLAT)}
    write_layers(folder / "visits.gpkg", layers, {"visits": style}, metadata_of(summary))
    contents = _(
        "Each team has a folder. Print route.pdf. route.gpx is for a GPS. Upload form.xlsx to "
        "KoboToolbox or ODK Central; or fill in the column “found” of visits.csv. visits.gpkg has "
        "all teams’ stops with a form, for QField. Give any of them back as it is."
    )
    text = readme_text(captions, f"{contents}\n{left_text(captions, left)}", ())
    (folder / "README.txt").write_text(text, encoding="utf-8-sig")


def left_text(captions: Captions, left: Array) -> str:
    """Say what is left for another day."""
    _, chances = captions.words, captions.summary.shown.final_probability()[left]
    n, d = len(left), round(np.nansum(chances))
    return _("Buildings left for another day: {n}, of which about {d} are damaged.", n=n, d=d)


def _leg(atlas: Atlas, stops: pd.DataFrame, page: slice, way_m: Array) -> dict[str, Any]:
    """Gather one page of a route."""
    captions, own = atlas.captions, stops[page]
    _, resolution_m = captions.words, captions.spec.grid.resolution_m
    xy = captions.summary.shown.buildings.anchors[own["building_id"] - 1]
    window = fitted(
        shapely.multipoints(xy).buffer(NARROWEST_PAGE_M / resolution_m / 3).bounds, MAP_ASPECT
    )
    team = _("Team {n}", n=own["team"].iloc[0])
    span = f"{page.start + 1}–{page.stop} / {len(stops)}"
    place = PlaceCaptions(captions).place_name(window)
    about = place, captions.title, captions.summary.state.texts["contact"]
    return {
        "title": _("{what}: {which}.", what=team, which=span)[:-1],
        "subtitle": " · ".join(filter(None, about)),
        "map": atlas.route(
            window, MAP_PX, dict(zip(own["stop"], xy, strict=True)), way_m / resolution_m
        ),
        "rows": [
            [
                str(s.stop),
                str(s.building_id),
                position_text(s.longitude, s.latitude),
                s.on_the_map,
                "",
            ]
            for s in own.itertuples()
        ],
    }


def _findings(captions: Captions) -> dict[str, str]:
    """Label what a team can report. Kobo exports the labels, so each starts with the English."""
    return {
        value: BETWEEN_LANGUAGES.join(dict.fromkeys([label, captions.words(label)]))
        for value, (label, *_) in FINDINGS.items()
    }


def _stops(table: gpd.GeoDataFrame, team: int, captions: Captions) -> pd.DataFrame:
    def on_the_map(row: dict[str, Any]) -> str:
        is_models = row["source"] == "model" and not pd.isna(row["damage_prob"])
        chance = captions.words.percent(row["damage_prob"]) if is_models else None
        facility = None if pd.isna(row.get("facility")) else row["facility"]
        return ", ".join(filter(None, [captions.verdict(row), chance, facility]))

    lon, lat = captions.summary.shown.buildings.lonlat[table.index].round(7).T
    columns = {
        "team": team,
        "stop": np.arange(1, len(table) + 1),
        "building_id": table["building_id"].to_numpy(),
        "latitude": lat,
        "longitude": lon,
        "on_the_map": list(map(on_the_map, table.to_dict("records"))),
        **dict.fromkeys(TO_FILL_IN, ""),
        "map_key": captions.summary.state.map_key,
    }
    return pd.DataFrame(columns)


def _pages(xy_m: Array) -> list[slice]:
    """Return runs of stops that fit on one map, at a scale that shows single buildings."""
    pages, start = [], 0
    for end in range(1, len(xy_m) + 1):
        with_next = xy_m[start : end + 1]
        width_m = (np.ptp(with_next, axis=0) * (1, MAP_ASPECT)).max()
        if end == len(xy_m) or end - start == STOPS_A_PAGE or width_m > WIDEST_PAGE_M:
            pages.append(slice(start, end))
            start = end
    return pages
