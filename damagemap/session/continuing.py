"""The jobs with which a run goes on: learning again, and making its next version."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import shapely

from damagemap.core.flags import flags_of
from damagemap.core.settings import Settings
from damagemap.inputs.buildings import extended
from damagemap.inputs.event import Event, event_on, open_marks, open_pair, pair_notices, place_of
from damagemap.inputs.files import Inputs, listed
from damagemap.inputs.frames import kept_in
from damagemap.inputs.marks import Marks
from damagemap.model.model import Model
from damagemap.pipeline.job import Job
from damagemap.pipeline.tasks import Learn, Rank
from damagemap.run.assessment import Assessment
from damagemap.run.describe import input_fingerprints
from damagemap.run.folder import BUILDINGS, UPLOADS
from damagemap.run.record import RunRecord
from damagemap.run.scenes import Scenes, as_earlier_scene
from damagemap.session.snapshot import Snapshot
from damagemap.training.supervision import FEWEST_MARKS, require_marks
from tiles.errors import InputError
from tiles.grid import LONLAT, reproject
from tiles.pair import ScenePair
from tiles.scene import Scene


def event_of(folder: Path, assessment: Assessment, scenes: Scenes) -> Event:
    """Return the run's event. It reads no file: the run holds its buildings and its marks."""
    record, pair = assessment.record, scenes.pair
    inputs = record.inputs_from(folder).without_marks()
    footprints = assessment.buildings if record.has_footprints else None
    return Event(inputs, pair, place_of(pair), footprints, Marks(), pair_notices(pair))


def within_area(pair: ScenePair, corners: list[list[float]] | None) -> ScenePair:
    """Limit the pair to a drawn area, if there is one."""
    if not corners:
        return pair
    area = shapely.make_valid(reproject(shapely.Polygon(corners), LONLAT, LONLAT)).buffer(0)
    return pair.within(area, "The area")


def retraining_job(
    folder: Path, view: Snapshot, model: Model | None, event: Event, settings: Settings
) -> Job:
    """Prepare to learn from the log. `model` stands until there are enough marks for another."""
    record = view.assessment.record
    marks = [mark for _, mark in view.ledger.evidence() if mark.used]
    damaged = sum(mark.status == "damaged" for mark in marks)
    intact = sum(mark.status == "intact" for mark in marks)
    description = (
        event.marks.description or f"{damaged:,} damaged and {intact:,} intact (in the run)"
    )
    event = replace(
        event, pair=within_area(event.pair, view.area), marks=Marks(event.marks.items, description)
    )
    can_rank = event.pair.pre and event.footprints is not None
    if not (model or can_rank):
        require_marks(damaged, folder.name, "so far")
    fingerprints = input_fingerprints(event, settings, None)
    kept_scenes = record.relocated(folder, folder).earlier_scenes
    lineage = record.lineage.model_copy(
        update={"drawn_area": view.area, "earlier_scenes": kept_scenes}
    )
    return Job(
        event,
        settings,
        fingerprints.model_copy(update={"model": record.fingerprints.model}),
        Learn(_brought_in(model, record), model) if model or damaged >= FEWEST_MARKS else Rank(),
        backbone=model.backbone if model else None,
        finder=model.finder if model else None,
        lineage=lineage,
        earlier=view.assessment,
        previous=view.assessment.previous,
    )


