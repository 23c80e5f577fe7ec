"""An open run as the plain values that the viewer's page shows."""

from typing import Any

import numpy as np
import shapely

from damagemap.core.notices import Notice
from damagemap.core.settings import PUBLICATION_KEYS
from damagemap.core.status import ANSWER_MEANINGS, Grade, Status
from damagemap.inputs.marks import Mark, as_properties, points_of
from damagemap.inputs.vectors.coordinates import parse_lat_lon
from damagemap.outputs.captions import Captions
from damagemap.outputs.package import package_bytes
from damagemap.outputs.publish import folder_notices
from damagemap.outputs.styles import COLOURS, RAMP
from damagemap.run.damage_map import REASONS
from damagemap.run.review import USUAL_ANSWERS
from damagemap.session.imagery import RunImagery
from damagemap.session.open_run import OpenRun
from damagemap.session.snapshot import Snapshot
from damagemap.session.statements import building_rows
from damagemap.training.supervision import FEWEST_MARKS
from tiles.errors import InputError
from tiles.grid import LONLAT
from tiles.masks import Quality

PREVIEW_GROUNDS = "Estimated from a sample, while the rest is read. You can review now."
LISTED_PATCHES = 500
MOST_OUTLINE_POINTS = 20_000


def about(opened: OpenRun, imagery: RunImagery) -> dict[str, Any]:
    """Describe what stays the same while one version of the run is open."""
    view, scenes = opened.view, opened.scenes
    record = view.assessment.record
    afters = [scenes.pair.post, *scenes.earlier.values()] if scenes else []
    imaged = shapely.union_all([s.outline for s in afters]) if afters else view.assessment.coverage
    is_simple = shapely.get_num_coordinates(imaged) <= MOST_OUTLINE_POINTS
    layers = {
        name: {"date": each.scene.acquired, "key": each.scene.fingerprint}
        for name, each in imagery.layers.items()
    }
    return {
        "name": opened.name,
        "imaged": shapely.geometry.mapping(imaged if is_simple else imaged.envelope),
        "patches": _patches(view, imaged),
        "scenes": {name: layers.pop(name) for name in ("before", "after") if name in layers},
        "earlier_scenes": layers,
        "zip_bytes": scenes and package_bytes(opened.folder, view.assessment, scenes),
        "learner": record.settings.learner,
        "fewest_marks": FEWEST_MARKS,
        "usual_answers": USUAL_ANSWERS,
        "colours": COLOURS,
        "ramp": RAMP,
        "not_ruled_out": Captions(view.summary, "en").not_ruled_out(),
        "answer_meanings": ANSWER_MEANINGS,
    }


def notices_of(opened: OpenRun, view: Snapshot) -> list[Notice]:
    """Return all notices for the page. It tells of missing scenes in its own way."""
    of_folder = folder_notices(opened.folder, view.shown, opened.scenes)
    return view.shown.record.all_notices + [n for n in of_folder if n.code != "scenes_missing"]


def state(view: Snapshot, person: str | None = None) -> dict[str, Any]:
    """Describe the map as it is now."""
    record, labels = view.shown.record, view.shown.labels
    captions = Captions(view.summary, "en")
    by_hand = (labels.sources != "audit") & ~labels.no_building
    loose: list[str] = [mark.status for mark in labels.loose_marks]
    marked = {"damaged": Status.DAMAGED, "intact": Status.NOT_DAMAGED}
    return {
        "version": view.version,
        "map_version": record.version,
        "mapped": view.is_mapped,
        "ranked": view.is_assessed and not view.is_mapped,
        "has_footprints": record.has_footprints,
        "finds_buildings": record.finds_buildings,
        "counts": record.counts,
        "legend": _legend(captions),
        "estimate": record.stated_estimate.model_dump(),
        "headline": captions.headline(),
        "grounds": PREVIEW_GROUNDS if view.is_preview else captions.grounds(),
        "preview": view.is_preview,
        "people": captions.people(),
        "changes": {key.replace("_", " "): count for key, count in record.changes.items()},
        "marks": {
            key: int(((labels.values == status) & by_hand).sum()) + loose.count(key)
            for key, status in marked.items()
        },
        "change_lines": captions.changes() if record.version > 1 else [],
        "has_places": not view.is_preview
        and (record.own_areas or len(view.geography.facilities) > 0),
        "answers": len({row for row, mark in labels.evidence if mark.source == "review"}),
        "enough_answers": view.has_enough_answers,
        "unlearned": view.unlearned,
        "disputed": int(view.shown.labels.disputed.sum()),
        "threshold": view.shown.threshold,
        "model_threshold": view.damage_map.best_threshold() if view.is_mapped else None,
        "left_out_recall": record.left_out_recall,
        "area": view.area,
        "area_is_new": view.area != record.drawn_area,
        "can_undo": bool(view.ledger.undoable.get(person)),
        "audit": record.audit.model_dump() if record.audit else None,
        "publication": record.settings.model_dump(include=set(PUBLICATION_KEYS))
        | {"credit": record.credit, "licence": record.licence},
        "lang": view.summary.extras.lang or "en",
    }


