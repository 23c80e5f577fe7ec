"""The audit's squares of ground: showing them to people, and recording what they find there."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely

from damagemap.inputs.files import Vectors, listed
from damagemap.inputs.labels import Evidence
from damagemap.inputs.marks import Mark
from damagemap.inputs.vectors.layers import LocationHint, read_layer
from damagemap.outputs.pictures import draw_outline, encode_image
from damagemap.run.audit.ground import GroundCheck
from damagemap.run.evidence.ledger import Action, now
from damagemap.run.evidence.speaking import Speaker
from damagemap.run.folder import GROUND_SHEET
from damagemap.session.imagery import Imagery
from damagemap.session.open_run import OpenRun
from damagemap.session.snapshot import Snapshot
from tiles.atomic import write_text
from tiles.errors import InputError
from tiles.grid import LONLAT, Array, wrapped

PICTURE_PX = 640
OUTLINE_COLOUR = (0, 255, 255)
ON_OUTLINE_M = 2  # a point this near to an outline is on that building


def square_picture(view: Snapshot, imagery: Imagery, square: int) -> bytes:
    """Return a JPEG of a square, with every outline in one colour."""
    window, buildings = _check_of(view, square).sample.windows[square], view.buildings
    rgb = imagery.view(buildings.grid, window, PICTURE_PX)
    for row in _listed_near(view, shapely.box(*window.bounds), 0):
        draw_outline(rgb, buildings.outlines[row], window, OUTLINE_COLOUR)
    return encode_image(rgb, ".jpg")


def answer_square(
    opened: OpenRun, speaker: Speaker, square: int, spots: Sequence[tuple[float, float]]
) -> None:
    """Record a square's missed buildings. Each spot is in shares of its width and its height."""
    window = _check_of(opened.view, square).sample.windows[square]
    places_px = np.reshape(spots, (-1, 2)) * window.width + window[:2]
    _record(opened, speaker, {square: shapely.points(places_px)})


def take_missed(opened: OpenRun, files: Vectors, crs: str | None) -> None:
    """Answer every square from files of the damaged buildings on them, or from the word "none"."""
    view, points = opened.view, np.empty(0, object)
    windows = _check_of(view, 0).sample.windows
    for file in listed(files):
        if file.lower() != "none":
            layer = read_layer(Path(file), LocationHint(view.assessment.coverage), crs=crs)
            shapes = view.buildings.grid.to_pixels(layer.lonlat, LONLAT)
            points = np.r_[points, shapely.point_on_surface(shapes)]
    boxes = [shapely.box(*window.bounds) for window in windows]
    by_square = {square: points[shapely.within(points, box)] for square, box in enumerate(boxes)}
    _record(opened, Speaker(None), by_square)


def write_squares(opened: OpenRun) -> None:
    """Write the squares as a layer to look at in a GIS. Without any, remove it."""
    view, path = opened.view, opened.folder / GROUND_SHEET
    if view.ground is None:
        path.unlink(missing_ok=True)
        return
    boxes = np.array([shapely.box(*window.bounds) for window in view.ground.sample.windows])
    outlines = view.buildings.grid.from_pixels(boxes, LONLAT)
    layer = gpd.GeoDataFrame({"square": range(1, len(boxes) + 1)}, geometry=outlines, crs=LONLAT)
    write_text(path, layer.to_json(drop_id=True))


def _check_of(view: Snapshot, square: int) -> GroundCheck:
    if view.ground is None or not 0 <= square < len(view.ground.sample.windows):
        fix = "They are drawn only where buildings may lack an outline"
        raise InputError("The audit", "has no such squares of ground", fix)
    return view.ground


def _listed_near(view: Snapshot, shape_px: shapely.Geometry, reach_m: float) -> Array:
    """Return the nearby buildings that had an outline when the squares were drawn."""
    reach_px = reach_m / view.buildings.grid.resolution_m
    rows = view.buildings.index.query(shape_px, "dwithin", reach_px)
    rows = rows[view.damage_map.is_building[rows]]
    return np.asarray(rows[rows < _check_of(view, 0).sample.listed])


def _record(opened: OpenRun, speaker: Speaker, points_px: Mapping[int, Array]) -> None:
    """Record the squares as one action. Each missed building also becomes a damage mark."""
    view, facts = opened.view, {}
    sample, record = _check_of(view, 0).sample, view.assessment.record
    for square, points in points_px.items():
        missed = [point for point in points if not len(_listed_near(view, point, ON_OUTLINE_M))]
        lonlat = view.buildings.grid.from_pixels(np.array(missed, object), LONLAT)
        facts[sample.key(square)] = wrapped(shapely.get_coordinates(lonlat)).round(7).tolist()
    blank = Mark(
        0,
        0,
        "damaged",
        "mark",
        observed=record.acquired.post,
        by=speaker.name,
        at=now(),
        person=speaker.person,
        version=record.imagery_version,
        # Among footprints it would be snapped to a neighbour, and call that one damaged.
        used=not record.has_footprints,
    )
    with opened.recording() as ledger:
        if speaker.token in ledger.tokens:
            return
        before = {tuple(place) for key in facts for place in ledger.facts.get(key) or ()}
        withdraws = [n for n, (_, m) in ledger.standing().items() if (m.lon, m.lat) in before]
        places = [place for each in facts.values() for place in each]
        adds = [Evidence(-1, blank._replace(lon=lon, lat=lat)) for lon, lat in places]
        ledger.add(
            Action(
                "ground", speaker.person, speaker.token, adds=adds, withdraws=withdraws, facts=facts
            )
        )
