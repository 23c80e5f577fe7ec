"""Fit a model: train a learner, leave marks out, calibrate, and check the marks."""

from dataclasses import dataclass

import numpy as np

from damagemap.blocks.interface import is_whole, save_arrays
from damagemap.core.parameters import Parameters
from damagemap.core.progress import Progress
from damagemap.core.settings import Settings
from damagemap.features.embedding import Embedding, fit_embedding
from damagemap.features.store import FeatureStore
from damagemap.learners.interface import Learner, Samples
from damagemap.model.model import Model, Scorer
from damagemap.training.calibration import fit_calibration
from damagemap.training.mark_checks import MarkCheck, check_marks
from damagemap.training.supervision import Supervision
from damagemap.training.transfer import blend, domain_shift, transfer_warnings
from damagemap.training.validation import Folds, labelled_folds, validate_marks
from tiles.errors import InputError
from tiles.grid import Array

FEWEST_BUILDINGS = 20


@dataclass(frozen=True)
class Fit:
    model: Model
    warnings: list[str]
    check: MarkCheck | None = None
    prior: float | None = None
    domain_shift: float | None = None


def make_learner(settings: Settings, parameters: Parameters) -> Learner:
    steps, seed, prior = settings.steps, settings.seed, settings.prior
    if settings.learner == "nsu":
        from damagemap.learners.nsu import NSU

        deep = settings.nsu_head == "deep"
        return NSU(
            deep=deep,
            prior=prior,
            wrong_share=settings.wrong_share,
            ridge=parameters.nsu_ridge,
            steps=steps,
            seed=seed,
        )
    if settings.learner == "nnpu":
        from damagemap.learners.nnpu import NnPU

        return NnPU(prior=prior, steps=steps, seed=seed)
    from damagemap.learners.ncpu import NcPU

    return NcPU(steps=steps, seed=seed, parameters=parameters.ncpu)


def sample_population(store: FeatureStore, settings: Settings) -> Array:
    """A bounded random sample of the assessed buildings, marked or not."""
    rows = np.flatnonzero(store.assessed)
    if len(rows) < FEWEST_BUILDINGS:
        cause = f"shows {len(rows)} buildings, and at least {FEWEST_BUILDINGS} are needed to learn"
        raise InputError(
            store.pair.post.name, cause, "Use a larger area, or `predict` with a saved model"
        )
    return np.sort(
        np.random.default_rng(settings.seed).permutation(rows)[: settings.max_unlabelled]
    )


def embedding_of(store: FeatureStore, population: Array) -> Embedding:
    path = store.cache_file("embedding", population, store.parameters.embedding).with_suffix(".npz")
    if not is_whole(path):
        save_arrays(
            path,
            fit_embedding(
                store.features(population), store.layout, store.parameters.embedding
            ).arrays(),
        )
    with np.load(path) as stored:
        return Embedding(**stored)


def train_scorers(
    store: FeatureStore,
    supervision: Supervision,
    population: Array,
    folds: Folds,
    learner: Learner,
    progress: Progress,
) -> tuple[Scorer, ...]:
    embedding = embedding_of(store, population)
    table = store.embedded(embedding)
    unmarked = np.setdiff1d(population, folds.rows)
    unlabelled = table[unmarked if 2 * len(unmarked) > len(population) else population].astype(
        np.float32
    )
    x, damaged = table[folds.rows].astype(np.float32), folds.damaged
    pairs = None if supervision.pairs is None else table[supervision.pairs].astype(np.float32)
    samples = Samples(
        x[damaged], folds.fold[damaged], x[~damaged], folds.fold[~damaged], unlabelled, pairs
    )
    head = learner.fit(samples, progress)
    if (
        pairs is not None
        and damaged.any()
        and head.member_scores(x[damaged]).mean() < head.member_scores(unlabelled).mean()
    ):
        head = head.rescaled(-1)  # pairs cannot tell which class is which; marks can
    scorer = Scorer(embedding, head)
    if supervision.base:
        return blend(
            store, scorer, supervision.base, population, folds.rows[damaged], folds.fold[damaged]
        )
    return (scorer,)


def fit_model(
    store: FeatureStore,
    supervision: Supervision,
    settings: Settings,
    progress: Progress,
    learner: Learner | None = None,
) -> Fit:
    learner = learner or make_learner(settings, store.parameters)
    population = sample_population(store, settings)
    folds = labelled_folds(store, supervision.labels, settings)
    scorers = train_scorers(store, supervision, population, folds, learner, progress)
    scores, ranks, evidence = validate_marks(store, supervision, scorers, population, folds)
    calibration = fit_calibration(scores, evidence, store.parameters.calibration, settings.prior)
    xy_m = store.buildings.anchors * store.pair.grid.resolution_m
    flagged = population[calibration.probability(scores) >= calibration.threshold]
    marks, ranks = folds.rows[folds.damaged], ranks[folds.damaged]
    found = (
        calibration.probability(np.quantile(scores, np.nan_to_num(ranks))) >= calibration.threshold
    )
    check = check_marks(
        marks, xy_m[marks], ranks, found, xy_m[flagged], np.random.default_rng(settings.seed)
    )
    model = Model(
        settings, store.layout.has_pre, store.backbone, scorers, calibration, tuple(check.warnings)
    )
    return Fit(model, check.warnings, check, learner.prior_)


def apply_model(store: FeatureStore, model: Model) -> Fit:
    """A saved model as it is, with what stands against using it here."""
    shift = domain_shift(store, model)
    inherited = [f"When the model was trained: {warning}" for warning in model.warnings]
    return Fit(model, transfer_warnings(shift) + inherited, domain_shift=shift)
