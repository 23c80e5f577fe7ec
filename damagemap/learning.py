"""Fit a model to a survey's features and the user's marks, and score every building with it."""

from dataclasses import dataclass

import numpy as np

from damagemap.decision import Evidence, decide
from damagemap.encoding.embedding import Embedding, fit_embedding
from damagemap.learners.interface import Learner, Samples
from damagemap.mark_checks import MarkCheck, check_marks, independence, neighbourhood_folds
from damagemap.marks import DAMAGED, UNMARKED, Labels
from damagemap.model import Model, Scorer
from damagemap.progress import Progress
from damagemap.settings import Settings
from damagemap.survey.runner import save_arrays
from damagemap.survey.survey import Survey
from tiles.errors import InputError
from tiles.grid import Array

FEWEST_MARKS = 5
FEWEST_BUILDINGS = 20
SCORED_AT_ONCE = 20_000
OLD_MODEL_WEIGHTS = (0.0, 0.25, 0.5, 0.75)


@dataclass(frozen=True)
class Lesson:
    """What a model is to learn from."""

    labels: Labels
    pairs: Array | None = None  # (pairs, 2) building numbers
    base: Model | None = None  # a model to adapt
    seen_by_backbone: Array | None = None  # marks that cannot be left out any more


@dataclass(frozen=True)
class Fit:
    model: Model
    check: MarkCheck
    prior: float | None


def make_learner(settings: Settings) -> Learner:
    steps, seed, prior = settings.steps, settings.seed, settings.prior
    if settings.learner == "nsu":
        from damagemap.learners.nsu import NSU

        deep = settings.nsu_head == "deep"
        return NSU(deep=deep, prior=prior, wrong_share=settings.wrong_share, steps=steps, seed=seed)
    if settings.learner == "nnpu":
        from damagemap.learners.nnpu import NnPU

        return NnPU(prior=prior, steps=steps, seed=seed)
    from damagemap.learners.ncpu import NcPU

    return NcPU(steps=steps, seed=seed)


def require_marks(count: int, source: str, where: str) -> None:
    if count < FEWEST_MARKS:
        cause = f"has {count} damage marks {where}, and at least {FEWEST_MARKS} are needed"
        raise InputError(source, cause, "Mark more damaged buildings; 20 to 100 work well")


def sample_population(survey: Survey, settings: Settings) -> Array:
    """A bounded random sample of the assessed buildings, marked or not."""
    rows = np.flatnonzero(survey.assessed)
    if len(rows) < FEWEST_BUILDINGS:
        cause = f"shows {len(rows)} buildings, and at least {FEWEST_BUILDINGS} are needed to learn"
        raise InputError(
            survey.pair.post.name, cause, "Use a larger area, or `predict` with a saved model"
        )
    return np.sort(
        np.random.default_rng(settings.seed).permutation(rows)[: settings.max_unlabelled]
    )


def embedding_of(survey: Survey, population: Array) -> Embedding:
    path = survey.cache_file("embedding", population).with_suffix(".npz")
    if not path.exists():
        save_arrays(path, fit_embedding(survey.features(population), survey.layout).arrays())
    with np.load(path) as stored:
        return Embedding(**stored)


def labelled_folds(
    survey: Survey, labels: Labels, settings: Settings
) -> tuple[Array, Array, Array]:
    """The visible labelled buildings, whether each is damaged, and its fold."""
    rows = np.flatnonzero((labels.values != UNMARKED) & survey.assessed)
    damaged = labels.values[rows] == DAMAGED
    xy_m = survey.buildings.anchors[rows] * survey.pair.grid.resolution_m
    return rows, damaged, neighbourhood_folds(xy_m, damaged, np.random.default_rng(settings.seed))


