"""The one pass that maps, retrains and updates. It changes a draft of the run's state."""

from dataclasses import replace

import numpy as np

from damagemap.core.fingerprints import fingerprint
from damagemap.core.notices import Notice
from damagemap.core.parameters import DEFAULT_PARAMETERS
from damagemap.inputs.labels import label_buildings, resolve
from damagemap.inputs.marks import Marks
from damagemap.learning.blocks.cache import BlockCache
from damagemap.learning.encoders.pretrained import load_pretrained
from damagemap.learning.features.extraction import Extractor
from damagemap.learning.features.store import FeatureStore
from damagemap.results.store.state import RunState
from damagemap.run.evidence.files import take_in_files
from damagemap.run.evidence.placing import place_entries
from damagemap.run.pipeline.earlier_views import carried_forward
from damagemap.run.pipeline.encoding import Encoding
from damagemap.run.pipeline.findings import build_assessment
from damagemap.run.pipeline.fitting import fit
from damagemap.run.pipeline.ground import with_surface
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
    backbone = (
        model.backbone
        if model
        else load_pretrained(settings.backbone, settings.weights, cache.progress)
    )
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
