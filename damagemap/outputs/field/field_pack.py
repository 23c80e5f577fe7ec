"""A field pack: for each team a route, as pages to print, a GPX, a table and a form."""

from contextlib import ExitStack, closing
from datetime import date
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from damagemap.inputs.vectors.findings import BETWEEN_LANGUAGES, FINDINGS
from damagemap.outputs.captions import Captions, metadata_of, readme_text
from damagemap.outputs.field.xlsform import write_xlsform
from damagemap.outputs.gis.geopackage import write_layers
from damagemap.outputs.maps.figures import map_figure
from damagemap.outputs.maps.frames import fitted
from damagemap.outputs.maps.overlays import Label, overlay, placed
from damagemap.outputs.maps.panels import PanelPainter
from damagemap.outputs.pages import qgis_styles, write_page
from damagemap.outputs.spreadsheet import write_csv
from damagemap.results.places.routes import team_routes
from damagemap.results.store.scenes import Scenes
from tiles.grid import LONLAT, Array
from tiles.mosaic import Mosaic

STOPS_A_PAGE, WIDEST_PAGE_M, NARROWEST_PAGE_M = 22, 1500, 150
MAP_PX, MAP_ASPECT, LETTER_PX = 1000, 1.6, 19
TO_FILL_IN = ("found", "date", "notes")
CONTENTS = """Each team has a folder. Print route.html. route.gpx is for a GPS. Upload form.xlsx to
KoboToolbox or ODK Central; or fill in the column `found` of visits.csv. visits.gpkg has all teams'
stops with a form, for QField. Give any of them back as it is:

    damagemap update RUN --field-marks FILE"""


def write_field_pack(
    folder: Path, table: gpd.GeoDataFrame, teams: int, captions: Captions, scenes: Scenes | None
) -> None:
    """Write the pack's files. `table` holds the buildings to visit, by their rows in the run."""
    _, summary, findings = captions.words, captions.summary, _findings(captions)
    routes = team_routes(summary.shown.buildings.anchors[table.index], teams)
    by_team = [_stops(table.iloc[route], team, captions) for team, route in enumerate(routes, 1)]
    for team, stops in enumerate(by_team, 1):
        (own := folder / f"team-{team}").mkdir(parents=True)
        name = f"{summary.title} · {_('Team {n}', n=team)}"
        write_csv(stops, own / "visits.csv")
        chances = summary.shown.final_probability()[stops["building_id"] - 1]
        waypoints = stops.assign(chance=chances).to_dict("records")
        write_page(own / "route.gpx", "route.gpx", captions, stops=waypoints, name=name)
        write_xlsform(own / "form.xlsx", stops, name, findings, captions)
        legs, today = _legs(stops, captions, scenes), str(date.today())
        values = {"team": team, "total": len(stops), "findings": findings, "today": today}
        write_page(own / "route.html", "route.html", captions, legs=legs, **values)
    stops = pd.concat(by_team, ignore_index=True)
    points = shapely.points(stops.pop("longitude"), stops.pop("latitude"))
    fixed = stops.columns.drop(list(TO_FILL_IN))
    style = qgis_styles().visits(findings, fixed, _("To visit"), _("Done"))
    layers = {"visits": gpd.GeoDataFrame(stops, geometry=points, crs=LONLAT)}
    write_layers(folder / "visits.gpkg", layers, {"visits": style}, metadata_of(summary))
    (folder / "README.txt").write_text(readme_text(summary, CONTENTS), encoding="utf-8-sig")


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


def _legs(stops: pd.DataFrame, captions: Captions, scenes: Scenes | None) -> list[tuple[Any, ...]]:
    """Cut a route into pages, and draw each page's map."""
    summary, legs = captions.summary, []
    painter, xy = (
        PanelPainter(summary.shown),
        summary.shown.buildings.anchors[stops["building_id"] - 1],
    )
    resolution_m = painter.grid.resolution_m
    with ExitStack() as stack:
        afters = scenes.earlier | {summary.spec.imagery_version: scenes.pair.post} if scenes else {}
        imagery = {v: stack.enter_context(closing(Mosaic(each))) for v, each in afters.items()}
        for page in _pages(xy * resolution_m):
            reach = shapely.multipoints(xy[page]).buffer(NARROWEST_PAGE_M / resolution_m / 4)
            window = fitted(reach.bounds, MAP_ASPECT)
            letter_px = LETTER_PX * window.width / MAP_PX
            numbers = [
                Label(xy[i, 0], xy[i, 1], str(i + 1), "tag") for i in range(page.start, page.stop)
            ]
            drawn = overlay(summary, window, LETTER_PX / MAP_PX)
            drawn = drawn._replace(route=xy[page], labels=placed(numbers, window, letter_px))
            figure = map_figure(painter, window, MAP_PX, imagery, True) | {"overlay": drawn}
            legs.append((figure, stops[page].to_dict("records")))
    return legs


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
