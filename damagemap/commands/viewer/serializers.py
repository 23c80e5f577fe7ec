"""An open run as the plain values that the viewer's page shows."""

from typing import Any

import numpy as np
import shapely

from damagemap.commands.viewer.downloads import offered_downloads
from damagemap.commands.viewer.served_run import ServedRun
from damagemap.core.notices import KINDS, Notice
from damagemap.core.status import ANSWER_MEANINGS, GOALS, Grade, Status
from damagemap.inputs.marks import Mark, as_properties, points_of
from damagemap.inputs.vectors.coordinates import parse_lat_lon
from damagemap.learning.training.supervision import FEWEST_MARKS
from damagemap.outputs.captions import Captions
from damagemap.outputs.colours import COLOURS, RAMP, UNCERTAIN_SHADES, ZONE_COLOUR
from damagemap.outputs.package.run_zip import run_zip_bytes
from damagemap.outputs.publish import folder_notices
from damagemap.results.damage_map import REASONS
from damagemap.results.looks.plan import is_reached
from damagemap.results.snapshot import Snapshot
from damagemap.run.evidence.clicks import building_rows
from tiles.errors import InputError
from tiles.grid import LONLAT
from tiles.masks import Quality

PREVIEW_GROUNDS = "Estimated from a sample, while the rest is read. You can review now."
MORE_TO_CHECK = ("more_damage_found", "less_damage_found")
LISTED_PATCHES = 500
MOST_OUTLINE_POINTS = 20_000


def about(opened: ServedRun) -> dict[str, Any]:
    """Describe what stays the same while one version of the run is open."""
    view, scenes = opened.view, opened.scenes
    afters = [scenes.pair.post, *scenes.earlier.values()] if scenes else []
    imaged = shapely.union_all([s.outline for s in afters]) if afters else view.assessment.coverage
    is_simple = shapely.get_num_coordinates(imaged) <= MOST_OUTLINE_POINTS
    layers = {
        name: {"date": each.scene.acquired, "key": each.scene.fingerprint}
        for name, each in opened.imagery.layers.items()
    }
    return {
        "imaged": shapely.geometry.mapping(imaged if is_simple else imaged.envelope),
        "patches": _patches(view, imaged),
        "scenes": {name: layers.pop(name) for name in ("before", "after") if name in layers},
        "earlier_scenes": layers,
        "zip_bytes": scenes and run_zip_bytes(view.state, scenes),
        "learner": view.state.spec.settings.learner,
        "fewest_marks": FEWEST_MARKS,
        "goals": GOALS,
        "more_to_check": {code: KINDS[code].statement for code in MORE_TO_CHECK},
        "colours": COLOURS | {"zones": ZONE_COLOUR},
        "ramp": RAMP,
        "shades": UNCERTAIN_SHADES,
        "not_ruled_out": Captions(view.summary, "en").not_ruled_out(),
        "answer_meanings": ANSWER_MEANINGS,
    }


def notices_of(opened: ServedRun, view: Snapshot) -> list[Notice]:
    """Return all notices for the page. It tells of missing scenes in its own way."""
    of_folder = folder_notices(view, opened.scenes, opened.store)
    of_folder = [each for each in of_folder if each.code != "scenes_missing"]
    return [*opened.receipts, *view.summary.notices, *of_folder]


def state(view: Snapshot, person: str | None = None) -> dict[str, Any]:
    """Describe the map as it is now."""
    spec, figures, labels = view.state.spec, view.shown.figures, view.shown.labels
    captions = Captions(view.summary, "en")
    undoable = view.state.undoable.get(person)
    return {
        "version": view.taken_us,
        "map_version": spec.version,
        "mapped": view.is_mapped,
        "ranked": view.is_assessed and not view.is_mapped,
        "has_footprints": spec.has_footprints,
        "finds_buildings": spec.finds_buildings,
        "counts": figures.counts,
        "legend": _legend(captions),
        "zones": len(view.geography.zones),
        "headline": captions.headline(),
        "grounds": PREVIEW_GROUNDS if view.is_preview else captions.grounds(),
        "preview": view.is_preview,
        "people": captions.people(),
        "marks": _mark_counts(view),
        "change_lines": captions.changes() if spec.version > 1 else [],
        "has_places": not view.is_preview
        and (view.summary.own_areas or len(view.geography.facilities) > 0),
        "answers": len(labels.answers),
        "reached": [goal for goal in GOALS if view.is_mapped and is_reached(view.shown, goal)],
        "ground": figures.ground.model_dump(),
        "by_grade": captions.by_grade(),
        "unlearned": view.unlearned,
        "can_swap": bool(spec.pre) and spec.version == 1,
        "disputed": int(view.shown.labels.disputed.sum()),
        "threshold": view.shown.threshold,
        "model_threshold": view.shown.best_threshold if view.is_mapped else None,
        "decides_all": view.shown.decides_all,
        "area": view.area,
        "area_is_new": view.area != view.shown.diagnostics.drawn_area,
        "can_undo": bool(undoable),
        "last_token": view.state.actions[undoable[-1].position].token if undoable else None,
        "audit": figures.audit.model_dump() if figures.audit else None,
        "downloads": offered_downloads(view),
        "publication": view.state.texts,
        "lang": view.summary.extras.lang or "en",
    }


