"""Fit a model: train a learner, leave marks out, calibrate, and check the marks."""

from dataclasses import dataclass, replace

import numpy as np

from damagemap.core.notices import Notice, notice
from damagemap.core.parameters import Parameters
from damagemap.core.progress import Progress
from damagemap.core.settings import Settings
from damagemap.features.store import FeatureStore
from damagemap.learners.interface import Learner, Samples
from damagemap.model.model import Model, Scorer
from damagemap.training.calibration import Beliefs, two_group_split
from damagemap.training.context import unlabelled_of, weigh_context
from damagemap.training.grading import fit_grader, log_sizes
from damagemap.training.mark_checks import MarkCheck, check_marks, suspect_marks
from damagemap.training.sampling import embedding_of, sample_population
from damagemap.training.scoring import member_scores
from damagemap.training.supervision import Supervision
from damagemap.training.transfer import LARGEST_DOMAIN_SHIFT, blend, domain_shift
from damagemap.training.validation import Folds, labelled_folds
from tiles.grid import Array

UNKNOWN_SPREAD = (-8.0, 8.0)


@dataclass(frozen=True)
class Fit:
    model: Model
    notices: list[Notice]
    check: MarkCheck | None = None
    prior: float | None = None
    domain_shift: float | None = None
    context_weight: float | None = None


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
    unlabelled = table[unlabelled_of(population, folds)].astype(np.float32)
    x, damaged = table[folds.rows].astype(np.float32), folds.damaged
    pairs = None if supervision.pairs is None else table[supervision.pairs].astype(np.float32)
    samples = Samples(
        x[damaged],
        folds.fold[damaged],
        x[~damaged],
        folds.fold[~damaged],
        unlabelled,
        pairs,
        folds.independence[damaged],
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
    folds = labelled_folds(store, supervision.labels, supervision.seen_by_backbone)
    scorers = train_scorers(store, supervision, population, folds, learner, progress)

    own = member_scores(store, scorers, population)
    beliefs = _beliefs(store, folds, own, settings.prior, learner.prior_)
    weighed = weigh_context(store, scorers, population, folds, beliefs)
    calibration = weighed.curve.calibration()
    suspects = suspect_marks(own, member_scores(store, scorers, folds.rows), folds, beliefs.grouped)
    check = check_marks(store, population, folds, weighed, calibration, suspects)

    table = store.embedded(scorers[0].embedding)
    grader = fit_grader(
        table, log_sizes(store.buildings), population, folds.rows, supervision.labels.grades
    )
    model = Model(
        settings,
        store.layout.has_pre,
        store.backbone,
        scorers,
        calibration,
        tuple(check.notices),
        context=weighed.context,
        grader=grader,
    )
    return Fit(model, check.notices, check, learner.prior_, context_weight=weighed.weight)


def _beliefs(
    store: FeatureStore, folds: Folds, own: Array, given: float | None, from_pairs: float | None
) -> Beliefs:
    grouped = float(
        np.interp(two_group_split(own.mean(0))[1], store.parameters.calibration.two_groups, (0, 1))
    )
    marked = int(folds.damaged.sum())
    everyone = int(store.assessed.sum())
    unlabelled = max(everyone - len(folds.rows), 1)
    rest = given and float(np.clip((given * everyone - marked) / unlabelled, 1e-3, 0.99))
    return Beliefs(marked / unlabelled, grouped, rest, None if marked else from_pairs)


def apply_model(store: FeatureStore, model: Model) -> Fit:
    """A saved model as it is, with what stands against using it here."""
    shift = domain_shift(store, model)
    notices = [each.model_copy(update={"from_training": True}) for each in model.notices]
    if shift and shift > LARGEST_DOMAIN_SHIFT:  # its range holds for its own imagery only
        model = replace(model, calibration=replace(model.calibration, spread=UNKNOWN_SPREAD))
        notices.insert(0, notice("unlike_imagery"))
    return Fit(model, notices, domain_shift=shift)
