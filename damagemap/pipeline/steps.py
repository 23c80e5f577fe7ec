"""The pipeline's steps in a row. The commands and the viewer both run them."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from damagemap.blocks.cache import BlockCache
from damagemap.core.fingerprints import fingerprint
from damagemap.core.notices import Notice
from damagemap.core.parameters import DEFAULT_PARAMETERS
from damagemap.encoders.pretrained import load_pretrained
from damagemap.features.extraction import Extractor
from damagemap.features.store import FeatureStore
from damagemap.inputs.buildings import Buildings
from damagemap.inputs.labels import Evidence, Labels, label_buildings, resolve
from damagemap.inputs.marks import Marks
from damagemap.model.model import Model
from damagemap.outputs.raster import (
    RasterCoverage,
    joined_coverage,
    searched_coverage,
    stored_coverage,
)
from damagemap.pipeline.encoding import Encoded, Encoding
from damagemap.pipeline.job import Job
from damagemap.pipeline.tasks import Fitted
from damagemap.run.assessment import Assessment, carried_forward
from damagemap.run.describe import assessed, unmapped
from damagemap.run.evidence.ledger import Ledger
from damagemap.run.evidence.placing import placing
from damagemap.run.evidence.sources import set_aside, take_in_files
from damagemap.run.folder import RASTER
from tiles.threads import one_thread_each


@dataclass(frozen=True)
class Result:
    """What a job made. None of it is in the run's files or in its log yet."""

    assessment: Assessment
    model: Model | None
    coverage: RasterCoverage
    file_evidence: list[Evidence]  # the marks of the job's files, each on its building
    labels: Labels  # as the model learned from them


@one_thread_each()
def execute(job: Job, ledger: Ledger, folder: Path, cache: BlockCache) -> Result:
    """Encode the buildings, label them, fit or load a model, score, and merge with the past."""
    encoding = encoding_of(job, ledger, cache)
    if job.finder and job.event.footprints is None and job.lineage.imagery_version > 1:
        encoding = replace(encoding, searched=stored_coverage(folder / RASTER, True).searched)
    encoded = encoding.run()
    from_files, fitted = label_and_fit(job, ledger, folder, encoded)
    with cache.clock.stage("score"):
        assessment = score(job, folder, fitted)
    assessment, coverage = _merge(job, folder, assessment, fitted.encoded)
    return Result(
        assessment.with_record(blocks_computed=cache.blocks_computed, seconds=cache.clock.seconds),
        replace(fitted.fit.model, finder=encoded.encoding.finder) if fitted.fit else None,
        coverage,
        from_files.evidence,
        fitted.labels,
    )


def record_result(ledger: Ledger, job: Job, result: Result, folder: Path) -> list[str]:
    """Add the job's files to the log, with the rows that it set aside. Returns their keys."""
    keys, _ = _take_in(ledger, job, folder, result.assessment.buildings, result.file_evidence)
    unused = [mark for row, mark in result.labels.evidence if row >= 0 and not mark.used]
    set_aside(ledger, {(mark.file, mark.attributes) for mark in unused if mark.attributes})
    return keys


def encoding_of(job: Job, ledger: Ledger, cache: BlockCache) -> Encoding:
    """Say what the job has to encode, and how."""
    settings = job.settings
    backbone = job.backbone or load_pretrained(settings.backbone, settings.weights)
    extractor = Extractor(job.event.pair, settings, DEFAULT_PARAMETERS, backbone, cache)
    marks = Marks([*job.event.marks.items, *(mark for _, mark in ledger.evidence() if mark.used)])
    known = job.earlier.buildings if job.earlier else None
    rejected = np.flatnonzero(resolve(ledger.evidence(), len(known)).no_building if known else [])
    return Encoding(extractor, job.event, marks, job.finder, known, rejected, job.model_only)


def label_and_fit(
    job: Job, ledger: Ledger, folder: Path, encoded: Encoded
) -> tuple[Labels, Fitted]:
    """Label the buildings and get a model. The labels that come first are the files' own."""
    from_files = _place_file_marks(job, encoded.store)
    labels = _label(job, ledger, folder, encoded.store.buildings, from_files)
    return from_files, job.task.fit(encoded, labels, job.lineage.tuned_on)


def _place_file_marks(job: Job, store: FeatureStore) -> Labels:
    """Match the marks of the job's files to buildings, as given on its scene from after."""
    marks = job.event.marks
    if (version := job.lineage.imagery_version) > 1:
        marks = Marks([mark._replace(version=version) for mark in marks.items])
    return label_buildings(marks, store.buildings, store.footprint_shifts)


def _label(job: Job, ledger: Ledger, folder: Path, buildings: Buildings, files: Labels) -> Labels:
    """Join the files' marks with the log's. The log itself changes only if the job succeeds."""
    draft = ledger.copy()
    _, notices = _take_in(draft, job, folder, buildings, files.evidence)
    return replace(resolve(draft.evidence(), len(buildings)), notices=files.notices + notices)


def _take_in(
    ledger: Ledger, job: Job, folder: Path, buildings: Buildings, evidence: list[Evidence]
) -> tuple[list[str], list[Notice]]:
    has_footprints = job.event.footprints is not None
    action = placing(ledger, buildings, _numbering(job, buildings), has_footprints=has_footprints)
    if action:
        ledger.add(action)
    return take_in_files(ledger, folder, job.event.inputs, evidence)


def _numbering(job: Job, buildings: Buildings) -> str:
    """Name the run's building ids: once, when it first has buildings."""
    return job.lineage.numbering or job.fingerprints.footprints or fingerprint(buildings.outlines)


def score(job: Job, folder: Path, fitted: Fitted) -> Assessment:
    """Score the encoded buildings, and describe the run."""
    store, heatmaps = fitted.encoded.store, fitted.encoded.heatmaps
    kept = {"tuned_on": fitted.tuned_on, "numbering": _numbering(job, store.buildings)}
    lineage = job.lineage.model_copy(update=kept)
    blank = unmapped(folder, job.event, job.settings, job.fingerprints, lineage)
    hidden_km2 = heatmaps.cloud_km2(store.pair) if heatmaps else None
    return assessed(blank, store, fitted.labels, fitted.fit, hidden_km2)


def _merge(
    job: Job, folder: Path, assessment: Assessment, encoded: Encoded
) -> tuple[Assessment, RasterCoverage]:
    """Keep what earlier imagery showed of the buildings and the ground that are hidden now."""
    coverage = searched_coverage(job.event.pair, encoded.heatmaps)
    if job.previous is not None:
        assessment = replace(assessment, previous=job.previous.extended(len(assessment)))
    if job.earlier is None or not job.earlier.record.has_model:
        return assessment, coverage
    if job.lineage.imagery_version > 1 and not job.lineage.drawn_area:
        was_searched = encoded.heatmaps is not None
        coverage = joined_coverage(coverage, stored_coverage(folder / RASTER, was_searched))
    return carried_forward(assessment, job.earlier), coverage
