"""The one pass that maps, retrains and updates. It changes a draft of the run's state."""

from dataclasses import replace

import numpy as np

from damagemap.blocks.cache import BlockCache
from damagemap.core.fingerprints import fingerprint
from damagemap.core.parameters import DEFAULT_PARAMETERS
from damagemap.encoders.pretrained import load_pretrained
from damagemap.evidence.files import take_in_files
from damagemap.evidence.placing import place_entries
from damagemap.features.extraction import Extractor
from damagemap.inputs.labels import label_buildings, resolve
from damagemap.inputs.marks import Marks
from damagemap.pipeline.carrying import carried_forward
from damagemap.pipeline.encoding import Encoded, Encoding
from damagemap.pipeline.findings import assessed
from damagemap.pipeline.fitting import Fitted, fit
from damagemap.pipeline.ground import with_surface, with_zones_outlined
from damagemap.pipeline.job import Job
from damagemap.store.state import RunState
from tiles.threads import one_thread_each


@one_thread_each()
def assess(state: RunState, job: Job, cache: BlockCache) -> None:
    """Encode the buildings, take in new marks, get a model, score, and merge with the past."""
    length = len(state.actions)
    encoding = encoding_of(state, job, cache)
    fitted = label_and_fit(state, job, encoding, encoding.run())
    with cache.clock.stage("score"):
        assessment = assessed(state, fitted)
    model = replace(fitted.fit.model, finder=fitted.encoded.finder) if fitted.fit else None
    if model and assessment.diagnostics.is_lower_bound:
        model, assessment = with_surface(encoding.extractor, fitted, model, assessment)
    assessment = carried_forward(assessment, state.assessment, state.spec)
    if model and model.finder and model.finder.guide:
        version = state.spec.imagery_version
        assessment = with_zones_outlined(encoding.extractor, assessment, fitted.labels, version)
    state.put("assessment", assessment)
    state.put("model", model)
    if len(state.actions) > length:
        work = {"blocks_computed": cache.blocks_computed, "seconds": cache.clock.account()}
        state.set_facts("work", {"work": work})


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


def label_and_fit(state: RunState, job: Job, encoding: Encoding, encoded: Encoded) -> Fitted:
    """Put all marks on the encoded buildings, those of the job's files too, and get a model."""
    store, spec, marks = encoded.store, state.spec, job.event.marks
    numbering = state.assessment.numbering or fingerprint(store.buildings.outlines)
    place_entries(state, store.buildings, numbering)
    if spec.imagery_version > 1:
        marks = Marks([mark._replace(version=spec.imagery_version) for mark in marks.items])
    given = label_buildings(marks, store.buildings, store.footprint_shifts)
    replaced = take_in_files(state, job.event.inputs, given.evidence)
    state.change_spec(notices=[*given.notices, *replaced, *spec.notices])
    return fit(state, job, encoding, encoded)
