"""Draw an audit's sample, and record what people find on its squares of ground."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from damagemap.inputs.files import Vectors, listed
from damagemap.inputs.labels import Evidence
from damagemap.inputs.marks import Mark
from damagemap.inputs.vectors.layers import LocationHint, read_layer
from damagemap.results.audit.ground import GroundCheck, new_ground_sample
from damagemap.results.audit.sample import new_sample
from damagemap.results.snapshot import Snapshot
from damagemap.results.store.ledger import Action, now
from damagemap.results.store.state import RunState
from damagemap.run.evidence.conflicts import Speaker
from tiles.errors import InputError
from tiles.grid import LONLAT, Array, wrapped

ON_OUTLINE_M = 2  # a point this near to an outline is on that building


def start_audit(
    state: RunState, view: Snapshot, size: int, *, again: bool, speaker: Speaker | None = None
) -> None:
    """Draw a sample, unless there is one that applies and `again` is False.

    Where buildings may lack an outline, squares of ground are drawn too. A `speaker` can undo it.
    """
    speaker = speaker or Speaker()
    draws = sum(action.kind == "sample" for action in state.actions)
    facts: dict[str, Any] = {}
    seed = state.spec.settings.seed + draws
    if again or not view.audit:
        if not view.damage_map.decided_by_model.any():
            raise InputError(state.name, "has no building judged by the model", "Map it first")
        facts |= {"audit": new_sample(view.damage_map, size, seed).model_dump(), "ground": None}
    if view.assessment.diagnostics.is_lower_bound and (facts or not view.ground):
        squares = new_ground_sample(view.damage_map, str(draws), seed)
        facts["ground"] = squares.model_dump(mode="json")
    if facts and speaker.token not in state.tokens:
        state.add(Action("sample", speaker.person, speaker.token, facts=facts))


def answer_square(
    state: RunState,
    view: Snapshot,
    speaker: Speaker,
    square: int,
    spots: Sequence[tuple[float, float]],
) -> None:
    """Record a square's missed buildings. Each spot is in shares of its width and its height."""
    window = ground_of(view, square).sample.windows[square]
    places_px = np.reshape(spots, (-1, 2)) * window.width + window[:2]
    _record(state, view, speaker, {square: shapely.points(places_px)})


def take_missed(state: RunState, view: Snapshot, files: Vectors, crs: str | None) -> None:
    """Answer every square from files of the damaged buildings on them, or from the word "none"."""
    points, windows = np.empty(0, object), ground_of(view).sample.windows
    for file in listed(files):
        if file.lower() != "none":
            layer = read_layer(Path(file), LocationHint(view.assessment.coverage), crs=crs)
            shapes = view.buildings.grid.to_pixels(layer.lonlat, LONLAT)
            points = np.r_[points, shapely.point_on_surface(shapes)]
    boxes = [shapely.box(*window.bounds) for window in windows]
    by_square = {square: points[shapely.within(points, box)] for square, box in enumerate(boxes)}
    _record(state, view, Speaker(None), by_square)


def ground_of(view: Snapshot, square: int = 0) -> GroundCheck:
    """Return the audit's squares, or stop if this one is not among them."""
    if view.ground is None or not 0 <= square < len(view.ground.sample.windows):
        fix = "They are drawn only where buildings may lack an outline"
        raise InputError("The audit", "has no such squares of ground", fix)
    return view.ground


def listed_near(view: Snapshot, shape_px: shapely.Geometry, reach_m: float) -> Array:
    """Return the nearby buildings that had an outline when the squares were drawn."""
    reach_px = reach_m / view.buildings.grid.resolution_m
    rows = view.buildings.index.query(shape_px, "dwithin", reach_px)
    rows = rows[view.damage_map.is_building[rows]]
    return np.asarray(rows[rows < ground_of(view).sample.listed])


def _record(
    state: RunState, view: Snapshot, speaker: Speaker, points_px: Mapping[int, Array]
) -> None:
    """Record the squares as one action. Each missed building also becomes a damage mark."""
    if speaker.token in state.tokens:
        return
    sample, spec, facts = ground_of(view).sample, state.spec, {}
    for square, points in points_px.items():
        missed = [point for point in points if not len(listed_near(view, point, ON_OUTLINE_M))]
        lonlat = view.buildings.grid.from_pixels(np.array(missed, object), LONLAT)
        facts[sample.key(square)] = wrapped(shapely.get_coordinates(lonlat)).round(7).tolist()
    blank = Mark(0, 0, "damaged", observed=spec.dates[-1], version=spec.imagery_version)
    blank = blank._replace(by=speaker.name, person=speaker.person, at=now())
    # Among footprints it would be snapped to a neighbour, and call that one damaged.
    blank = blank._replace(used=not spec.has_footprints)
    before = {tuple(place) for key in facts for place in state.facts.get(key) or ()}
    withdraws = [n for n, (_, m) in state.standing().items() if (m.lon, m.lat) in before]
    places = [place for each in facts.values() for place in each]
    adds = [Evidence(-1, blank._replace(lon=lon, lat=lat)) for lon, lat in places]
    changes: dict[str, Any] = {"adds": adds, "withdraws": withdraws, "facts": facts}
    state.add(Action("ground", speaker.person, speaker.token, **changes))
