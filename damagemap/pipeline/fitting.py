"""The three ways to get a model: learn one, apply one, or do without and rank."""

from typing import NamedTuple

import numpy as np

from damagemap.evidence.files import UNCHECKED_FILES
from damagemap.features.store import FeatureStore
from damagemap.inputs.labels import Labels, resolve, rows_at
from damagemap.model.model import Model
from damagemap.pipeline.encoding import Encoded, Encoding
from damagemap.pipeline.job import Job
from damagemap.store.ledger import Action
from damagemap.store.state import RunState
from damagemap.training.fitting import Fit, apply_model, fit_model
from damagemap.training.mark_groups import ordinary_marks
from damagemap.training.supervision import (
    FEWEST_MARKS,
    Supervision,
    require_visible_marks,
    usable_pairs,
    visible_damage,
)
from damagemap.training.tuning_chips import tune_backbone


class Fitted(NamedTuple):
    """A model, and what it was made from. Learning may change the features."""

    encoded: Encoded
    labels: Labels
    tuned_on: list[tuple[float, float]]  # the marks that the backbone was trained on
    fit: Fit | None


def fit(state: RunState, job: Job, encoding: Encoding, encoded: Encoded) -> Fitted:
    """Do the job's task. Without one, learn if that is possible."""
    store, base = encoded.store, state.model("base model")
    labels = resolve(state.evidence(), len(store.buildings))
    can_learn = _learns_from_pairs(state, job) or visible_damage(store, labels) >= FEWEST_MARKS
    if job.task == "learn" or (job.task is None and can_learn):
        return _learn(state, job, encoding, encoded, labels)
    model = _standing_model(state, labels) or base
    if job.task is None and not model and labels.n_teaching_damage >= FEWEST_MARKS:
        require_visible_marks(job.event, store, labels, state.spec.notices)
    applied = apply_model(store, model) if model else None
    return Fitted(encoded, labels, state.assessment.diagnostics.tuned_on, applied)


def _learns_from_pairs(state: RunState, job: Job) -> bool:
    return bool(state.spec.pairs) and job.settings.learner == "nsu"


def _standing_model(state: RunState, labels: Labels) -> Model | None:
    """Return the run's model, unless the marks that it was trained on are taken back."""
    is_taken_back = state.assessment.has_lost_marks(labels.known)
    return None if is_taken_back and labels.n_teaching_damage < FEWEST_MARKS else state.model()


def _learn(
    state: RunState, job: Job, encoding: Encoding, encoded: Encoded, labels: Labels
) -> Fitted:
    settings, cache = job.settings, encoding.extractor.cache
    pairs, tuned_on = None, state.assessment.diagnostics.tuned_on
    if _learns_from_pairs(state, job):
        pairs = usable_pairs(np.array(state.spec.pairs), encoded.store)
    else:
        require_visible_marks(job.event, encoded.store, labels, state.spec.notices)
        labels = _without_ordinary_marks(state, job, encoded.store, labels)
    if settings.fine_tune_steps:
        with cache.clock.stage("tune backbone"):
            backbone, seen = tune_backbone(encoded.store, labels, settings, cache.progress)
        encoded = encoding.run_again(encoded, backbone)
        tuned_on = [(lon, lat) for lon, lat in encoded.store.buildings.lonlat[seen].tolist()]
    seen_by_backbone = rows_at(tuned_on, encoded.store.buildings)
    supervision = Supervision(labels, pairs, state.model("base model"), seen_by_backbone)
    with cache.clock.stage("learn"):
        learned = fit_model(encoded.store, supervision, settings, cache.progress)
    return Fitted(encoded, labels, tuned_on, learned)


def _without_ordinary_marks(
    state: RunState, job: Job, store: FeatureStore, labels: Labels
) -> Labels:
    """Set aside the intact rows of files with unexplained grades. That is done once."""
    unchecked = state.facts.get(UNCHECKED_FILES)
    if not unchecked:
        return labels
    marks = {n: each for n, each in state.standing().items() if each.mark.file_key in unchecked}
    numbers, notices = ordinary_marks(store, marks, job.settings)
    amends = {number: {"used": False} for number in numbers}
    state.add(Action("set aside", amends=amends, facts={UNCHECKED_FILES: []}))
    state.change_spec(notices=notices + state.spec.notices)
    return resolve(state.evidence(), len(store.buildings))