def fit_model(
    survey: Survey,
    lesson: Lesson,
    settings: Settings,
    progress: Progress,
    learner: Learner | None = None,
) -> Fit:
    population = sample_population(survey, settings)
    embedding = embedding_of(survey, population)
    table = survey.embedded(embedding)
    rows, damaged, folds = labelled_folds(survey, lesson.labels, settings)
    unmarked = np.setdiff1d(population, rows)
    x = table[rows].astype(np.float32)
    unlabelled = table[unmarked if 2 * len(unmarked) > len(population) else population].astype(
        np.float32
    )
    pairs = None if lesson.pairs is None else table[lesson.pairs].astype(np.float32)
    learner = learner or make_learner(settings)
    head = learner.fit(
        Samples(x[damaged], folds[damaged], x[~damaged], folds[~damaged], unlabelled, pairs),
        progress,
    )
    if (
        pairs is not None
        and damaged.any()
        and head.member_scores(x[damaged]).mean() < head.member_scores(unlabelled).mean()
    ):
        head = head.rescaled(-1)  # pairs cannot tell which class is which; marks can

    scorers: tuple[Scorer, ...] = (Scorer(embedding, head),)
    if lesson.base:
        scorers = _blend(survey, scorers[0], lesson.base, population, rows[damaged], folds[damaged])
    scores = _member_scores(survey, scorers, population)
    ranks = _left_out_ranks(scores, _member_scores(survey, scorers, rows), folds)
    left_out = np.quantile(scores.mean(0), ranks)
    fair = (
        np.ones(len(rows), bool)
        if lesson.seen_by_backbone is None
        else ~np.isin(rows, lesson.seen_by_backbone)
    )
    xy_m = survey.buildings.anchors * survey.pair.grid.resolution_m
    weights = np.empty(len(rows))
    weights[damaged], weights[~damaged] = (
        independence(xy_m[rows[damaged]]),
        independence(xy_m[rows[~damaged]]),
    )
    evidence = Evidence(
        *(values[fair] for values in (left_out, damaged, lesson.labels.reviewed[rows], weights))
    )
    decision = decide(scores.mean(0), evidence, settings.prior)

    flagged = population[decision.probability(scores.mean(0)) >= decision.threshold]
    found = decision.probability(left_out) >= decision.threshold
    ranks, rng = np.where(fair, ranks, np.nan), np.random.default_rng(settings.seed)
    check = check_marks(
        rows[damaged], xy_m[rows[damaged]], ranks[damaged], found[damaged], xy_m[flagged], rng
    )
    model = Model(
        settings, survey.layout.has_pre, survey.weights, scorers, decision, tuple(check.warnings)
    )
    return Fit(model, check, learner.prior_)


def _member_scores(survey: Survey, scorers: tuple[Scorer, ...], rows: Array) -> Array:
    """(members, rows). Older scorers saw none of these marks, so their members are averaged."""
    newest, *older = (
        s.head.member_scores(survey.embedded(s.embedding)[rows].astype(np.float32)) for s in scorers
    )
    return np.asarray(newest + sum(scores.mean(0) for scores in older))


def _left_out_ranks(population: Array, labelled: Array, folds: Array) -> Array:
    """The share of buildings that each labelled one outranks, for the member that never saw it."""
    ranks = np.empty(len(folds))
    for fold, scores in enumerate(np.sort(population, axis=1)):
        ranks[folds == fold] = np.searchsorted(scores, labelled[fold, folds == fold]) / len(scores)
    return ranks


def _blend(
    survey: Survey, new: Scorer, base: Model, population: Array, marks: Array, folds: Array
) -> tuple[Scorer, ...]:
    """Keep as much of the old model as ranks the left-out marks best."""

    def weighted(scorers: tuple[Scorer, ...], weight: float) -> tuple[Scorer, ...]:
        gain = weight / (_member_scores(survey, scorers, population).mean(0).std() + 1e-9)
        return tuple(Scorer(s.embedding, s.head.rescaled(gain)) for s in scorers if weight)

    def merit(scorers: tuple[Scorer, ...]) -> float:
        of_all, of_marks = (_member_scores(survey, scorers, rows) for rows in (population, marks))
        return float(_left_out_ranks(of_all, of_marks, folds).sum())

    return max(
        (weighted((new,), 1 - w) + weighted(base.scorers, w) for w in OLD_MODEL_WEIGHTS), key=merit
    )


def score_buildings(survey: Survey, model: Model) -> Array:
    """Each building's probability of damage; NaN where it was not assessed."""
    probability = np.full(len(survey.buildings), np.nan)
    assessed = np.flatnonzero(survey.assessed)
    for start in range(0, len(assessed), SCORED_AT_ONCE):
        rows = assessed[start : start + SCORED_AT_ONCE]
        probability[rows] = model.decision.probability(
            _member_scores(survey, model.scorers, rows).mean(0)
        )
    return probability if survey.plausible is None else probability * survey.plausible
