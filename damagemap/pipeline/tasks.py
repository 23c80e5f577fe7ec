"""The three ways to get a model: learn one, apply a saved one, or do without and rank."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from damagemap.inputs.labels import Labels, rows_at
from damagemap.model.model import Model
from damagemap.pipeline.encoding import Encoded
from damagemap.training.fitting import Fit, apply_model, fit_model
from damagemap.training.supervision import FEWEST_MARKS, supervise, visible_damage
from damagemap.training.tuning_chips import tune_backbone

Places = Sequence[tuple[float, float]]


class Fitted(NamedTuple):
    """A task's result. Learning may change the features, and set marks aside."""

    encoded: Encoded
    labels: Labels
    tuned_on: Places  # the marks that the backbone was trained on
    fit: Fit | None


@dataclass(frozen=True)
class Rank:
    """Rank the buildings by change, with no model."""

    def fit(self, encoded: Encoded, labels: Labels, tuned_on: Places) -> Fitted:
        return Fitted(encoded, labels, tuned_on, None)


@dataclass(frozen=True)
class Apply:
    """Apply a saved model as it is."""

    model: Model

    def fit(self, encoded: Encoded, labels: Labels, tuned_on: Places) -> Fitted:
        return Fitted(encoded, labels, tuned_on, apply_model(encoded.store, self.model))


@dataclass(frozen=True)
class Learn:
    """Learn a model from the marks."""

    model_to_adapt: Model | None = None
    fallback: Model | None = None  # applied instead, if too few of the marks can be seen

    def fit(self, encoded: Encoded, labels: Labels, tuned_on: Places) -> Fitted:
        if self.fallback and visible_damage(encoded.store, labels) < FEWEST_MARKS:
            return Apply(self.fallback).fit(encoded, labels, tuned_on)
        event, extractor = encoded.encoding.event, encoded.encoding.extractor
        settings, cache = extractor.settings, extractor.cache
        supervision = supervise(event, encoded.store, labels, settings, self.model_to_adapt)
        labels = supervision.labels
        if settings.fine_tune_steps:
            with cache.clock.stage("tune backbone"):
                backbone, seen = tune_backbone(encoded.store, labels, settings, cache.progress)
            encoded = encoded.with_backbone(backbone)
            tuned_on = [(lon, lat) for lon, lat in encoded.store.buildings.lonlat[seen].tolist()]
        seen_by_backbone = rows_at(tuned_on, encoded.store.buildings)
        supervision = replace(supervision, seen_by_backbone=seen_by_backbone)
        with cache.clock.stage("learn"):
            fit = fit_model(encoded.store, supervision, settings, cache.progress)
        return Fitted(encoded, labels, tuned_on, fit)


Task = Learn | Apply | Rank
