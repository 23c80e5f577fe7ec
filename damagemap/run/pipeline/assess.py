"""The one pass that maps, retrains and updates. It changes a draft of the run's state."""

from dataclasses import replace

import numpy as np

from damagemap.core.fingerprints import fingerprint
from damagemap.core.notices import Notice, notice
from damagemap.core.parameters import DEFAULT_PARAMETERS
from damagemap.core.status import Status
from damagemap.inputs.labels import label_buildings, resolve
from damagemap.inputs.marks import Marks
from damagemap.learning.blocks.cache import BlockCache
from damagemap.learning.encoders.pretrained import load_pretrained
from damagemap.learning.features.extraction import Extractor
from damagemap.learning.features.store import FeatureStore
from damagemap.learning.model.model import Model
from damagemap.learning.surface.learning import Judged, learn_surface, score_ground
from damagemap.learning.surface.scan import scan_ground
from damagemap.learning.training.validation import sample_population
from damagemap.results.store.assessment import Assessment
from damagemap.results.store.state import RunState
from damagemap.run.evidence.files import take_in_files
from damagemap.run.evidence.placing import place_entries
from damagemap.run.pipeline.earlier_views import carried_forward
from damagemap.run.pipeline.encoding import Encoding
from damagemap.run.pipeline.findings import build_assessment
from damagemap.run.pipeline.fitting import Fitted, fit
from damagemap.run.pipeline.job import Job
from tiles.threads import one_thread_each


@one_thread_each()
def assess(state: RunState, job: Job, cache: BlockCache) -> list[Notice]:
    """Encode the buildings, take in new marks, get a model, score, and merge with the past.

    Returns a receipt for each file of marks.
    """
    length = len(state.actions)
    encoding = encoding_of(state, job, cache)
    encoded = encoding.run()
    receipts = take_in_marks(state, job, encoded.store)
    fitted = fit(state, job, encoding, encoded)
    with cache.clock.stage("score"):
        assessment = build_assessment(state, fitted)
    model = replace(fitted.fit.model, finder=fitted.encoded.finder) if fitted.fit else None
    if model and assessment.diagnostics.is_lower_bound:
        model, assessment = with_surface(encoding.extractor, fitted, model, assessment)
    assessment = carried_forward(assessment, state.assessment, state.spec)
    state.put("assessment", assessment)
    state.put("model", model)
    if len(state.actions) > length:
        work = {"blocks_computed": cache.blocks_computed, "seconds": cache.clock.account()}
        state.set_facts("work", {"work": work})
    return receipts


def encoding_of(state: RunState, job: Job, cache: BlockCache) -> Encoding:
    """Say what the job has to encode, and how."""
    settings, spec, earlier = job.settings, state.spec, state.assessment
    own, base = state.model(), state.model("base model")
    model = own or base
    pretrained = settings.backbone, settings.weights, cache.progress
    backbone = model.backbone if model else load_pretrained(*pretrained)
    finder = own.finder if own and not job.find_again else None
    if base and job.task == "apply" and not spec.has_footprints:  # footprints teach better
        finder = base.finder
    evidence = state.evidence()
    return Encoding(
        Extractor(job.event.pair, settings, DEFAULT_PARAMETERS, backbone, cache),
        spec,
        Marks([*(mark for _, mark in evidence if mark.used), *job.event.marks.items]),
        finder,
        earlier.buildings,
        np.flatnonzero(resolve(evidence, len(earlier)).no_building),
        job.model_only,
        earlier.ground if finder and spec.imagery_version > 1 else None,
        None if own else job.show_first_zones,
    )


def take_in_marks(state: RunState, job: Job, store: FeatureStore) -> list[Notice]:
    """Put all marks on the encoded buildings, those of the job's files too."""
    spec, marks = state.spec, job.event.marks
    numbering = state.assessment.numbering or fingerprint(store.buildings.outlines)
    place_entries(state, store.buildings, numbering)
    if spec.imagery_version > 1:
        marks = replace(
            marks, items=[m._replace(version=spec.imagery_version) for m in marks.items]
        )
    given = label_buildings(marks, state.present(store.buildings), store.footprint_shifts)
    state.change_spec(notices=[*given.notices, *spec.notices])
    return take_in_files(state, job.event.inputs, marks, given.evidence, correct=job.corrects)


def with_surface(
    extractor: Extractor, fitted: Fitted, model: Model, assessment: Assessment
) -> tuple[Model, Assessment]:
    """Learn a surface beside a new model, or take the applied model's; and score the ground."""
    store, labels, surface = fitted.encoded.store, fitted.labels, model.surface
    has_learned = fitted.fit is not None and fitted.fit.check is not None
    is_swapped = any(each.code == "scenes_swapped" for each in assessment.diagnostics.notices)
    if is_swapped or not (has_learned or (surface and assessment.diagnostics.trust)):
        return model, assessment
    backbone = model.finder.backbone if model.finder else store.backbone
    if extractor.backbone is not backbone:
        extractor = replace(extractor, backbone=backbone)
    # Answers are about the hardest cases. They would blur the surface, so only marks teach it.
    places_px = store.buildings.anchors + store.footprint_shifts
    rows = labels.teaching & labels.known
    earlier = surface or (model.finder and model.finder.guide)
    scan = scan_ground(extractor, earlier.reduction if earlier else None, places_px[rows])
    with extractor.cache.clock.stage("surface"):
        if surface is None:
            judged = Judged(places_px[rows], labels.values[rows] == Status.DAMAGED)
            others = np.setdiff1d(sample_population(store, extractor.settings), rows.nonzero())
            surface, has_skill = learn_surface(scan, judged, places_px[others])
            if not has_skill:
                warning = notice("zones_weak" if surface else "no_zones")
                notices = [*assessment.diagnostics.notices, warning]
                diagnostics = assessment.diagnostics.model_copy(update={"notices": notices})
                assessment = replace(assessment, diagnostics=diagnostics)
        if surface is None:
            return model, assessment
        chances = dict(score_ground(scan, surface, extractor.pair))
    return replace(model, surface=surface), replace(assessment, surface=chances)