def _mark_counts(view: Snapshot) -> dict[str, int]:
    """Count the marks and answers that a map can learn from, and the marks that it cannot."""
    labels, buildings, ground = view.shown.labels, view.buildings, view.geography.coverage_px
    rows = np.flatnonzero(labels.known & (labels.sources != "audit") & ~labels.no_building)
    loose = labels.loose_marks
    points = buildings.grid.to_pixels(points_of(loose), LONLAT)
    is_damaged = np.r_[
        labels.values[rows] == Status.DAMAGED, [m.status == "damaged" for m in loose]
    ]
    is_used = np.r_[
        shapely.intersects(ground, buildings.outlines[rows]) | view.is_mapped,
        shapely.intersects(ground, points) & view.state.spec.finds_buildings,
    ]
    damaged = int(is_damaged[is_used].sum())
    intact, unused = int(is_used.sum()) - damaged, int((~is_used).sum())
    return {"damaged": damaged, "intact": intact, "unused": unused}


def _legend(captions: Captions) -> list[dict[str, Any]]:
    """List the map's legend. Buildings that are not read yet stand apart from the unassessed."""
    entries = [entry._asdict() for entry in captions.legend()]
    if waiting := captions.summary.tally()["waiting"]:
        entries[-1]["buildings"] -= waiting
        entries.append({"key": "waiting", "label": "Waiting to be read", "buildings": waiting})
    shown = captions.summary.shown
    if outside := int((shown.is_building & ~shown.in_area).sum()):
        next(each for each in entries if each["key"] == "not_assessed")["label"] += " in the area"
        entries.append({"key": "outside", "label": "Not assessed outside it", "buildings": outside})
    return entries


def describe_mark(mark: Mark) -> dict[str, Any]:
    """Describe a mark, without its file's other columns."""
    return as_properties(mark) | {"by": mark.by}


def blind_building(view: Snapshot, row: int) -> dict[str, Any]:
    """Describe a building without what the model thinks of it, which would sway an auditor."""
    lon, lat = view.buildings.lonlat[row].tolist()
    version = int(view.shown.imagery_version[row])
    return {"id": row + 1, "lon": lon, "lat": lat, "look": view.next_look(row)} | {
        "imagery_version": version,
        "observed": view.state.observed(row, version),
        "map_key": view.state.map_key,
        "photo": row in view.damage_map.labels.photos,
    }


def describe_building(view: Snapshot, row: int) -> dict[str, Any]:
    """Describe a building with its verdict, and all that was said about it."""
    shown = view.shown
    attributes = shown.buildings.frame.iloc[row].drop("geometry").dropna()
    chance, reason = shown.probability[row], REASONS.get(shown.quality[row])
    if reason == "no_imagery" and not shown.buildings.is_given[row]:  # it was outlined on imagery
        reason = "waiting"
    return blind_building(view, row) | {
        "status": Status(shown.verdicts[row]).key,
        "grade": Grade(shown.grades[row]).key,
        "is_models_grade": shown.grade_sources[row] == "model",
        "probability": None if np.isnan(chance) else float(chance),
        "is_building": bool(shown.is_building[row]),
        "can_be_redrawn": not shown.buildings.is_given[row],
        "by_person": bool(shown.labels.known[row]),
        "said": [
            describe_mark(mark) for r, mark in shown.labels.evidence if r == row and mark.used
        ],
        "reason": reason if view.is_assessed else None,
        "hazy": bool(shown.quality[row] == Quality.HAZY),
        "post_only": bool(shown.assessment.findings.post_only[row]),
        "attributes": {str(name): str(value)[:200] for name, value in attributes.items()},
    }


def building_at(view: Snapshot, lon: float, lat: float) -> dict[str, Any] | None:
    """Describe the building at a place, if there is one."""
    (row,) = building_rows(view.state, [(lon, lat)], dismissed=True)
    is_there = row >= 0 and not view.damage_map.is_unused[row]
    return describe_building(view, row) if is_there else None


def selection_in(view: Snapshot, box: tuple[float, float, float, float]) -> dict[str, Any]:
    """Return the places of the buildings in a box, and of the marks there that lie on none.

    A box is no look at each building, so it skips those that somebody answered about or dismissed.
    """
    west, south, east, north = box
    labels, rows = view.shown.labels, view.rows_in(box)
    rows = rows[view.shown.is_building[rows]]
    answered = [row for row, mark in labels.evidence if mark.used and mark.source != "mark"]
    is_skipped = np.isin(rows, answered)
    places = view.buildings.lonlat[rows[~is_skipped]].tolist()
    loose = (mark[:2] for mark in view.state.on_row(-1).values() if mark.used)
    places += [(lon, lat) for lon, lat in loose if west <= lon <= east and south <= lat <= north]
    return {
        "places": [{"lon": lon, "lat": lat} for lon, lat in places],
        "skipped": int(is_skipped.sum()),
        "version": view.taken_us,
    }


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
    damaged = np.bincount(part, view.shown.grades[row] >= Grade.DAMAGED, len(parts))
    marks = points_of([mark for _, mark in view.shown.labels.evidence])
    marked = np.bincount(shapely.STRtree(marks).query(parts, "intersects")[0], minlength=len(parts))
    order = np.lexsort((-np.bincount(part, minlength=len(parts)), -(damaged + marked)))
    return list(shapely.bounds(parts[order[:LISTED_PATCHES]]).tolist())
