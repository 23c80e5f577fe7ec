"""A web map in one offline file: buildings, areas, facilities and, if asked, imagery."""

import itertools
from contextlib import closing
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely

from damagemap.core.progress import Progress
from damagemap.inputs.extras.facilities import names_of
from damagemap.outputs.captions import Captions
from damagemap.outputs.colours import COLOURS, SHARE_CLASSES, ZONE_COLOUR
from damagemap.outputs.maps.frames import panel_frames
from damagemap.outputs.maps.overlays import share_colour
from damagemap.outputs.maps.pictures import encode_image
from damagemap.outputs.pages import data_url, write_page
from damagemap.outputs.place_captions import PlaceCaptions
from damagemap.outputs.web.web_tiles import Tile, world_shares
from damagemap.results.store.scenes import Scenes
from damagemap.results.summary import Summary
from tiles.grid import LONLAT
from tiles.mosaic import Mosaic

STEPS = 2**28  # across the world, so that one step is at most 15 cm
OUTLINE_TOLERANCE_M, BORDER_TOLERANCE_M = 0.3, 3
FINEST_ZOOM, COARSEST_ZOOM = 18, 11
BACKGROUND = (228, 228, 224)
MOST_TILES = 2500  # about 50 MB


def write_web_map(
    path: Path, captions: Captions, scenes: Scenes | None, progress: Progress
) -> None:
    """Write the map. With `scenes`, their imagery goes into the file too."""
    summary = captions.summary
    context = [shape for shape, _name in summary.geography.context_outlines]
    worst = panel_frames(summary.shown, summary.geography.coverage_px, 1.3)[0]
    data = {
        "steps": STEPS,
        "own_areas": summary.own_areas,
        "coverage": _geojson(summary, summary.geography.coverage_px),
        "opening": _geojson(
            summary, shapely.box(*worst.window.bounds) & summary.geography.coverage_px
        ),
        "buildings": _buildings(captions),
        "zones": _geojson(summary, shapely.MultiPolygon(list(summary.geography.zones["outline"]))),
        "zone_colour": ZONE_COLOUR,
        "areas": _areas(captions),
        "facilities": _facilities(captions),
        "context": _geojson(summary, shapely.GeometryCollection(context)),
        "imagery": _imagery(captions, scenes, progress) if scenes else [],
    }
    today = str(date.today())
    write_page(path, "map.html", captions, data=data, share_classes=SHARE_CLASSES, today=today)


def _geojson(summary: Summary, shape_px: Any) -> Any:
    grid = summary.shown.buildings.grid
    lonlat = grid.from_pixels(shape_px.simplify(BORDER_TOLERANCE_M / grid.resolution_m), LONLAT)
    return shapely.geometry.mapping(shapely.transform(lonlat, lambda xy: xy.round(6)))


def _coded(texts: pd.Series) -> dict[str, Any]:
    """Store each different text once. A missing one has the code -1."""
    codes, values = pd.factorize(texts)
    return {"codes": codes.tolist(), "values": list(values)}


def _buildings(captions: Captions) -> dict[str, Any]:
    """Describe the buildings column by column. Each corner is a step from the one before."""
    _, table = captions.words, captions.summary.buildings
    buildings = captions.summary.shown.buildings
    outlines = buildings.outlines[table.index]
    has_parts = shapely.get_num_geometries(outlines) > 1
    outlines[has_parts] = shapely.convex_hull(outlines[has_parts])
    outlines = shapely.simplify(outlines, OUTLINE_TOLERANCE_M / buildings.grid.resolution_m)
    rings = buildings.grid.from_pixels(shapely.get_exterior_ring(outlines), LONLAT)
    corners = (world_shares(shapely.get_coordinates(rings)) * STEPS).round().astype(np.int64)

    def worded(values: pd.Series, word: Any) -> pd.Series:
        return values.map({value: word(value) for value in values.dropna().unique()})

    names = names_of(table).fillna(table["facility"]) if "facility" in table else names_of(table)
    by_model = table["source"] == "model"
    chances = worded(table["damage_prob"].where(by_model).round(2).clip(0.001, 0.999), _.percent)
    is_graded_by_model = table["grade_source"].isin(["model"])
    checked = is_graded_by_model.map({False: _("yes"), True: _("the damage, but not its grade")})
    details = {
        _("Name"): names,
        _("Chance of damage"): chances,
        _("Checked by a person"): checked.mask(by_model),
        _("Not assessed"): table["reason"].map(captions.reason_labels()),
        _("Seen on"): worded(table["observed"], _.day),
        _("Area"): table["area_name"].where([captions.summary.own_areas] * len(table)),
    }
    grades, labels = list(COLOURS), captions.grade_labels()
    return {
        "steps": np.diff(corners, axis=0, prepend=np.zeros((1, 2), int)).ravel().tolist(),
        "corners": shapely.get_num_coordinates(rings).tolist(),
        "grades": table["grade"].fillna(table["status"]).map(grades.index).tolist(),
        "legend": [{"key": k, "label": labels[k], "colour": COLOURS[k]} for k in grades],
        "names": _coded(names),
        "details": [
            [name, _coded(texts)] for name, texts in details.items() if texts.notna().any()
        ],
    }


