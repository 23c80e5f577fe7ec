"""Gather the chips that the `full` preset trains the backbone on."""

import numpy as np

from damagemap.encoding.encoder import choose_device
from damagemap.encoding.weights import Weights
from damagemap.learning import embedding_of, labelled_folds, sample_population
from damagemap.marks import Labels
from damagemap.progress import Progress
from damagemap.settings import Settings
from damagemap.survey.chips import as_chips
from damagemap.survey.survey import Survey
from tiles.grid import Array

FOLDS_HELD_BACK = 2  # the backbone never sees these marks, so they can still set the threshold
MOST_CHIPS = 5000  # of each kind


def tune_backbone(
    survey: Survey, labels: Labels, settings: Settings, progress: Progress
) -> tuple[Weights, Array]:
    """The new weights, and the marked buildings that they were trained on."""
    from damagemap.learners.fine_tuning import fine_tune

    population = sample_population(survey, settings)
    marked, damaged, folds = labelled_folds(survey, labels, settings)
    shown = folds >= FOLDS_HELD_BACK
    unmarked = np.setdiff1d(population, marked)
    kinds = (
        marked[shown & damaged],
        marked[shown & ~damaged],
        unmarked if len(unmarked) else population,
    )
    rng = np.random.default_rng(settings.seed)
    groups = [rng.permutation(rows)[:MOST_CHIPS] for rows in kinds]
    chips, counts = as_chips(survey.looks(np.concatenate(groups))), (len(groups[0]), len(groups[1]))
    embedding, device = embedding_of(survey, population), choose_device(settings.device)
    return fine_tune(survey.weights, embedding, chips, counts, settings, device, progress), marked[
        shown
    ]
