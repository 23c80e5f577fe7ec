"""How a run goes on: by learning again, or to its next version."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import shapely

from damagemap.core.settings import Settings
from damagemap.inputs.buildings import extended
from damagemap.inputs.event import Event, event_on, open_post_scene, place_of, refuse_repeated_image
from damagemap.inputs.files import Inputs, listed
from damagemap.inputs.frames import kept_in
from damagemap.inputs.mark_files import open_marks
from damagemap.inputs.marks import Marks
from damagemap.learning.training.supervision import require_marks
from damagemap.results.snapshot import Snapshot
from damagemap.results.store.folder import UPLOADS, VERSIONS
from damagemap.results.store.scenes import Scenes, open_scenes, stated
from damagemap.results.store.spec import SceneSpec, Spec
from damagemap.results.store.state import RunState
from damagemap.run.evidence.edits import take_edits
from damagemap.run.pipeline.job import Job
from tiles.errors import InputError
from tiles.grid import LONLAT, reproject
from tiles.pair import ScenePair
from tiles.scene import Scene

Machine = Mapping[str, Any]
"""This machine's `device` and `weights`."""


def settings_on(machine: Machine, spec: Spec) -> Settings:
    """Return the run's settings for this machine."""
    return Settings.model_validate({**spec.settings.model_dump(), **machine})


def within_area(pair: ScenePair, corners: list[list[float]] | None) -> ScenePair:
    """Limit the pair to a drawn area, if there is one."""
    if not corners:
        return pair
    area = shapely.make_valid(reproject(shapely.Polygon(corners), LONLAT, LONLAT)).buffer(0)
    return pair.within(area, "The area")


def retraining_job(state: RunState, scenes: Scenes, machine: Machine, *, find_again: bool) -> Job:
    """Prepare to learn from the log. It reads no file: the run holds its buildings and marks."""
    spec, pair = state.spec, within_area(scenes.pair, state.facts.get("area"))
    if not (state.model() or (pair.pre and spec.has_footprints)):
        require_marks(state.count_damage_marks(), state.name, "so far")
    if find_again and spec.has_footprints:
        state.change_spec(fills_gaps=True)
    footprints = state.assessment.buildings if spec.has_footprints else None
    event = Event(Inputs(post=pair.post.name), pair, place_of(scenes.pair), footprints, Marks())
    return Job(event, settings_on(machine, spec), find_again=find_again)


def begin_version(state: RunState, before: Snapshot, changes: Mapping[str, Any]) -> Inputs:
    """Count the version up, and note what it is to be compared with.

    `changes` are fields of Inputs. Marks that are the run's own layer, with edited grades, are
    taken in at once. Returns the other files.
    """
    first = state.spec.inputs.given
    given = Inputs(**{"post": first["post"], "crs": first.get("crs")} | dict(changes))
    given = given.resolved(Path.cwd()).with_paths(partial(kept_in, state.root / UPLOADS))
    state.keep_version(f"{VERSIONS}/{state.spec.version}")
    others = [file for file in listed(given.marks) if not take_edits(state, before, Path(file))]
    state.put("assessment", replace(state.assessment, previous=before.shown.as_previous()))
    state.change_spec(version=state.spec.version + 1, notices=[])
    return given.model_copy(update={"marks": tuple(others) or None})


def add_scene(state: RunState, given: Inputs) -> Scenes:
    """Add a later scene. Footprints that only it covers follow the run's own buildings."""
    post = open_post_scene(given)
    _require_later(post, state.spec)
    described = SceneSpec.of(given, state.root, post.acquired, post.content_key)
    state.change_spec(posts=[*state.spec.posts, described])
    spec, scenes = state.spec, open_scenes(state.spec, state.root, post)
    refuse_repeated_image(scenes.pair)
    state.change_spec(**stated(scenes.pair))
    first = spec.inputs.resolved(state.root).without_marks()
    if first.footprints and all(Path(file).exists() for file in listed(first.footprints)):
        event = event_on(scenes.pair, first)
        buildings = extended(state.assessment.buildings, event.footprints)
        state.put("assessment", state.assessment.with_buildings(buildings, spec.imagery_version))
        state.change_spec(notices=event.notices)
    return scenes


def with_marks(job: Job, state: RunState, given: Inputs) -> Job:
    """Give a job an update's files of marks, and note how they were read."""
    place, ids = job.event.place, state.building_ids
    place = replace(place, outline=place.outline.union(state.assessment.coverage))
    marks = open_marks(given, place, ids.buildings, ids)
    event = replace(job.event, inputs=given, marks=marks)
    state.change_spec(understood=event.describe(), notices=[*state.spec.notices, *marks.notices])
    return replace(job, event=event)


def _require_later(post: Scene, spec: Spec) -> None:
    """Refuse a scene that the run has had, or one from before any that it has had."""
    if any(each.content == post.content_key for each in spec.posts):
        raise InputError(post.name, "is a scene that the run already has", "Give a later one")
    # A scene of several days is dated "FIRST to LAST".
    first_days = [date[:10] for date in spec.dates if date]
    if post.acquired and first_days and post.acquired[-10:] < max(first_days):
        cause = f"was taken on {post.acquired}, before the run's scene of {max(first_days)}"
        raise InputError(post.name, cause, "Give a later one, or correct its date with --post-date")