def _areas(captions: Captions) -> list[dict[str, Any]]:
    _, summary, areas = captions.words, captions.summary, []
    for index, row in summary.areas[summary.areas.geometry.notna()].iterrows():
        cells = PlaceCaptions(captions).area_cells(row)
        outline = summary.geography.area_outlines[index]
        code = "" if pd.isna(row["area_code"]) else row["area_code"]
        areas.append(
            {
                "name": cells.pop(_("Area")),
                "code": code,
                "figure": cells[_("Damaged or destroyed")],
                "details": [each for each in ({_("Code"): code} | cells).items() if each[1]],
                "colour": share_colour(row["estimate_share"]),
                "outline": _geojson(summary, outline),
                "mapped": _geojson(summary, outline.intersection(summary.geography.coverage_px)),
                "middle": _geojson(summary, outline.representative_point())["coordinates"][::-1],
            }
        )
    return areas


def _facilities(captions: Captions) -> list[dict[str, Any]]:
    facilities = []
    for _, row in captions.summary.facilities.iterrows():
        name, status = PlaceCaptions(captions).facility_line(row)
        colour = COLOURS[row["status"] if pd.isna(row["grade"]) else row["grade"]]
        place = [row["geometry"].y, row["geometry"].x]
        facilities.append({"name": name, "figure": status, "colour": colour, "place": place})
    return facilities


def _imagery(captions: Captions, scenes: Scenes, progress: Progress) -> list[dict[str, Any]]:
    """Cut each scene into tiles, from the latest. A large event gets coarser ones."""
    _, spec = captions.words, captions.spec
    afters = {spec.imagery_version: scenes.pair.post} | dict(reversed(scenes.earlier.items()))
    dated = [(_("After"), spec.date_of(version), scene) for version, scene in afters.items()]
    if scenes.pair.pre:
        dated.append((_("Before"), spec.pre_date, scenes.pair.pre))
    tiles = _tiles(captions.summary.shown.coverage, MOST_TILES // len(dated))
    layers = []
    for number, (name, day, scene) in enumerate(dated):
        pictures = {}
        with closing(Mosaic(scene)) as mosaic:
            for done, tile in enumerate(tiles, number * len(tiles) + 1):
                colours, valid = mosaic.warp(tile.canvas())
                colours[~valid] = BACKGROUND
                pictures["/".join(map(str, tile))] = data_url(encode_image(colours, ".jpg", 80))
                progress("Cutting the imagery", done, len(tiles) * len(dated))
        label = f"{name} · {_.day(day)}" if day else f"{name} ({number + 1})"
        layers.append({"name": label, "tiles": pictures, "zooms": [tiles[0].zoom, tiles[-1].zoom]})
    return layers


def _tiles(coverage: Any, most: int) -> list[Tile]:
    """Return the tiles that touch the coverage, zoom by zoom, for as long as they stay few."""
    outline = shapely.transform(coverage, world_shares)
    shapely.prepare(outline)
    tiles: list[Tile] = []
    level = [Tile(0, 0, 0), Tile(0, 1, 0)]  # the second is for ground beyond 180°
    for zoom in range(1, FINEST_ZOOM + 1):
        quarters = [
            Tile(zoom, 2 * tile.x + right, 2 * tile.y + down)
            for tile, right, down in itertools.product(level, (0, 1), (0, 1))
        ]
        corners = np.array(quarters)[:, 1:] / 2**zoom
        touching = shapely.intersects(outline, shapely.box(*corners.T, *(corners + 2.0**-zoom).T))
        level = list(itertools.compress(quarters, touching))
        if tiles and len(tiles) + len(level) > most:
            break
        tiles += level if zoom >= COARSEST_ZOOM else []
    return tiles
