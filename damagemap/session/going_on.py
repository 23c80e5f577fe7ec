"""The job with which a run goes on: from its own buildings, model and history."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import shapely

from damagemap.core.settings import Settings
from damagemap.inputs.buildings import extended
from damagemap.inputs.event import Event, open_event, open_marks, place_of, scene_warnings
from damagemap.inputs.files import Inputs, listed
from damagemap.inputs.frames import kept_in
from damagemap.inputs.labels import placed_marks
from damagemap.inputs.marks import Mark, Marks
from damagemap.model.model import Model
from damagemap.pipeline import RunSpec
from damagemap.run.damage_map import DamageMap
from damagemap.run.describe import input_fingerprints, reopen_pair
from damagemap.run.folder import UPLOADS, VIEWER_MARKS
from damagemap.run.mark_store import add_new, as_marks
from damagemap.run.record import RunRecord
from damagemap.run.versions import earlier_map, published_map
from damagemap.training.supervision import FEWEST_MARKS, require_marks
from tiles.errors import InputError
from tiles.grid import LONLAT, reproject

KEPT_IN_RECORD = (
    "version",
    "imagery_version",
    "imagery_id",
    "earlier_dates",
    "origin",
    "tuned_on",
    "credit",
    "licence",
    "footprints_credit",
)


def reopen_event(folder: Path, stored: DamageMap) -> Event:
    """It needs only the scenes: the run holds its buildings and marks."""
    record = stored.record
    pair = reopen_pair(folder, record)
    inputs = record.inputs_from(folder).model_copy(update={"field_marks": None, "pairs": None})
    footprints = stored.buildings if record.has_footprints else None
    return Event(inputs, pair, place_of(pair), footprints, Marks(), scene_warnings(pair))


def within_area(event: Event, corners: list[list[float]] | None) -> Event:
    if not corners:
        return event
    area = shapely.make_valid(reproject(shapely.Polygon(corners), LONLAT, LONLAT)).buffer(0)
    return replace(event, pair=event.pair.within(area, "The area"))


def job_to_go_on(
    folder: Path,
    base: DamageMap,
    old: Model | None,
    event: Event,
    marks: Sequence[Mark],
    settings: Settings,
    area: list[list[float]] | None,
) -> RunSpec:
    """`old` is the run's model. It stands until there are enough marks to learn another."""
    record, given = base.record, as_marks(marks)
    inputs = event.inputs.model_copy(update={"marks": str((folder / VIEWER_MARKS).resolve())})
    event = within_area(replace(event, inputs=inputs, marks=given), area)
    can_rank = event.pair.pre and event.footprints is not None
    if not (old or can_rank):
        require_marks(int(given.damaged.sum()), folder.name, "so far")
    fingerprints = input_fingerprints(event, settings, None).model_copy(
        update={"model": record.fingerprints.model}
    )
    history = {key: value for key in KEPT_IN_RECORD if (value := getattr(record, key))}
    return RunSpec(
        event,
        settings,
        fingerprints,
        "learn" if old or given.damaged.sum() >= FEWEST_MARKS else "rank",
        model=_brought_in(old, record),
        backbone=old.backbone if old else None,
        finder=old.finder if old else None,
        history=history | {"drawn_area": area},
        earlier=earlier_map(folder, record),
        fallback=old,
    )


def _brought_in(model: Model | None, record: RunRecord) -> Model | None:
    """The part of the run's model that was learned on another event."""
    if not (model and record.fingerprints.model):
        return None
    scorers = model.scorers if record.left_out_rank is None else model.scorers[1:]
    return replace(model, scorers=scorers) if scorers else None


def next_version(
    folder: Path,
    base: DamageMap,
    old: Model | None,
    marks: Sequence[Mark],
    settings: Settings,
    changes: dict[str, Any],
) -> RunSpec:
    """`changes` are fields of Inputs: a new `post` scene, or more `marks`, and how to read them."""
    record = base.record
    earlier = published_map(folder)
    is_new = "post" in changes
    # What described the earlier scene and marks does not hold for the new ones.
    stale = [
        "marks",
        "field_marks",
        "pairs",
        "grade_column",
        "min_grade",
        "damaged_values",
        "intact_values",
        "marks_layer",
    ]
    stale += ["post_date", "cloud_mask"] * is_new
    here = Inputs(**{"post": record.inputs["post"]} | changes).resolved(Path.cwd())
    here = here.with_paths(partial(kept_in, folder / UPLOADS))
    inputs = record.inputs_from(folder).model_copy(
        update=dict.fromkeys(stale) | here.model_dump(include=set(changes))
    )
    event = _with_new_scene(inputs, earlier) if is_new else reopen_event(folder, base)
    imagery_version = record.imagery_version + is_new
    given, warnings = open_marks(
        inputs, replace(event.place, outline=event.place.outline.union(base.coverage))
    )
    marks = list(marks)
    add_new(
        marks,
        [mark._replace(version=imagery_version) for mark in placed_marks(given, event.footprints)],
    )
    if is_new:  # the audit stays with its version, and its verdicts go on
        add_new(marks, [mark for _, mark in earlier.labels.evidence if mark.source == "audit"])
    event = replace(
        event,
        inputs=inputs.model_copy(update={"field_marks": None}),
        warnings=event.warnings + warnings,
    )
    spec = job_to_go_on(folder, base, old, event, marks, settings, record.drawn_area)
    history = spec.history | {"version": record.version + 1, "imagery_version": imagery_version}
    if is_new:
        history["earlier_dates"] = [*record.earlier_dates, record.acquired.post]
        renewed = {"imagery_id"} | (
            {"credit", "licence"} if any(s.credit for s in event.pair.post.sources) else set()
        )
        history = {key: value for key, value in history.items() if key not in renewed}
    return replace(spec, history=history, earlier=earlier)


def _with_new_scene(inputs: Inputs, earlier: DamageMap) -> Event:
    record = earlier.record
    is_readable = all(Path(path).exists() for path in listed(inputs.footprints))
    unread = {"marks": None, "field_marks": None} | ({} if is_readable else {"footprints": None})
    event = open_event(inputs.model_copy(update=unread), record.grid.resolution_m, record.grid)
    post = event.pair.post
    if post.content_key == record.scene_contents.get("post"):
        raise InputError(post.name, "is the scene that the run already has", "Give a later one")
    if post.acquired and record.acquired.post and post.acquired[-10:] < record.acquired.post[:10]:
        cause = f"was taken on {post.acquired}, before the run's scene of {record.acquired.post}"
        raise InputError(post.name, cause, "Give a later one, or correct its date with --post-date")
    if not record.has_footprints:
        return event
    return replace(event, footprints=extended(earlier.buildings, event.footprints))