def _legend(captions: Captions) -> list[dict[str, Any]]:
    """List the map's legend. Buildings that are not read yet stand apart from the unassessed."""
    entries = [entry._asdict() for entry in captions.legend()]
    if waiting := captions.summary.tally()["waiting"]:
        entries[-1]["buildings"] -= waiting
        entries.append({"key": "waiting", "label": "Waiting to be read", "buildings": waiting})
    return entries


def describe_mark(mark: Mark) -> dict[str, Any]:
    """Describe a mark, without its file's other columns."""
    return as_properties(mark) | {"by": mark.by}


def blind_building(view: Snapshot, row: int) -> dict[str, Any]:
    """Describe a building without what the model thinks of it, which would sway an auditor."""
    lon, lat = view.buildings.lonlat[row].tolist()
    version = int(view.shown.imagery_version[row])
    seen: dict[str, Any] = {
        "imagery_version": version,
        "observed": view.assessment.observed(row, version),
    }
    seen["photo"] = row in view.damage_map.labels.photos
    return {"id": row + 1, "lon": lon, "lat": lat, "look": view.next_look(row)} | seen


def describe_building(view: Snapshot, row: int) -> dict[str, Any]:
    """Describe a building with its verdict, and all that was said about it."""
    shown = view.shown
    attributes = shown.buildings.frame.iloc[row].drop("geometry").dropna()
    chance = shown.chances[row]
    return blind_building(view, row) | {
        "status": Status(shown.verdicts()[row]).key,
        "grade": Grade(view.grades[row]).key,
        "is_models_grade": shown.grade_sources[row] == "model",
        "probability": None if np.isnan(chance) else float(chance),
        "is_building": bool(shown.is_building[row]),
        "by_person": bool(shown.labels.known[row]),
        "said": [
            describe_mark(mark) for r, mark in shown.labels.evidence if r == row and mark.used
        ],
        "reason": REASONS.get(shown.quality[row]) if view.is_assessed else None,
        "hazy": bool(shown.quality[row] == Quality.HAZY),
        "post_only": bool(shown.assessment.findings.post_only[row]),
        "attributes": {str(name): str(value)[:200] for name, value in attributes.items()},
    }


def building_at(view: Snapshot, lon: float, lat: float) -> dict[str, Any] | None:
    """Describe the building at a place, if there is one."""
    (row,) = building_rows(view.assessment, [(lon, lat)])
    return describe_building(view, row) if row >= 0 else None


def places_in(view: Snapshot, box: tuple[float, float, float, float]) -> list[dict[str, float]]:
    """Return the buildings in a box, and the marks there that lie on none."""
    west, south, east, north = box
    places = view.buildings.lonlat[view.rows_in(box)].tolist()
    places += [
        (mark.lon, mark.lat)
        for mark in view.ledger.on_row(-1).values()
        if mark.used and west <= mark.lon <= east and south <= mark.lat <= north
    ]
    return [{"lon": lon, "lat": lat} for lon, lat in places]


def typed_place(view: Snapshot, text: str) -> dict[str, float]:
    """Read a position that someone typed, in either order of its coordinates."""
    try:
        lat, lon = parse_lat_lon(text)
    except ValueError as error:
        raise InputError(text, "is not a position", "Type latitude, longitude") from error
    near = view.assessment.coverage.envelope.buffer(0.05)
    for place in ({"lon": lon, "lat": lat}, {"lon": lat, "lat": lon}):
        if shapely.contains_xy(near, *place.values()):
            return place
    raise InputError(text, "is far from this map", "Type latitude, longitude, with their signs")


def _patches(view: Snapshot, imaged: Any) -> list[list[float]]:
    """Return the boxes of a scattered scene's parts, from the one with most damage or marks."""
    parts = shapely.get_parts(imaged)
    buildings = view.buildings
    part, row = buildings.index.query(buildings.grid.to_pixels(parts, LONLAT), "intersects")
    damaged = np.bincount(part, view.grades[row] >= Grade.DAMAGED, len(parts))
    marks = points_of([mark for _, mark in view.shown.labels.evidence])
    marked = np.bincount(shapely.STRtree(marks).query(parts, "intersects")[0], minlength=len(parts))
    order = np.lexsort((-np.bincount(part, minlength=len(parts)), -(damaged + marked)))
    return list(shapely.bounds(parts[order[:LISTED_PATCHES]]).tolist())