def next_version_job(
    folder: Path,
    view: Snapshot,
    model: Model | None,
    event: Event | InputError,
    settings: Settings,
    changes: dict[str, Any],
) -> Job:
    """Prepare the next version. `changes` are fields of Inputs: a later scene, or more marks.

    `event` is the run's present one, or the reason why its scenes cannot be opened.
    """
    record = view.assessment.record
    inputs = _changed_inputs(folder, record, event, changes)
    if "post" in changes:
        event = _with_new_scene(folder, inputs, view.assessment)
    elif isinstance(event, InputError):
        raise event
    place = replace(event.place, outline=event.place.outline.union(view.assessment.coverage))
    marks, notices = open_marks(inputs, place)
    event = replace(event, inputs=inputs, marks=marks, notices=event.notices + notices)
    job = retraining_job(folder, view, model, event, settings)
    next_values: dict[str, Any] = {"version": record.version + 1}
    if "post" in changes:
        scene = as_earlier_scene(record.inputs_from(folder), record, folder)
        next_values |= {
            "imagery_version": record.imagery_version + 1,
            "imagery_id": None,
            "earlier_dates": [*record.earlier_dates, record.acquired.post],
            "earlier_scenes": [*job.lineage.earlier_scenes, scene],
        }
        if any(source.credit for source in event.pair.post.sources):
            next_values |= {"credit": None, "licence": None}
    lineage = job.lineage.model_copy(update=next_values)
    return replace(job, lineage=lineage, previous=view.shown.as_previous())


def finding_again(job: Job) -> Job:
    """Make the job learn a new finder. With footprints, it then fills their gaps."""
    event = job.event
    if event.footprints is not None:
        event = replace(event, inputs=event.inputs.model_copy(update={"fill_gaps": True}))
    return replace(job, event=event, finder=None)


def _changed_inputs(
    folder: Path, record: RunRecord, event: Event | InputError, changes: dict[str, Any]
) -> Inputs:
    """Return the run's inputs with the changes. What described the earlier files is dropped."""
    given = Inputs(**{"post": record.inputs["post"]} | changes).resolved(Path.cwd())
    given = given.with_paths(partial(kept_in, folder / UPLOADS))
    inputs = record.inputs_from(folder).without_marks()
    dropped: dict[str, Any] = {}
    if "post" in changes:
        dropped = dict.fromkeys([*flags_of(Inputs, "post"), "bands"])
        if inputs.pre and not inputs.pre_bands and (inputs.bands or given.bands):
            # --bands is also for the pre scene, which must go on being read as it was.
            pre = event.pair.pre if isinstance(event, Event) else None
            as_read = ",".join(map(str, pre.sources[0].bands.rgb)) if pre else inputs.bands
            dropped["pre_bands"] = as_read
    return inputs.model_copy(update=dropped | given.model_dump(include=set(changes)))


def _with_new_scene(folder: Path, inputs: Inputs, earlier: Assessment) -> Event:
    """Open a later scene. Footprints that only it covers follow the run's own buildings."""
    record = earlier.record
    to_read = inputs.without_marks()
    files = [Path(path) for path in listed(inputs.footprints)]
    if not all(file.exists() and file != (folder / BUILDINGS).resolve() for file in files):
        to_read = to_read.model_copy(update={"footprints": None})
    event = event_on(open_pair(inputs, record.grid.resolution_m, record.grid), to_read)
    _require_later(event.pair.post, record)
    if not record.has_footprints:
        return event
    return replace(event, footprints=extended(earlier.buildings, event.footprints))


def _require_later(post: Scene, record: RunRecord) -> None:
    """Refuse a scene that the run has had, or one from before any that it has had."""
    contents = [scene.content for scene in record.earlier_scenes if scene]
    if post.content_key in (*contents, record.scene_contents.get("post")):
        raise InputError(post.name, "is a scene that the run already has", "Give a later one")
    # A scene of several days is dated "FIRST to LAST".
    first_days = [date[:10] for date in (*record.earlier_dates, record.acquired.post) if date]
    if post.acquired and first_days and post.acquired[-10:] < max(first_days):
        cause = f"was taken on {post.acquired}, before the run's scene of {max(first_days)}"
        raise InputError(post.name, cause, "Give a later one, or correct its date with --post-date")


def _brought_in(model: Model | None, record: RunRecord) -> Model | None:
    """Return the part of the run's model that was learned on another event."""
    if not (model and record.fingerprints.model):
        return None
    has_learned_here = record.left_out_rank is not None
    scorers = model.scorers[1:] if has_learned_here else model.scorers
    return replace(model, scorers=scorers) if scorers else None
