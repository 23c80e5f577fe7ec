"""The long work on an open run: learning again, its next version, and outlining."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import shapely

from damagemap.core.notices import Notice
from damagemap.core.parameters import FinderParameters
from damagemap.core.progress import Progress
from damagemap.core.settings import Settings
from damagemap.inputs.buildings import OutlineSource, with_outlines
from damagemap.inputs.files import listed
from damagemap.inputs.marks import points_of
from damagemap.learning.blocks.cache import BlockCache
from damagemap.learning.finder.outlining.missed import outlines_at
from damagemap.outputs.publish import WRITING
from damagemap.results.snapshot import Snapshot
from damagemap.results.store.assessment import GroundChances
from damagemap.results.store.folder import CACHE, InUseError
from damagemap.results.store.state import RunState
from damagemap.run.evidence.placing import place_entries
from damagemap.run.open_run import Draft, OpenRun
from damagemap.run.pipeline import next_version
from damagemap.run.pipeline.assess import assess
from damagemap.run.pipeline.previews import is_worth_previews, previews
from tiles.grid import LONLAT, Array
from tiles.pair import ScenePair


def retrain(
    opened: OpenRun,
    learner: str | None,
    progress: Progress,
    *,
    find_again: bool = False,
    backbone: bool = False,
) -> None:
    """Learn from the log as it is now. The view changes at once; the outputs follow.

    With `backbone`, training the backbone is tried too.
    """
    try:
        with opened.command(publish=False) as draft:
            if learner:
                settings = draft.state.spec.settings.model_copy(update={"learner": learner})
                draft.state.change_spec(settings=settings)
            learn_again(opened, draft, progress, find_again=find_again, backbone=backbone)
    finally:
        opened.preview = None
    outline_marked(opened)


def learn_again(
    opened: OpenRun,
    draft: Draft,
    progress: Progress,
    *,
    find_again: bool = False,
    backbone: bool = False,
) -> None:
    """Retrain in a draft. A large event that has no map yet shows previews meanwhile."""
    state, buildings = draft.state, draft.state.assessment.buildings
    scenes, cache = opened.require_scenes(state.spec), BlockCache(opened.folder / CACHE, progress)
    job = next_version.retraining_job(state, scenes, opened.machine, find_again=find_again)
    job = replace(job, trains_backbone=backbone)

    def looked_at_px() -> Array:
        place = shapely.Point(opened.looked_at or buildings.lonlat[0])
        return np.asarray(shapely.get_coordinates(buildings.grid.to_pixels(place, LONLAT))[0])

    def show_first_zones(surface: GroundChances) -> None:
        opened.preview = replace(state.assessment, surface=surface)

    if not draft.view.is_assessed:
        job = replace(job, show_first_zones=show_first_zones)
    if not draft.view.is_assessed and is_worth_previews(state, job):
        for preview in previews(state, job, cache, looked_at_px):
            opened.preview = preview
    assess(state, job, cache)


def make_next_version(
    opened: OpenRun,
    changes: Mapping[str, Any],
    progress: Progress,
    *,
    find_again: bool = False,
    correct: bool = False,
) -> list[Notice]:
    """Make and publish the next version. `changes` are fields of Inputs.

    Returns a receipt for each file of marks or visits.
    """
    cache = BlockCache(opened.folder / CACHE, progress)
    with opened.command() as draft:
        state = draft.state
        given = next_version.begin_version(state, draft.view.require_mapped(), changes)
        opened.refuse_outputs(listed(given.marks) + listed(given.field_marks))
        if "post" in changes:
            scenes = next_version.add_scene(state, given)
            opened.keep_scenes(state.spec, scenes)
        else:
            scenes = opened.require_scenes(state.spec)
        job = next_version.retraining_job(state, scenes, opened.machine, find_again=find_again)
        job = next_version.with_marks(replace(job, corrects=correct), state, given)
        receipts = assess(state, job, cache)
        progress(WRITING, 0, 1)
    cache.drop_unused()
    return receipts


def outline_marked(opened: OpenRun) -> None:
    """Outline the buildings that people have marked, and the finder has missed."""
    view, scenes = opened.view, opened.scenes
    if not (scenes and view.is_mapped and view.state.spec.finds_buildings):
        return
    # Work that is under way comes back here at its end, or outlines them itself.
    if view.damage_map.labels.loose_marks and opened.working.acquire(blocking=False):
        try:
            with suppress(InUseError), opened.command(publish=False) as draft:
                state = draft.state
                settings = next_version.settings_on(opened.machine, state.spec)
                outline_missed(state, draft.view, scenes.pair, settings)
                place_entries(state, state.assessment.buildings, state.assessment.numbering)
        finally:
            opened.working.release()


def outline_missed(state: RunState, view: Snapshot, pair: ScenePair, settings: Settings) -> None:
    """Give each loose mark a building of its own. The model sees it at the next update."""
    model, old, labels = state.model(), state.assessment, view.damage_map.labels
    buildings = old.buildings
    points = pair.grid.to_pixels(points_of(labels.loose_marks), LONLAT)
    points = points[shapely.intersects(pair.region, points)]
    # A finder of rectangles must go on working without the segmenter's weights.
    finder = model.finder if model else None
    if len(points) and finder and isinstance(finder.parameters, FinderParameters):
        outlines = outlines_at(
            pair, settings, points, buildings.outlines[view.damage_map.is_building]
        )
        buildings = with_outlines(buildings, outlines, OutlineSource.MARKED)
    if buildings is not old.buildings:
        new = old.with_buildings(buildings, state.spec.imagery_version)
        added = slice(len(old), None)
        new.outside[added] = ~shapely.intersects(
            view.geography.coverage_px, buildings.outlines[added]
        )
        state.put("assessment", new)
