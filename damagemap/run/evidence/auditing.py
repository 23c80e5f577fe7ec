"""Draw an audit's sample and the squares of ground, and record what people find on those."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from damagemap.core.status import Answer
from damagemap.inputs.files import Vectors, listed
from damagemap.inputs.labels import Evidence
from damagemap.inputs.marks import Mark
from damagemap.inputs.vectors.layers import LocationHint, read_layer
from damagemap.results.looks.ground import GroundCheck, current_ground, new_ground_sample
from damagemap.results.looks.questions import drawn_by_chance
from damagemap.results.snapshot import Snapshot
from damagemap.results.store.ledger import Action, now
from damagemap.results.store.state import RunState
from damagemap.run.evidence.clicks import replies_as_changes
from damagemap.run.evidence.conflicts import Change, Speaker
from tiles.errors import InputError
from tiles.grid import LONLAT, Array, wrapped

ON_OUTLINE_M = 2  # a point this near to an outline is on that building


def start_audit(
    state: RunState, view: Snapshot, size: int, *, again: bool, speaker: Speaker | None = None
) -> bool:
    """Draw a sample, if there is none or if `again`. A `speaker` can undo it. True if it is new."""
    speaker, shown = speaker or Speaker(), view.require_mapped().damage_map
    is_new = again or not any(map(shown.is_in_audit, state.audit))
    if is_new and speaker.token not in state.tokens:
        frame = np.flatnonzero(shown.decided_by_model & shown.is_unasked)
        if not len(frame):
            raise InputError(state.name, "has no building judged by the model", "Map it first")
        rows, chances, _ = zip(*drawn_by_chance(shown, frame, size, _seed(state)), strict=True)
        sample = {"numbering": view.assessment.numbering, "rows": [*rows], "chances": [*chances]}
        facts = {"audit": sample} | ({"ground": None} if again else {})
        state.add(Action("sample", speaker.person, speaker.token, facts=facts))
    draw_squares(state, view)
    return is_new


def draw_squares(state: RunState, view: Snapshot) -> None:
    """Draw squares of ground, where buildings may lack an outline and none are drawn yet."""
    is_needed = view.is_mapped and view.assessment.diagnostics.is_lower_bound
    if is_needed and not (view.is_preview or current_ground(view.damage_map, state)):
        squares = new_ground_sample(view.damage_map, str(len(state.actions)), _seed(state))
        state.add(Action("sample", facts={"ground": squares.model_dump(mode="json")}))


def _seed(state: RunState) -> int:
    return state.spec.settings.seed + sum(action.kind == "sample" for action in state.actions)


def answer_square(
    state: RunState,
    view: Snapshot,
    speaker: Speaker,
    square: int,
    spots: Sequence[tuple[float, float]],
) -> None:
    """Record all damaged buildings on a square. A spot is in shares of its width and its height.

    That also answers for its outlines that nobody has judged: one without a spot is not damaged.
    """
    window, shown = ground_of(view, square).sample.windows[square], view.damage_map
    points = shapely.points(np.reshape(spots, (-1, 2)) * window.width + window[:2])
    box = shapely.box(*window.bounds)
    rows = listed_near(view, box, 0)
    rows = rows[shown.is_unasked[rows] & shown.decided_by_model[rows]]
    is_whole = shapely.contains(box, view.buildings.outlines[rows])
    said: dict[int, Answer] = dict.fromkeys(rows[is_whole].tolist(), "intact")
    for point in points:
        if len(near := listed_near(view, point, ON_OUTLINE_M)):
            said[int(near[point.distance(view.buildings.outlines[near]).argmin()])] = "damaged"
    said = {row: answer for row, answer in said.items() if shown.is_unasked[row]}
    _record(state, view, speaker, {square: points}, replies_as_changes(state, speaker, said))


def take_missed(state: RunState, view: Snapshot, files: Vectors, crs: str | None) -> None:
    """Answer every square from files of the damaged buildings on them, or from the word "none"."""
    if not listed(files):
        return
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
    """Return the squares, or stop if this one is not among them."""
    if view.ground is None or not 0 <= square < len(view.ground.sample.windows):
        fix = "They are drawn only where buildings may lack an outline"
        raise InputError("The run", "has no such squares of ground", fix)
    return view.ground


def listed_near(view: Snapshot, shape_px: shapely.Geometry, reach_m: float) -> Array:
    """Return the nearby buildings that had an outline when the squares were drawn."""
    reach_px = reach_m / view.buildings.grid.resolution_m
    rows = view.buildings.index.query(shape_px, "dwithin", reach_px)
    rows = rows[view.damage_map.is_building[rows]]
    return np.asarray(rows[rows < ground_of(view).sample.listed])


def _record(
    state: RunState,
    view: Snapshot,
    speaker: Speaker,
    points_px: Mapping[int, Array],
    answers: Sequence[Change] = (),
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
    adds += [each for change in answers for each in change.adds]
    changes: dict[str, Any] = {"adds": adds, "withdraws": withdraws, "facts": facts}
    state.add(Action("ground", speaker.person, speaker.token, **changes))
