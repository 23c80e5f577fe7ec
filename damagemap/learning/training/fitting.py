"""Fit a model: train a learner, leave marks out, calibrate, and check the marks."""

from dataclasses import dataclass, field

import numpy as np

from damagemap.core.notices import Audience, Notice, notice
from damagemap.core.parameters import Parameters
from damagemap.core.progress import Progress
from damagemap.core.settings import Settings
from damagemap.learning.features.store import FeatureStore
from damagemap.learning.learners.interface import Learner, Samples
from damagemap.learning.model.curve import Calibration
from damagemap.learning.model.model import Model, Scorer
from damagemap.learning.training.calibration import Beliefs, how_grouped
from damagemap.learning.training.context import weigh_context
from damagemap.learning.training.grading import fit_grader, log_sizes
from damagemap.learning.training.mark_checks import (
    MarkCheck,
    check_marks,
    check_pairs,
    suspect_marks,
)
from damagemap.learning.training.scoring import member_scores
from damagemap.learning.training.supervision import Supervision
from damagemap.learning.training.transfer import LARGEST_DOMAIN_SHIFT, blend, domain_shift
from damagemap.learning.training.validation import (
    Folds,
    embedding_of,
    labelled_folds,
    sample_population,
)
from tiles.grid import Array

SURVEY_SHARE = 0.75  # marks on more of the damaged than this are a survey


@dataclass(frozen=True)
class Fit:
    """A model, and what was learned about it on this event."""

    model: Model
    calibration: Calibration  # for this event's unlabelled buildings
    notices: list[Notice]
    left_out: dict[int, float] = field(default_factory=dict)  # the chance of each row that taught
    check: MarkCheck | None = None
    suspects: Array = field(default_factory=lambda: np.empty(0, int))  # marks that look wrong
    prior: float | None = None
    context_weight: float | None = None
    domain_shift: float | None = None


def make_learner(settings: Settings, parameters: Parameters) -> Learner:
    """Return the learner that the settings name. Each is imported late, as torch loads slowly."""
    steps, seed, prior = settings.steps, settings.seed, settings.prior
    if settings.learner == "nsu":
        from damagemap.learning.learners.nsu import NSU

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
        from damagemap.learning.learners.nnpu import NnPU

        return NnPU(prior=prior, steps=steps, seed=seed)
    from damagemap.learning.learners.ncpu import NcPU

    return NcPU(steps=steps, seed=seed, parameters=parameters.ncpu)


def unlabelled_of(population: Array, folds: Folds) -> Array:
    """Return the unlabelled rows; or all, if so few are left that they would be no fair sample."""
    unmarked = np.setdiff1d(population, folds.rows)
    return unmarked if 3 * len(unmarked) > len(population) else population


def train_scorers(
    store: FeatureStore,
    supervision: Supervision,
    population: Array,
    folds: Folds,
    learner: Learner,
    progress: Progress,
) -> tuple[Scorer, ...]:
    """Train the learner; and blend it with the backbone's own classifier, or a model to adapt."""
    embedding = embedding_of(store, population)
    table = store.embedded(embedding)
    unlabelled = table[unlabelled_of(population, folds)].astype(np.float32)
    x, damaged = table[folds.rows].astype(np.float32), folds.damaged
    pairs = None if supervision.pairs is None else table[supervision.pairs].astype(np.float32)
    judged_samples = x[damaged], folds.fold[damaged], x[~damaged], folds.fold[~damaged]
    samples = Samples(*judged_samples, unlabelled, pairs, folds.independence[damaged])
    head = learner.fit(samples, progress)
    if pairs is not None and damaged.any():  # pairs cannot tell which class is which; marks can
        of_marks, of_others = (head.member_scores(rows).mean() for rows in (x[damaged], unlabelled))
        head = head.rescaled(-1) if of_marks < of_others else head
    scorer = Scorer(embedding, head)
    if own := supervision.classifier:  # the two weigh the same
        new, old = (member_scores(store, (each,), population).std() for each in (scorer, own))
        return Scorer(embedding, head.rescaled(old / (new + 1e-9))), own
    if supervision.base:
        marks, their_folds = folds.rows[damaged], folds.fold[damaged]
        return blend(store, scorer, supervision.base, population, marks, their_folds)
    return (scorer,)


def fit_model(
    store: FeatureStore,
    supervision: Supervision,
    settings: Settings,
    progress: Progress,
    learner: Learner | None = None,
) -> Fit:
    """Train the learner on the marks, and turn its scores into probabilities."""
    learner, labels = learner or make_learner(settings, store.parameters), supervision.labels
    population = sample_population(store, settings)
    folds = labelled_folds(store, labels, supervision.seen_by_backbone)
    scorers = train_scorers(store, supervision, population, folds, learner, progress)

    own_scores = member_scores(store, scorers, population)
    beliefs = Beliefs(
        marked_share=folds.damaged.sum() / store.assessed.sum(),
        grouped=how_grouped(own_scores.mean(0), store.parameters.calibration),
        given_share=settings.prior,
        estimated_share=None if folds.damaged.any() else learner.prior_,
    )
    weighed = weigh_context(store, scorers, population, folds, beliefs)
    calibration = weighed.curves.calibration(weighed.scores[~np.isin(population, folds.rows)])
    # What a survey left unmarked is mostly intact. That says nothing about another event.
    is_survey = beliefs.marked_share > SURVEY_SHARE * weighed.curves.share(0.5)
    to_save = weighed.curves.calibration() if is_survey else calibration
    mark_scores = member_scores(store, scorers, folds.rows)
    suspects = suspect_marks(own_scores, mark_scores, folds, beliefs.grouped)
    table = store.embedded(scorers[0].embedding)
    if supervision.pairs is None:
        check = check_marks(store, table, population, folds, weighed, to_save, beliefs.grouped)
    else:
        of_pairs = member_scores(store, scorers, supervision.pairs.ravel()).mean(0)
        check = check_pairs(of_pairs.reshape(-1, 2), has_marks=bool(folds.damaged.any()))
    calibration, to_save = (c.trusted(check.skill, check.reach) for c in (calibration, to_save))

    judged = labels.known & store.can_teach
    sizes = log_sizes(store.buildings)
    model = Model(
        settings,
        store.layout.has_pre,
        store.backbone,
        scorers,
        to_save,
        tuple(check.notices),
        context=weighed.context,
        has_own_classifier=supervision.classifier is not None,
        grader=fit_grader(table, sizes, population, np.flatnonzero(judged), labels.grades),
    )
    chances = calibration.probability(np.quantile(weighed.scores, weighed.ranks))
    left_out = dict(zip(folds.rows.tolist(), chances.tolist(), strict=True))
    return Fit(
        model, calibration, check.notices, left_out, check, suspects, learner.prior_, weighed.weight
    )


def apply_model(store: FeatureStore, model: Model) -> Fit:
    """Take a saved model as it is, and say what stands against using it here."""
    shift = domain_shift(store, model)
    about_training = {"from_training": True, "audience": Audience.ANALYST}
    notices = [each.model_copy(update=about_training) for each in model.notices]
    if shift and shift > LARGEST_DOMAIN_SHIFT:  # its skill is proven on its own imagery only
        notices.insert(0, notice("unlike_imagery"))
        return Fit(model, model.calibration.trusted(0), notices, domain_shift=shift)
    return Fit(model, model.calibration, notices, domain_shift=shift)
