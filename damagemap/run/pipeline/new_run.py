"""Start a run: describe its files in the state, with nothing assessed yet."""

from dataclasses import replace
from pathlib import Path

from damagemap.core.fingerprints import file_fingerprint, fingerprint
from damagemap.core.notices import count_notices
from damagemap.core.settings import PUBLICATION_KEYS
from damagemap.inputs.buildings import no_buildings
from damagemap.inputs.event import first_day, inputs_by_date, location_hint, pair_notices, read_area
from damagemap.inputs.marks import Mark
from damagemap.inputs.pairs import read_pairs
from damagemap.results.store.assessment import Assessment, Diagnostics
from damagemap.results.store.scenes import stated
from damagemap.results.store.spec import Fingerprints, SceneSpec, Spec, StoredInputs
from damagemap.results.store.state import RunState
from damagemap.run.evidence.placing import keep_ids, start_again
from damagemap.run.pipeline.job import Job
from tiles.grid import LONLAT

STATED_FIELDS = Mark._fields.index("submission")  # those that stored fingerprints cover


def start_run(state: RunState, job: Job) -> None:
    """Make the state that of a new run. What people have said in its folder goes on counting."""
    event, pair = job.event, job.event.pair
    contents = [post.content for post in state.spec.posts] if state.is_started else [None]
    same = (n for n, content in enumerate(contents, 1) if content in (None, pair.post.content_key))
    start_again(state, next(same, None))
    spec = _spec_of(job, state.root)
    numbering = keep_ids(state, event.footprints, spec.fingerprints.footprints)
    state.set_spec(spec)
    state.change_spec(
        notices=spec.notices + count_notices(earlier_answers_kept=len(state.standing()))
    )
    texts = job.settings.model_dump(include=set(PUBLICATION_KEYS), exclude_none=True)
    state.set_facts("map", texts)
    buildings = event.footprints or no_buildings(pair.grid)
    coverage = pair.grid.from_pixels(pair.mapped, LONLAT)
    blank = Assessment.unmapped(buildings, coverage, Diagnostics(notices=pair_notices(pair)))
    state.put("assessment", replace(blank, numbering=numbering))
    state.put("model", None)
    state.put("base model", job.base)


def fingerprints_of(job: Job) -> Fingerprints:
    """Fingerprint all that a first map is made from. Its title and credits are no part of that."""
    inputs, pair, marks = job.event.inputs, job.event.pair, job.event.marks
    of_footprints = None
    if footprints := job.event.footprints:
        attributes = footprints.frame.drop(columns="geometry").to_csv()
        of_footprints = fingerprint(footprints.outlines, attributes)
    said = [(*mark._replace(file_key=None)[:STATED_FIELDS], None) for mark in marks.items]
    settings = job.settings.model_dump(exclude=set(PUBLICATION_KEYS))
    flags = inputs.pre_date, inputs.post_date, bool(inputs.fill_gaps)
    return Fingerprints(
        pre=pair.pre.fingerprint if pair.pre else None,
        post=pair.post.fingerprint,
        footprints=of_footprints,
        marks=fingerprint(marks.shapes, said),
        pairs=file_fingerprint(inputs.pairs) if inputs.pairs else None,
        model=job.base_fingerprint,
        options=fingerprint(pair.mapped.wkb, flags, settings),
    )


def _spec_of(job: Job, root: Path) -> Spec:
    event, inputs, pair = job.event, job.event.inputs, job.event.pair
    of_post, of_pre = inputs_by_date(inputs)
    pre = pairs = None
    area = read_area(inputs.aoi, location_hint(pair.post), inputs) if inputs.aoi else None
    if pair.pre and of_pre:
        pre = SceneSpec.of(
            of_pre, root, pair.pre.acquired, pair.pre.content_key, first_day(pair.post.acquired)
        )
    if inputs.pairs and event.footprints:
        pairs = read_pairs(Path(inputs.pairs), event.footprints, event.place, inputs.crs).tolist()
    return Spec(
        inputs=StoredInputs.of(inputs, root),
        fingerprints=fingerprints_of(job),
        settings=job.settings.model_copy(update=dict.fromkeys(PUBLICATION_KEYS)),
        grid=pair.grid,
        pre=pre,
        posts=[SceneSpec.of(of_post, root, pair.post.acquired, pair.post.content_key)],
        area_of_interest=area and area.wkt,
        has_footprints=event.footprints is not None,
        fills_gaps=bool(inputs.fill_gaps and event.footprints),
        pairs=pairs,
        **stated(pair),
        footprints_credit=event.footprints_credit,
        understood=event.describe(),
        notices=event.notices,
    )
